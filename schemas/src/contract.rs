//! Loaded contracts, and finding the one that a name or a writer schema stands for.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use jsonptr::{Pointer, PointerBuf, Token};
use sha2::{Digest, Sha256};

use crate::avro::plan::{Field, Node, ROOT, Record};
use crate::avro::shape::first_difference;
use crate::avro::tape::Decoded;
use crate::constraints::Constraints;
use crate::digest::Digester;
use crate::json::write_fields;
use crate::rules::{Rules, Stated};
use crate::stamp::Stamp;
use crate::suggest::{listed, nearest};
use crate::{Code, Schema, Sensitive, Violation};

/// A compiled contract, from one file `NAME.vN.avsc`.
#[derive(Debug)]
pub struct Contract {
    pub name: String,
    pub version: u32,
    /// True if records of this version can still be decoded, but no longer pass the gate.
    pub retired: bool,
    /// The name of the contract that replies to this one.
    pub reply: Option<String>,
    pub schema: Schema,
    /// The contract's own file, and those that it imports.
    pub files: Vec<PathBuf>,
    pub(crate) stamp: Option<Stamp>,
    pub(crate) rules: Rules,
    pub(crate) constraints: Constraints,
    pub(crate) digester: Digester,
}

impl Contract {
    /// Whether `wanted` is `NAME` or `NAME.vN` of this name and version.
    pub fn is_meant_by(wanted: &str, name: &str, version: u32) -> bool {
        wanted == name || wanted == format!("{name}.v{version}")
    }

    /// Whether this is one of Dropgate's own contracts.
    pub fn is_built_in(&self) -> bool {
        Contracts::built_in().iter().any(|built_in| built_in.name == self.name)
    }

    /// The stamp's position among the root's fields, and its record. `None` for a contract without a stamp.
    pub fn stamp(&self) -> Option<(usize, &Record)> {
        let stamp = self.stamp.as_ref()?;
        Some((stamp.position, self.schema.plan.record(stamp.node)?))
    }

    /// The root's fields without the stamp, each with its position.
    pub fn body_fields(&self) -> impl Iterator<Item = (usize, &Field)> {
        let fields = self.schema.plan.record(ROOT).into_iter().flat_map(|root| root.fields.iter().enumerate());
        fields.filter(|(position, _)| self.stamp.as_ref().is_none_or(|stamp| stamp.position != *position))
    }

    /// The `drop_id` in the stamp of one of this contract's drops.
    pub fn drop_id<'d>(&self, drop: Decoded<'d>) -> Option<Cow<'d, str>> {
        self.stamp_text(drop, "drop_id", Sensitive::Reveal)
    }

    /// A 64-bit hash of the value of every field of a drop but its stamp.
    ///
    /// It is the same on every machine and in every release, and it does not depend on how the value was encoded.
    pub fn body_digest(&self, drop: Decoded<'_>) -> u64 {
        self.digester.body(drop)
    }

    /// A field of a drop's stamp, as text. `None` if there is no such field, or if it is masked.
    pub fn stamp_text<'d>(&self, drop: Decoded<'d>, field: &str, sensitive: Sensitive) -> Option<Cow<'d, str>> {
        let (stamp_position, stamp) = self.stamp()?;
        let field_position = stamp.position(field)?;
        if sensitive == Sensitive::Mask && self.is_stamp_field_sensitive(field_position) {
            return None;
        }
        let stamp_cell = drop.field(0, stamp_position);
        drop.spelling(drop.field(stamp_cell, field_position))
    }

    /// Whether a field of a drop's stamp, or a key in one of the stamp's maps, has this text. A masked one has none.
    pub fn stamp_has(&self, drop: Decoded<'_>, name: &str, text: &str, sensitive: Sensitive) -> bool {
        let Some((stamp_position, stamp)) = self.stamp() else { return false };
        if stamp.position(name).is_some() {
            return self.stamp_text(drop, name, sensitive).is_some_and(|found| found == text);
        }
        let stamp_cell = drop.field(0, stamp_position);
        let shown = (0..stamp.fields.len())
            .filter(|position| sensitive == Sensitive::Reveal || !self.is_stamp_field_sensitive(*position));
        let maps = shown
            .map(|position| drop.field(stamp_cell, position))
            .filter(|cell| matches!(drop.node(*cell), Node::Map(_)));
        maps.flat_map(|map| drop.items(map))
            .any(|key| drop.bytes(key) == name.as_bytes() && drop.spelling(key + 1).is_some_and(|found| found == text))
    }

    /// Whether the stamp's field at this position is masked, by its own mark or by the whole stamp's.
    pub fn is_stamp_field_sensitive(&self, position: usize) -> bool {
        let Some(((stamp_position, stamp), root)) = self.stamp().zip(self.schema.plan.record(ROOT)) else {
            return false;
        };
        root.fields[stamp_position].sensitive || stamp.fields[position].sensitive
    }

    /// A drop's stamp in the JSON form, with nothing masked. It is empty for a contract without one.
    pub fn stamp_json(&self, drop: Decoded<'_>) -> Vec<u8> {
        self.stamp_fields_json(drop, |_| true)
    }

    /// The same with only the fields whose names `is_wanted` takes.
    pub fn stamp_fields_json(&self, drop: Decoded<'_>, is_wanted: impl Fn(&str) -> bool) -> Vec<u8> {
        let Some((position, stamp)) = self.stamp() else { return Vec::new() };
        let mut text = Vec::with_capacity(128);
        let fields = stamp.fields.iter().enumerate().filter(|(_, field)| is_wanted(&field.name));
        write_fields(drop, drop.field(0, position), fields, &mut text);
        text
    }

    /// The same for the drop's other fields.
    pub fn body_json(&self, drop: Decoded<'_>) -> Vec<u8> {
        let mut text = Vec::new();
        write_fields(drop, 0, self.body_fields(), &mut text);
        text
    }

    /// A violation's path with `*` for each index, map key or unknown name, since those are a drop's data.
    ///
    /// A text that is not a JSON Pointer is hidden whole, as `/*`.
    pub fn path_pattern(&self, path: &str) -> String {
        let Ok(path) = Pointer::parse(path) else { return "/*".into() };
        let is_field = |name: &str| self.schema.plan.records().any(|(_, record)| record.position(name).is_some());
        let tokens = path.tokens().map(|token| if is_field(&token.decoded()) { token } else { Token::new("*") });
        PointerBuf::from_tokens(tokens).to_string()
    }

    /// Whether `wanted` is this version's `NAME.vN`, or the bare name of a live version.
    pub fn is_named(&self, wanted: &str) -> bool {
        wanted == self.name && !self.retired || wanted.starts_with(&self.name) && wanted == self.to_string()
    }

    /// The `request_id` of one of this contract's drops.
    pub fn request_id<'d>(&self, drop: Decoded<'d>) -> Option<Cow<'d, str>> {
        let position = self.schema.plan.record(ROOT)?.position("request_id")?;
        drop.spelling(drop.field(0, position))
    }

    /// The contract's rules, each with the name of the record that carries it.
    pub fn stated_rules(&self) -> impl Iterator<Item = (&str, &Stated)> {
        let records = self.schema.plan.records();
        records.flat_map(|(node, record)| self.rules.stated(node).map(|rule| (record.name.as_str(), rule)))
    }

    /// This contract with every rule run by the interpreter, which tests compare the lowered rules with.
    #[doc(hidden)]
    pub fn interpreted(mut self) -> Self {
        self.rules.forget_lowered();
        self
    }

    /// The names of the rules that always run on the interpreter, which is some ten times slower.
    pub fn interpreted_rules(&self) -> impl Iterator<Item = &str> {
        self.rules.interpreted()
    }
}

impl fmt::Display for Contract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.v{}", self.name, self.version)
    }
}

/// Why a name stands for no usable contract.
#[derive(Debug, thiserror::Error)]
pub enum NoSuchContract {
    #[error("every version of the contract `{name}` is retired")]
    Retired { name: String },
    #[error("there is no contract `{name}`; did you mean `{nearest}`?")]
    Misspelt { name: String, nearest: String },
    #[error("there is no contract `{name}`; there are: {}", listed(known.iter().map(String::as_str)))]
    Unknown { name: String, known: Vec<String> },
}

/// A set of contracts, ordered by name and version.
#[derive(Clone, Debug, Default)]
pub struct Contracts {
    sorted: Vec<Arc<Contract>>,
    /// It takes long for many contracts, so it is computed once.
    hash: OnceLock<String>,
}

impl FromIterator<Arc<Contract>> for Contracts {
    fn from_iter<I: IntoIterator<Item = Arc<Contract>>>(contracts: I) -> Self {
        let mut contracts: Vec<_> = contracts.into_iter().collect();
        contracts.sort_by(|a, b| (&a.name, a.version).cmp(&(&b.name, b.version)));
        Self { sorted: contracts, hash: OnceLock::new() }
    }
}

impl Contracts {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Contract>> {
        self.sorted.iter()
    }

    /// A short hash that is equal on two hosts exactly when their contracts are, rules included.
    pub fn hash(&self) -> String {
        self.hash.get_or_init(|| self.compute_hash()).clone()
    }

    fn compute_hash(&self) -> String {
        let mut hash = Sha256::new();
        for contract in self.iter() {
            hash.update(format!(
                "{contract} {} {:?} {}\n",
                contract.retired,
                contract.reply,
                contract.schema.self_contained()
            ));
        }
        hex::encode(&hash.finalize()[..6])
    }

    /// This version, live or retired.
    pub fn version(&self, name: &str, version: u32) -> Option<&Arc<Contract>> {
        let found = self.sorted.binary_search_by_key(&(name, version), |contract| (&contract.name, contract.version));
        Some(&self.sorted[found.ok()?])
    }

    /// The contract `NAME.vN`, or for a bare name its newest live version.
    pub fn find(&self, wanted: &str) -> Result<&Arc<Contract>, NoSuchContract> {
        self.iter().rfind(|contract| contract.is_named(wanted)).ok_or_else(|| self.no_such_contract(wanted))
    }

    fn no_such_contract(&self, wanted: &str) -> NoSuchContract {
        let name = wanted.to_owned();
        if self.iter().any(|contract| contract.name == wanted) {
            NoSuchContract::Retired { name }
        } else if let Some(nearest) = nearest(wanted, self.iter().map(|contract| contract.name.as_str())) {
            NoSuchContract::Misspelt { name, nearest: nearest.into() }
        } else {
            NoSuchContract::Unknown { name, known: self.iter().map(ToString::to_string).collect() }
        }
    }

    /// Fails for the first of `names` that is neither `NAME` nor `NAME.vN` of a contract, live or retired.
    pub fn require_known(&self, names: &[String]) -> Result<(), NoSuchContract> {
        let is_bare_name = |name: &str| self.iter().any(|contract| contract.name == name);
        names.iter().filter(|name| !is_bare_name(name)).try_for_each(|name| self.find(name).map(drop))
    }

    /// The contract of this shape: the live one, or else the newest retired one.
    pub fn matching(&self, written: &Schema) -> Option<&Arc<Contract>> {
        self.iter()
            .filter(|contract| contract.schema.shape() == written.shape())
            .max_by_key(|contract| !contract.retired)
    }

    /// The live contract of this shape, or the violation that names the nearest one.
    pub fn admit(&self, written: &Schema) -> Result<&Arc<Contract>, Violation> {
        let subject = match self.matching(written) {
            Some(contract) if !contract.retired => return Ok(contract),
            Some(retired) => format!("{retired} is retired"),
            None => "the schema matches no contract admitted here".into(),
        };
        let live = self.iter().filter(|contract| !contract.retired);
        let differences =
            live.filter_map(|contract| Some((contract, first_difference(&contract.schema.plan, &written.plan)?)));
        let nearest = differences.min_by_key(|(contract, difference)| {
            let name_distance = strsim::levenshtein(contract.schema.name(), written.name());
            (Reverse(difference.agreed), name_distance, Reverse(contract.version))
        });
        let Some((contract, difference)) = nearest else {
            return Err(Violation::new(Code::SchemaNotAdmitted, "", subject));
        };
        let message = format!("{subject}; the nearest, {contract}, {}", difference.message);
        Err(Violation::new(Code::SchemaNotAdmitted, difference.path, message))
    }
}

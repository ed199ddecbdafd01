//! The checks of a drop's stamp. No key is hard-coded: each drop is compared with its own stamp.

use std::collections::HashSet;

use crate::avro::plan::{Node, NodeId, Plan, ROOT, Record, STAMP};
use crate::avro::tape::{CellId, Decoded, key_bit};
use crate::fault::{Fault, Part};
use crate::json::{Sensitive, write_value};
use crate::rules::exactly_equal;
use crate::{Code, MAX_VIOLATIONS, Violation};

const SHARED: &str = "shared_with_body";

/// The stamp of a contract, as its schema defines it.
#[derive(Debug)]
pub(crate) struct Stamp {
    /// The stamp's position among the root's fields.
    pub position: usize,
    pub node: NodeId,
    /// The names in `shared_with_body`.
    shared: Vec<String>,
    /// The union of its field names' [`key_bit`]s.
    field_bits: u64,
}

impl Stamp {
    /// `None` if the schema has no usable stamp. `faults` then says why.
    pub fn compile(plan: &Plan, root: &Record, faults: &mut Vec<Fault>) -> Option<Self> {
        let Some(position) = root.position(STAMP) else {
            let message = "a contract needs a top-level record field `stamp`, or `\"stamped\": false`";
            faults.push(Fault::new(&root.name, Part::Whole, message));
            return None;
        };
        let node = root.fields[position].node;
        let Some(record) = plan.record(node) else {
            let message = "`stamp` must be a record, and not optional; give it the stamp's type alone";
            faults.push(Fault::new(&root.name, Part::Field(STAMP.into()), message));
            return None;
        };
        let shared =
            record.attributes.get(SHARED).map_or(Ok(Vec::new()), |names| serde_json::from_value(names.clone()));
        let shared = shared.unwrap_or_else(|_| {
            faults.push(Fault::new(
                &record.name,
                Part::Attribute(SHARED),
                format!("`{SHARED}` must be a list of names"),
            ));
            Vec::new()
        });
        let field_bits = record.fields.iter().fold(0, |bits, field| bits | field.name_bit);
        let stamp = Self { position, node, shared, field_bits };
        for (owner, name) in stamp.body_keys(plan).into_iter().filter(|(_, name)| record.position(name).is_some()) {
            let message = format!(
                "the body's field `{name}` is also a field of the stamp; rename it, or list it in the stamp's `{SHARED}`"
            );
            faults.push(Fault::new(&owner.name, Part::Field(name.into()), message));
        }
        Some(stamp)
    }

    /// The field names that count as keys of the body and are not shared with the stamp, each with its record.
    pub fn body_keys<'p>(&self, plan: &'p Plan) -> Vec<(&'p Record, &'p str)> {
        let mut keys = Vec::new();
        let mut pending = vec![ROOT];
        let mut seen = HashSet::new();
        while let Some(id) = pending.pop() {
            let Some(record) = plan.record(id).filter(|_| seen.insert(id)) else { continue };
            for field in record.fields.iter().filter(|field| id != ROOT || field.name != STAMP) {
                if !self.is_shared(field.name.as_bytes()) {
                    keys.push((record, field.name.as_str()));
                }
                pending.extend(plan.branches(&field.node));
            }
        }
        keys
    }

    pub fn is_shared(&self, key: &[u8]) -> bool {
        self.shared.iter().any(|name| name.as_bytes() == key)
    }

    /// Appends the drop's stamp violations to `violations`. `map_keys` is scratch space.
    #[inline]
    pub fn check(&self, drop: Decoded<'_>, map_keys: &mut Vec<CellId>, violations: &mut Vec<Violation>) {
        let cell = drop.field(0, self.position);
        let Node::Record(root) = drop.node(0) else { return };
        let Node::Record(record) = drop.node(cell) else { return };
        map_keys.clear();
        let mut check = Check { stamp: self, record, cell, drop, bits: self.field_bits, map_keys, violations };
        check.stamp_fields(record, cell, true);
        check.map_keys.sort_unstable_by_key(|key| by_length(drop.bytes(*key)));
        check.body_fields(root, 0, Some(self.position));
    }
}

/// The check of one drop.
struct Check<'a> {
    stamp: &'a Stamp,
    /// The stamp's type.
    record: &'a Record,
    /// The stamp's value.
    cell: CellId,
    drop: Decoded<'a>,
    /// The union of the [`key_bit`]s of the stamp's field names and map keys.
    bits: u64,
    /// The keys of this stamp's maps, sorted.
    map_keys: &'a mut Vec<CellId>,
    violations: &'a mut Vec<Violation>,
}

impl Check<'_> {
    /// Reports the stamp's blank strings, and collects the keys of its top-level maps.
    fn stamp_fields(&mut self, record: &Record, cell: CellId, is_top: bool) {
        for position in 0..record.fields.len() {
            let field = self.drop.field(cell, position);
            match self.drop.node(field) {
                Node::String if self.is_blank(field) => {
                    self.report(Code::StampBlank, field, "needs more than white space");
                }
                Node::Record(inner) => self.stamp_fields(inner, field, false),
                Node::Map(_) if is_top => {
                    for key in self.drop.items(field) {
                        self.bits |= key_bit(self.drop.bytes(key));
                        self.map_keys.push(key);
                    }
                }
                _ => {}
            }
        }
    }

    #[inline]
    fn is_blank(&self, string: CellId) -> bool {
        !self.drop.bytes(string).first().is_some_and(u8::is_ascii_graphic) && self.drop.text(string).trim().is_empty()
    }

    /// Checks each key of the body that the stamp may have too.
    fn body_fields(&mut self, record: &Record, cell: CellId, stamp_position: Option<usize>) {
        for (position, field) in record.fields.iter().enumerate() {
            if Some(position) == stamp_position {
                continue;
            }
            let value = self.drop.field(cell, position);
            if field.name_bit & self.bits != 0 {
                self.body_key(field.name.as_bytes(), value);
            }
            match self.drop.node(value) {
                Node::Record(inner) => self.body_fields(inner, value, None),
                // A map of JSON values is a free-form object, so its keys are data.
                Node::Map(values) if !matches!(self.drop.plan.node(*values), Node::Json) => {
                    for key in self.drop.items(value) {
                        let text = self.drop.bytes(key);
                        if key_bit(text) & self.bits != 0 {
                            self.body_key(text, key + 1);
                        }
                    }
                }
                _ => {}
            }
        }
    }

    /// Reports a key that the stamp also has, unless it is shared and the values agree.
    fn body_key(&mut self, key: &[u8], value: CellId) {
        let drop = self.drop;
        let bit = key_bit(key);
        let position =
            self.record.fields.iter().position(|field| field.name_bit == bit && field.name.as_bytes() == key);
        let field_value = position.map(|position| drop.field(self.cell, position));
        let from = self.map_keys.partition_point(|stamp_key| by_length(drop.bytes(*stamp_key)) < by_length(key));
        let equal_keys = self.map_keys[from..].iter().take_while(|stamp_key| drop.bytes(**stamp_key) == key);
        let map_values = equal_keys.map(|stamp_key| stamp_key + 1);
        let mut in_stamp = field_value.into_iter().chain(map_values);
        if in_stamp.clone().next().is_none() {
            return;
        }
        if !self.stamp.is_shared(key) {
            self.report(Code::StampCollision, value, "needs another name: the stamp has this key, so it is reserved");
        } else if in_stamp.any(|stamped| differ(drop, stamped, value)) {
            self.report(Code::StampMismatch, value, "needs to equal the stamp's value of the same name");
        }
    }

    #[cold]
    fn report(&mut self, code: Code, cell: CellId, message: &str) {
        if self.violations.len() < MAX_VIOLATIONS {
            self.violations.push(Violation::new(code, self.drop.path(cell), message));
        }
    }
}

/// A sort key with the length first, so that most comparisons do not read the bytes.
fn by_length(key: &[u8]) -> (usize, &[u8]) {
    (key.len(), key)
}

/// Whether neither value is null and they are unequal.
fn differ(drop: Decoded<'_>, left: CellId, right: CellId) -> bool {
    if matches!(drop.node(left), Node::Null) || matches!(drop.node(right), Node::Null) {
        return false;
    }
    let json = |cell: CellId| {
        let mut text = Vec::new();
        write_value(drop, drop.cell(cell).node, cell, Sensitive::Reveal, &mut text);
        serde_json::from_slice::<serde_json::Value>(&text).map_err(|_| text)
    };
    !exactly_equal(drop, left, right).unwrap_or_else(|| json(left) == json(right))
}

//! The digest of a drop's body, by which a retry is told from another drop with the same `drop_id`.
//!
//! The gate stores digests, so what is hashed here must never change. It is the value and not its encoding: the order
//! of fields and of map entries, the layout of blocks, and the numbers of symbols and branches do not count. A field
//! that equals its default counts as absent, so a version of the contract that adds one gives the same digest.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::avro::plan::{Field, Node, NodeId, Plan, ROOT, short_name};
use crate::avro::tape::{CellId, Decoded};
use crate::json;

/// The bits that stand for every NaN, since machines differ in the bits that they produce.
const NAN_BITS: u64 = 0x7ff8 << 48;

/// The hashes of a schema's names and defaults, computed once.
#[derive(Debug)]
pub(crate) struct Digester {
    /// Indexed by [`NodeId`].
    types: Vec<TypeHashes>,
    stamp_position: Option<usize>,
}

#[derive(Debug, Default)]
struct TypeHashes {
    /// The hash of the type's name, which tells the branches of a union apart.
    seed: u64,
    /// The digest of each symbol of an enum.
    symbols: Vec<u64>,
    fields: Vec<FieldHashes>,
}

#[derive(Debug)]
struct FieldHashes {
    name: u64,
    /// The digest of the field's default.
    default: Option<u64>,
}

impl Digester {
    pub fn compile(plan: &Plan, stamp_position: Option<usize>) -> Self {
        let types = plan.nodes.iter().map(|node| TypeHashes::of(plan, node)).collect();
        let mut digester = Self { types, stamp_position };
        // A default can hold records whose own fields have defaults. Each round settles one more level of them.
        while digester.update_defaults(plan) {}
        digester
    }

    /// Digests each default with the digests known so far. True if any has changed.
    fn update_defaults(&mut self, plan: &Plan) -> bool {
        let mut has_changed = false;
        for (node, record) in plan.records() {
            for (position, field) in record.fields.iter().enumerate() {
                let digest = self.default_digest(plan, field);
                let stored = &mut self.types[node as usize].fields[position].default;
                has_changed |= *stored != digest;
                *stored = digest;
            }
        }
        has_changed
    }

    fn default_digest(&self, plan: &Plan, field: &Field) -> Option<u64> {
        json::with_decoded_default(plan, field, |default| self.value(&default, 0))
    }

    /// The root's name is left out, because the versions of a contract need not share it.
    pub fn body(&self, drop: Decoded<'_>) -> u64 {
        pair(0, self.fields(&drop, ROOT, 0, self.stamp_position))
    }

    #[inline(always)]
    pub fn value(&self, drop: &Decoded<'_>, id: CellId) -> u64 {
        let cell = drop.cell(id);
        let hashes = &self.types[cell.node as usize];
        match drop.plan.node(cell.node) {
            Node::Null | Node::Boolean | Node::Int | Node::Long | Node::Temporal(_) => pair(hashes.seed, cell.word),
            Node::Float | Node::Double if f64::from_bits(cell.word).is_nan() => pair(hashes.seed, NAN_BITS),
            Node::Float | Node::Double => pair(hashes.seed, cell.word),
            Node::String | Node::Uuid | Node::Json | Node::Binary(_) => xxh3_64_with_seed(drop.bytes(id), hashes.seed),
            Node::Enum(_) => hashes.symbols[cell.word as usize],
            Node::Array(_) => self.array(drop, id, hashes.seed),
            Node::Map(_) => pair(hashes.seed, self.entries(drop, id)),
            Node::Record(_) => pair(hashes.seed, self.fields(drop, cell.node, id, None)),
            Node::Union(_) => unreachable!("a cell has the type of the branch that was taken"),
        }
    }

    fn array(&self, drop: &Decoded<'_>, array: CellId, seed: u64) -> u64 {
        let mut digest = seed;
        for item in drop.items(array) {
            digest = pair(digest, self.value(drop, item));
        }
        digest
    }

    /// The sum of a hash of each entry, which is the same in any order.
    fn entries(&self, drop: &Decoded<'_>, map: CellId) -> u64 {
        let mut sum = 0_u64;
        for key in drop.items(map) {
            sum = sum.wrapping_add(pair(xxh3_64(drop.bytes(key)), self.value(drop, key + 1)));
        }
        sum
    }

    /// The sum of a hash of each field that differs from its default, but for the one at `skipped`.
    fn fields(&self, drop: &Decoded<'_>, node: NodeId, record: CellId, skipped: Option<usize>) -> u64 {
        let mut sum = 0_u64;
        for (position, field) in self.types[node as usize].fields.iter().enumerate() {
            if Some(position) == skipped {
                continue;
            }
            let digest = self.value(drop, drop.field(record, position));
            if Some(digest) != field.default {
                sum = sum.wrapping_add(pair(field.name, digest));
            }
        }
        sum
    }
}

impl TypeHashes {
    fn of(plan: &Plan, node: &Node) -> Self {
        let seed = xxh3_64(type_name(plan, node).as_bytes());
        let mut hashes = Self { seed, ..Self::default() };
        if let Node::Enum(enumeration) = node {
            for symbol in &enumeration.symbols {
                hashes.symbols.push(xxh3_64_with_seed(symbol.as_bytes(), seed));
            }
        }
        if let Node::Record(record) = node {
            for field in &record.fields {
                hashes.fields.push(FieldHashes { name: xxh3_64(field.name.as_bytes()), default: None });
            }
        }
        hashes
    }
}

/// The name under which a type is hashed. A type has the name of the wider one of its kind.
fn type_name<'p>(plan: &'p Plan, node: &'p Node) -> &'p str {
    match node {
        Node::Int => "long",
        Node::Float => "double",
        Node::Temporal(temporal) if temporal.is_int() => "temporal int",
        Node::Temporal(_) => "temporal long",
        Node::Binary(binary) if binary.fixed.is_none() => "bytes",
        Node::Binary(_) | Node::Enum(_) | Node::Record(_) => distinct_name(plan, node.branch_name()),
        _ => node.branch_name(),
    }
}

/// A name without its namespace, as Avro compares names, unless that would confuse two types of the schema.
fn distinct_name<'p>(plan: &Plan, name: &'p str) -> &'p str {
    let mut names = plan.nodes.iter().map(Node::branch_name);
    let is_shared = names.any(|other| other != name && short_name(other) == short_name(name));
    if is_shared { name } else { short_name(name) }
}

#[inline(always)]
fn pair(first: u64, second: u64) -> u64 {
    xxh3_64(&(u128::from(second) << 64 | u128::from(first)).to_le_bytes())
}

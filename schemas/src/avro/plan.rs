//! A schema as a flat table of nodes, with names resolved.

use std::collections::BTreeMap;

use serde_json::Value;

use super::logical::{Decimal, Temporal, is_big_decimal};
use crate::path::Step;

/// An index into a plan's nodes.
pub type NodeId = u32;

/// The root of every plan.
pub const ROOT: NodeId = 0;

/// The name of the root's field that holds the stamp.
pub(crate) const STAMP: &str = "stamp";

/// The field whose enum tells the records of a union apart, unless a record's `discriminator` names another.
pub(crate) const DEFAULT_TAG: &str = "kind";

/// One type in a plan.
#[derive(Debug)]
#[repr(u8)]
pub enum Node {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    /// A string with the `uuid` logical type.
    Uuid,
    /// A string that holds the text of any JSON value. It has the shape of a plain string.
    Json,
    Temporal(Temporal),
    /// `bytes`, or a `fixed`.
    Binary(Box<Binary>),
    Enum(Box<Enum>),
    Array(NodeId),
    Map(NodeId),
    Union(Box<[NodeId]>),
    Record(Box<Record>),
}

#[derive(Debug)]
pub struct Binary {
    pub fixed: Option<Fixed>,
    pub meaning: Meaning,
}

#[derive(Debug)]
pub struct Fixed {
    pub name: String,
    pub aliases: Vec<String>,
    pub size: usize,
}

/// The logical type of `bytes` or a `fixed`.
#[derive(Debug)]
pub enum Meaning {
    Raw,
    Uuid,
    Decimal(Decimal),
    /// A decimal with its own scale. Its layout is checked, and it is otherwise handled as plain bytes.
    BigDecimal,
    /// Another logical type, by name. It is part of the shape, but its values are handled as plain bytes.
    Opaque(&'static str),
}

#[derive(Debug)]
pub struct Enum {
    pub name: String,
    pub aliases: Vec<String>,
    pub doc: Option<String>,
    pub symbols: Vec<String>,
    /// Each symbol as the JSON form, generated types and rules spell it.
    pub labels: Vec<String>,
    /// The symbol that a reader uses in place of one that it does not have.
    pub default: Option<String>,
}

#[derive(Debug)]
pub struct Record {
    pub name: String,
    pub aliases: Vec<String>,
    pub doc: Option<String>,
    pub fields: Vec<Field>,
    /// The position of the enum field that tells it from the other records of a union.
    pub tag: Option<usize>,
    pub attributes: BTreeMap<String, Value>,
    /// Whether it has rules or constraints, so that the walk must list its instances.
    pub ruled: bool,
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    pub doc: Option<String>,
    pub node: NodeId,
    pub default: Option<Value>,
    pub sensitive: bool,
    /// The name's [`key_bit`](super::tape::key_bit).
    pub(crate) name_bit: u64,
}

impl Binary {
    /// Whether `bytes` are a value of this type.
    pub(crate) fn allows(&self, bytes: &[u8]) -> bool {
        let suits_meaning = match &self.meaning {
            Meaning::Decimal(decimal) => decimal.allows(bytes),
            Meaning::BigDecimal => is_big_decimal(bytes),
            Meaning::Raw | Meaning::Uuid | Meaning::Opaque(_) => true,
        };
        suits_meaning && self.fixed.as_ref().is_none_or(|fixed| fixed.size == bytes.len())
    }
}

impl Enum {
    /// The index of a label. A symbol counts too, so that producers go on working when it gets a label.
    pub(crate) fn index_of(&self, text: &str) -> Option<usize> {
        let position_in = |names: &[String]| names.iter().position(|name| name == text);
        position_in(&self.labels).or_else(|| position_in(&self.symbols))
    }
}

impl Field {
    pub(crate) fn step(&self) -> Step<'_> {
        Step::Field { name: &self.name, sensitive: self.sensitive }
    }
}

impl Record {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    /// The items of its `rules`, valid or not.
    pub(crate) fn written_rules(&self) -> &[Value] {
        self.attributes.get("rules").and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.name.as_str())
    }
}

/// A type directly inside another.
pub(crate) struct Child<'p> {
    /// The name of the field that has this type, if the parent is a record.
    pub field: Option<&'p str>,
    pub node: NodeId,
}

impl Node {
    pub(crate) fn children(&self) -> Vec<Child<'_>> {
        match self {
            Self::Array(inner) | Self::Map(inner) => vec![Child { field: None, node: *inner }],
            Self::Union(branches) => branches.iter().map(|branch| Child { field: None, node: *branch }).collect(),
            Self::Record(record) => {
                record.fields.iter().map(|field| Child { field: Some(&field.name), node: field.node }).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The name that Avro's wrapped JSON form gives a union branch of this type.
    pub fn branch_name(&self) -> &str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::String | Self::Uuid | Self::Json => "string",
            Self::Temporal(temporal) if temporal.is_int() => "int",
            Self::Temporal(_) => "long",
            Self::Binary(binary) => binary.fixed.as_ref().map_or("bytes", |fixed| &fixed.name),
            Self::Enum(symbols) => &symbols.name,
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Union(_) => "union",
            Self::Record(record) => &record.name,
        }
    }
}

/// The types of a schema, indexed by [`NodeId`].
#[derive(Debug)]
pub struct Plan {
    pub nodes: Vec<Node>,
    /// These two are asked for each drop. See their methods.
    has_sensitive_fields: bool,
    is_wrapped: Vec<bool>,
}

impl Plan {
    pub(super) fn new(nodes: Vec<Node>) -> Self {
        let plan = Self { nodes, has_sensitive_fields: false, is_wrapped: Vec::new() };
        let has_sensitive_fields = plan.records().any(|(_, record)| record.fields.iter().any(|field| field.sensitive));
        let is_wrapped = Vec::from_iter(plan.nodes.iter().map(|node| {
            matches!(node, Node::Union(branches) if plan.not_null(branches).count() > 1 && !plan.is_tagged(branches))
        }));
        Self { has_sensitive_fields, is_wrapped, ..plan }
    }

    #[inline]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    pub fn record(&self, id: NodeId) -> Option<&Record> {
        match self.node(id) {
            Node::Record(record) => Some(record),
            _ => None,
        }
    }

    pub fn records(&self) -> impl Iterator<Item = (NodeId, &Record)> {
        (0..self.nodes.len() as NodeId).filter_map(|id| Some((id, self.record(id)?)))
    }

    /// The types that a value of `id` can have: a union's branches, or the type itself.
    pub fn branches<'p>(&'p self, id: &'p NodeId) -> &'p [NodeId] {
        match self.node(*id) {
            Node::Union(branches) => branches,
            _ => std::slice::from_ref(id),
        }
    }

    /// The branches that are not null.
    pub fn not_null<'p>(&'p self, branches: &'p [NodeId]) -> impl Iterator<Item = NodeId> + Clone {
        branches.iter().copied().filter(|branch| !matches!(self.node(*branch), Node::Null))
    }

    /// A record's tag field. `None` for any other type.
    pub fn tag(&self, id: NodeId) -> Option<&Field> {
        let record = self.record(id)?;
        Some(&record.fields[record.tag?])
    }

    /// The name of the tag, if every record among `branches` that has one calls it the same.
    pub fn tag_name(&self, branches: &[NodeId]) -> Option<&str> {
        let mut names = branches.iter().filter_map(|branch| Some(self.tag(*branch)?.name.as_str()));
        names.next().filter(|first| names.all(|name| name == *first))
    }

    /// The labels of a record's tag; none for any other type.
    pub(crate) fn tags(&self, id: NodeId) -> &[String] {
        match self.tag(id).map(|tag| self.node(tag.node)) {
            Some(Node::Enum(tag)) => &tag.labels,
            _ => &[],
        }
    }

    pub fn has_sensitive_fields(&self) -> bool {
        self.has_sensitive_fields
    }

    /// Whether this is a union whose values generated Rust types put under their branch's name.
    pub(crate) fn is_wrapped(&self, id: NodeId) -> bool {
        self.is_wrapped[id as usize]
    }

    /// Whether `branch` has a tag that shares no symbol with another of `branches`.
    pub(crate) fn has_own_tags(&self, branch: NodeId, branches: &[NodeId]) -> bool {
        let own = self.tags(branch);
        let shares = |other: &NodeId| *other != branch && self.tags(*other).iter().any(|tag| own.contains(tag));
        !own.is_empty() && self.tag_name(branches).is_some() && !branches.iter().any(shares)
    }

    /// Whether a union holds several records, each with a tag of exactly one symbol that no other has.
    pub(crate) fn is_tagged(&self, branches: &[NodeId]) -> bool {
        let mut records = self.not_null(branches);
        records.clone().count() > 1 && records.all(|id| self.tags(id).len() == 1 && self.has_own_tags(id, branches))
    }
}

/// A full name without its namespace.
pub(crate) fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

//! A schema as a flat table of nodes, with names resolved.

use std::collections::{BTreeMap, HashMap};

use apache_avro::Schema as Avro;
use apache_avro::schema::{FixedSchema, InnerDecimalSchema, Name, RecordSchema, UuidSchema};
use serde_json::Value;

use super::logical::{Decimal, Temporal, Unit};
use super::tape::key_bit;
use crate::violation::Step;

pub(crate) type NodeId = u32;

/// The root of every plan.
pub(crate) const ROOT: NodeId = 0;

#[derive(Debug)]
#[repr(u8)]
pub(crate) enum Node {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    /// A string with the `uuid` logical type.
    Uuid,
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
pub(crate) struct Binary {
    pub fixed: Option<Fixed>,
    pub meaning: Meaning,
}

#[derive(Debug)]
pub(crate) struct Fixed {
    pub name: String,
    pub size: usize,
}

/// The logical type of a [`Binary`].
#[derive(Debug)]
pub(crate) enum Meaning {
    Raw,
    Uuid,
    Decimal(Decimal),
    /// Part of the shape, but handled as plain bytes.
    Opaque(&'static str),
}

#[derive(Debug)]
pub(crate) struct Enum {
    pub name: String,
    pub symbols: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Record {
    pub name: String,
    pub fields: Vec<Field>,
    pub attributes: BTreeMap<String, Value>,
    /// Whether the walk notes each instance for the rules.
    pub ruled: bool,
}

#[derive(Debug)]
pub(crate) struct Field {
    pub name: String,
    pub node: NodeId,
    pub default: Option<Value>,
    pub sensitive: bool,
    /// The name's [`key_bit`].
    pub bit: u64,
}

impl Field {
    pub fn step(&self) -> Step<'_> {
        Step::Field { name: &self.name, sensitive: self.sensitive }
    }
}

impl Record {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.name.as_str())
    }
}

impl Node {
    /// The name that Avro's wrapped JSON form gives a union branch of this type.
    pub fn branch_name(&self) -> &str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::String | Self::Uuid => "string",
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

#[derive(Debug)]
pub(crate) struct Plan {
    pub nodes: Vec<Node>,
}

impl Plan {
    /// Fails with the name of a type that `schema` refers to but does not define.
    pub fn compile(schema: &Avro) -> Result<Self, String> {
        let mut compiler = Compiler::default();
        compiler.add(schema)?;
        Ok(Self { nodes: compiler.nodes })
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
}

#[derive(Default)]
struct Compiler {
    nodes: Vec<Node>,
    named: HashMap<String, NodeId>,
}

impl Compiler {
    fn add(&mut self, schema: &Avro) -> Result<NodeId, String> {
        if let Avro::Ref { name } = schema {
            let name = name.fullname(None);
            return self.named.get(&name).copied().ok_or(name);
        }
        let id = self.nodes.len() as NodeId;
        self.nodes.push(Node::Null);
        let timestamp = |unit, local| Node::Temporal(Temporal::Timestamp { unit, local });
        self.nodes[id as usize] = match schema {
            Avro::Null | Avro::Ref { .. } => Node::Null,
            Avro::Boolean => Node::Boolean,
            Avro::Int => Node::Int,
            Avro::Long => Node::Long,
            Avro::Float => Node::Float,
            Avro::Double => Node::Double,
            Avro::String => Node::String,
            Avro::Uuid(UuidSchema::String) => Node::Uuid,
            Avro::Uuid(UuidSchema::Fixed(fixed)) => self.binary(id, Some(fixed), Meaning::Uuid),
            // The specification has no uuid on bytes, and an invalid logical type counts as its underlying type.
            Avro::Bytes | Avro::Uuid(UuidSchema::Bytes) => self.binary(id, None, Meaning::Raw),
            Avro::Fixed(fixed) => self.binary(id, Some(fixed), Meaning::Raw),
            Avro::BigDecimal => self.binary(id, None, Meaning::Opaque("big-decimal")),
            Avro::Duration(fixed) => self.binary(id, Some(fixed), Meaning::Opaque("duration")),
            Avro::Decimal(decimal) => {
                let fixed = match &decimal.inner {
                    InnerDecimalSchema::Fixed(fixed) => Some(fixed),
                    InnerDecimalSchema::Bytes => None,
                };
                let meaning = Decimal::new(decimal.precision.get(), decimal.scale, fixed.map(|fixed| fixed.size));
                self.binary(id, fixed, meaning.map_or(Meaning::Raw, Meaning::Decimal))
            }
            Avro::Date => Node::Temporal(Temporal::Date),
            Avro::TimeMillis => Node::Temporal(Temporal::Time(Unit::Millis)),
            Avro::TimeMicros => Node::Temporal(Temporal::Time(Unit::Micros)),
            Avro::TimestampMillis => timestamp(Unit::Millis, false),
            Avro::TimestampMicros => timestamp(Unit::Micros, false),
            Avro::TimestampNanos => timestamp(Unit::Nanos, false),
            Avro::LocalTimestampMillis => timestamp(Unit::Millis, true),
            Avro::LocalTimestampMicros => timestamp(Unit::Micros, true),
            Avro::LocalTimestampNanos => timestamp(Unit::Nanos, true),
            Avro::Enum(symbols) => {
                Node::Enum(Box::new(Enum { name: self.define(&symbols.name, id), symbols: symbols.symbols.clone() }))
            }
            Avro::Array(array) => Node::Array(self.add(&array.items)?),
            Avro::Map(map) => Node::Map(self.add(&map.types)?),
            Avro::Union(union) => {
                Node::Union(union.variants().iter().map(|branch| self.add(branch)).collect::<Result<_, _>>()?)
            }
            Avro::Record(record) => self.record(id, record)?,
        };
        Ok(id)
    }

    fn define(&mut self, name: &Name, id: NodeId) -> String {
        let name = name.fullname(None);
        self.named.insert(name.clone(), id);
        name
    }

    fn binary(&mut self, id: NodeId, fixed: Option<&FixedSchema>, meaning: Meaning) -> Node {
        let fixed = fixed.map(|fixed| Fixed { name: self.define(&fixed.name, id), size: fixed.size });
        Node::Binary(Box::new(Binary { fixed, meaning }))
    }

    fn record(&mut self, id: NodeId, record: &RecordSchema) -> Result<Node, String> {
        let name = self.define(&record.name, id);
        let mut fields = Vec::with_capacity(record.fields.len());
        for field in &record.fields {
            fields.push(Field {
                name: field.name.clone(),
                node: self.add(&field.schema)?,
                default: field.default.clone(),
                sensitive: field.custom_attributes.get("sensitive") == Some(&Value::Bool(true)),
                bit: key_bit(field.name.as_bytes()),
            });
        }
        let attributes = record.attributes.clone();
        Ok(Node::Record(Box::new(Record { name, fields, ruled: attributes.contains_key("rules"), attributes })))
    }
}

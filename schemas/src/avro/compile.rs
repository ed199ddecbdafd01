//! Compiling apache-avro's schema into a plan.

use std::collections::HashMap;

use apache_avro::Schema as Avro;
use apache_avro::schema::{Alias, FixedSchema, InnerDecimalSchema, Name, RecordSchema, UuidSchema};
use serde_json::Value;

use super::SchemaError;
use super::logical::{Decimal, Temporal, Unit};
use super::plan::{Binary, Enum, Field, Fixed, HIDDEN_DEFAULT, Meaning, Node, NodeId, Plan, Record};
use super::tape::key_bit;

impl Plan {
    /// Fails if `schema` refers to a type that it does not define.
    pub(crate) fn compile(schema: &Avro) -> Result<Self, SchemaError> {
        let mut compiler = Compiler::default();
        compiler.add(schema)?;
        Ok(Self::new(compiler.nodes))
    }
}

#[derive(Default)]
struct Compiler {
    nodes: Vec<Node>,
    named: HashMap<String, NodeId>,
}

impl Compiler {
    fn add(&mut self, schema: &Avro) -> Result<NodeId, SchemaError> {
        if let Avro::Ref { name } = schema {
            let name = name.fullname(None);
            return self.named.get(&name).copied().ok_or(SchemaError::Undefined(name));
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
            Avro::BigDecimal => self.binary(id, None, Meaning::BigDecimal),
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
            Avro::Enum(symbols) => Node::Enum(Box::new(Enum {
                name: self.define(&symbols.name, id),
                aliases: short_names(&symbols.aliases),
                doc: symbols.doc.clone(),
                symbols: symbols.symbols.clone(),
                default: symbols.default.clone(),
            })),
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
        let fixed = fixed.map(|fixed| Fixed {
            name: self.define(&fixed.name, id),
            aliases: short_names(&fixed.aliases),
            size: fixed.size,
        });
        Node::Binary(Box::new(Binary { fixed, meaning }))
    }

    fn record(&mut self, id: NodeId, record: &RecordSchema) -> Result<Node, SchemaError> {
        let name = self.define(&record.name, id);
        let mut fields = Vec::with_capacity(record.fields.len());
        for field in &record.fields {
            fields.push(Field {
                name: field.name.clone(),
                aliases: field.aliases.clone(),
                doc: field.doc.clone(),
                node: self.add(&field.schema)?,
                default: field.custom_attributes.get(HIDDEN_DEFAULT).cloned(),
                sensitive: field.custom_attributes.get("sensitive") == Some(&Value::Bool(true)),
                name_bit: key_bit(field.name.as_bytes()),
            });
        }
        Ok(Node::Record(Box::new(Record {
            name,
            aliases: short_names(&record.aliases),
            doc: record.doc.clone(),
            fields,
            attributes: record.attributes.clone(),
            ruled: record.attributes.contains_key("rules"),
        })))
    }
}

fn short_names(aliases: &Option<Vec<Alias>>) -> Vec<String> {
    aliases.iter().flatten().map(|alias| alias.name().into()).collect()
}

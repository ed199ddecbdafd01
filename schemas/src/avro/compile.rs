//! Compiling apache-avro's schema into a plan.

use std::collections::HashMap;

use apache_avro::Schema as Avro;
use apache_avro::schema::{FixedSchema, InnerDecimalSchema, Name, RecordSchema, UuidSchema};
use serde_json::Value;

use super::SchemaError;
use super::bare::unescape;
use super::logical::{Decimal, Temporal, Unit};
use super::plan::{Binary, DEFAULT_TAG, Enum, Field, Fixed, Meaning, Node, NodeId, Plan, Record, short_name};
use super::tape::key_bit;

impl Plan {
    /// `written` is the text of `schema`, which has its attributes. Fails for a type that is named and not defined.
    pub(crate) fn compile(schema: &Avro, written: &Value) -> Result<Self, SchemaError> {
        let mut compiler = Compiler::default();
        compiler.add(schema, written)?;
        Ok(Self::new(compiler.nodes))
    }
}

#[derive(Default)]
struct Compiler {
    nodes: Vec<Node>,
    named: HashMap<String, NodeId>,
}

impl Compiler {
    fn add(&mut self, schema: &Avro, mut written: &Value) -> Result<NodeId, SchemaError> {
        while written["type"].is_object() || written["type"].is_array() {
            written = &written["type"];
        }
        if let Avro::Ref { name } = schema {
            let name = unescape(&name.fullname(None));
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
            Avro::String if written["json"] == true => Node::Json,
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
            Avro::Enum(parsed) => {
                let symbols = Vec::from_iter(parsed.symbols.iter().map(|symbol| unescape(symbol)));
                let label = |symbol: &String| text(&written["labels"][symbol]).unwrap_or_else(|| symbol.clone());
                Node::Enum(Box::new(Enum {
                    name: self.define(&parsed.name, id),
                    aliases: short_aliases(written),
                    doc: text(&written["doc"]),
                    labels: symbols.iter().map(label).collect(),
                    symbols,
                    default: text(&written["default"]),
                }))
            }
            Avro::Array(array) => Node::Array(self.add(&array.items, &written["items"])?),
            Avro::Map(map) => Node::Map(self.add(&map.types, &written["values"])?),
            Avro::Union(union) => {
                let branches = union.variants().iter().enumerate();
                let branches = branches.map(|(index, branch)| self.add(branch, &written[index]));
                Node::Union(branches.collect::<Result<_, _>>()?)
            }
            Avro::Record(record) => self.record(id, record, written)?,
        };
        Ok(id)
    }

    fn define(&mut self, name: &Name, id: NodeId) -> String {
        let name = unescape(&name.fullname(None));
        self.named.insert(name.clone(), id);
        name
    }

    fn binary(&mut self, id: NodeId, fixed: Option<&FixedSchema>, meaning: Meaning) -> Node {
        let fixed = fixed.map(|fixed| Fixed {
            name: self.define(&fixed.name, id),
            aliases: fixed.aliases.iter().flatten().map(|alias| unescape(alias.name())).collect(),
            size: fixed.size,
        });
        Node::Binary(Box::new(Binary { fixed, meaning }))
    }

    fn record(&mut self, id: NodeId, record: &RecordSchema, written: &Value) -> Result<Node, SchemaError> {
        let name = self.define(&record.name, id);
        let mut fields = Vec::with_capacity(record.fields.len());
        for (position, field) in record.fields.iter().enumerate() {
            let written = &written["fields"][position];
            let name = unescape(&field.name);
            fields.push(Field {
                name_bit: key_bit(name.as_bytes()),
                name,
                aliases: aliases(written).map(Into::into).collect(),
                doc: text(&written["doc"]),
                node: self.add(&field.schema, &written["type"])?,
                default: written.get("default").cloned(),
                sensitive: written["sensitive"] == true,
            });
        }
        let tag_name = written["discriminator"].as_str().unwrap_or(DEFAULT_TAG);
        let is_tag = |field: &Field| field.name == tag_name && matches!(self.nodes[field.node as usize], Node::Enum(_));
        let attributes = written.as_object().into_iter().flatten().filter(|(key, _)| *key != "fields");
        Ok(Node::Record(Box::new(Record {
            name,
            aliases: short_aliases(written),
            doc: text(&written["doc"]),
            tag: fields.iter().position(is_tag),
            fields,
            attributes: attributes.map(|(key, value)| (key.clone(), value.clone())).collect(),
            ruled: written.get("rules").is_some(),
        })))
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(Into::into)
}

fn aliases(written: &Value) -> impl Iterator<Item = &str> {
    written["aliases"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn short_aliases(written: &Value) -> Vec<String> {
    aliases(written).map(|alias| short_name(alias).into()).collect()
}

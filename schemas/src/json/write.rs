//! From a decoded datum to the JSON form.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use chrono::SecondsFormat;
use serde::Serialize;

use super::Json;
use super::encode::Encoder;
use super::scalar::Dialect;
use super::union::{Choice, is_never_ambiguous};
use crate::Limits;
use crate::avro::logical::{Temporal, date_time};
use crate::avro::plan::{Meaning, Node, NodeId};
use crate::avro::tape::{CellId, Decoded};

/// What to do with fields that the contract marks `sensitive`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sensitive {
    Mask,
    Reveal,
}

impl Sensitive {
    /// What stands in for a masked value.
    pub const MASK: &'static str = "<masked>";
}

/// Appends the value in `cell`, whose declared type is `declared`.
pub(crate) fn write_value(drop: Decoded<'_>, declared: NodeId, cell: CellId, sensitive: Sensitive, out: &mut Vec<u8>) {
    Writer { drop, sensitive, out }.value(declared, cell);
}

struct Writer<'a> {
    drop: Decoded<'a>,
    sensitive: Sensitive,
    out: &'a mut Vec<u8>,
}

impl Writer<'_> {
    fn put(&mut self, value: impl Serialize) {
        serde_json::to_writer(&mut *self.out, &value).expect("scalars serialize, and a Vec takes all bytes");
    }

    fn list<T>(
        &mut self,
        [open, close]: &[u8; 2],
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        self.out.push(*open);
        for (index, item) in items.enumerate() {
            self.out.extend((index > 0).then_some(b','));
            write(self, item);
        }
        self.out.push(*close);
    }

    fn key(&mut self, key: &str) {
        self.put(key);
        self.out.push(b':');
    }

    fn value(&mut self, declared: NodeId, cell: CellId) {
        let (drop, word) = (self.drop, self.drop.cell(cell).word);
        match drop.plan.node(declared) {
            Node::Null => self.put(()),
            Node::Boolean => self.put(word != 0),
            Node::Int | Node::Long => self.put(word as i64),
            node @ (Node::Float | Node::Double) => self.number(f64::from_bits(word), matches!(node, Node::Float)),
            Node::String | Node::Uuid => self.put(drop.text(cell)),
            Node::Enum(symbols) => self.put(&symbols.symbols[word as usize]),
            Node::Temporal(temporal) => {
                let text = date_time(temporal.nanos(word as i64)).to_rfc3339_opts(SecondsFormat::AutoSi, true);
                self.put(match temporal {
                    Temporal::Date => &text[..10],
                    Temporal::Time(_) => &text[11..text.len() - 1],
                    Temporal::Timestamp { local, .. } => &text[..text.len() - usize::from(*local)],
                });
            }
            Node::Binary(binary) => self.put(match &binary.meaning {
                Meaning::Decimal(decimal) => decimal.format(drop.bytes(cell)),
                Meaning::Uuid => uuid::Uuid::from_slice(drop.bytes(cell)).unwrap_or_default().to_string(),
                Meaning::Raw | Meaning::Opaque(_) => BASE64.encode(drop.bytes(cell)),
            }),
            Node::Array(item) => self.list(b"[]", drop.items(cell), |writer, cell| writer.value(*item, cell)),
            Node::Map(value) => self.list(b"{}", drop.items(cell), |writer, key| {
                writer.key(drop.text(key));
                writer.value(*value, key + 1);
            }),
            Node::Record(record) => self.list(b"{}", record.fields.iter().enumerate(), |writer, (position, field)| {
                writer.key(&field.name);
                if field.sensitive && writer.sensitive == Sensitive::Mask {
                    writer.put(Sensitive::MASK);
                } else {
                    writer.value(field.node, drop.field(cell, position));
                }
            }),
            Node::Union(branches) => self.union(declared, branches, cell),
        }
    }

    fn number(&mut self, value: f64, is_float: bool) {
        // A float's short text is read as a double first, and rounding twice can miss by one.
        let reads_back = |short: f32| short.to_string().parse::<f64>().is_ok_and(|read| read as f32 == short);
        match value {
            _ if value.is_nan() => self.put("NaN"),
            f64::INFINITY => self.put("Infinity"),
            f64::NEG_INFINITY => self.put("-Infinity"),
            _ if is_float && reads_back(value as f32) => self.put(value as f32),
            _ => self.put(value),
        }
    }

    /// Writes the plain form, and wraps it if the reader would take it for another branch.
    fn union(&mut self, union: NodeId, branches: &[NodeId], cell: CellId) {
        let (plan, taken, start) = (self.drop.plan, self.drop.cell(cell).node, self.out.len());
        self.value(taken, cell);
        if is_never_ambiguous(plan, branches) {
            return;
        }
        let reads_back = Json::parse(&self.out[start..], &Limits::CEILING).is_ok_and(|json| {
            let choice = Encoder::new(plan, Dialect::Form, Limits::CEILING.max_depth).choose(union, branches, &json);
            matches!(choice, Choice::Branch { index, value } if branches[index] == taken && std::ptr::eq(value, &json))
        });
        if !reads_back {
            self.out.splice(start..start, format!("{{\"{}\":", plan.node(taken).branch_name()).into_bytes());
            self.out.push(b'}');
        }
    }
}

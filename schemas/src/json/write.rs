//! Writing a decoded datum in the JSON form.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use chrono::SecondsFormat;
use serde::Serialize;

use super::Json;
use super::encode::Encoder;
use super::scalar::Dialect;
use super::union::is_never_ambiguous;
use super::value::is_json_value;
use crate::Limits;
use crate::avro::logical::{Temporal, date_time};
use crate::avro::plan::{Field, Meaning, Node, NodeId};
use crate::avro::tape::{CellId, Decoded};

/// What to do with fields that the contract marks `sensitive`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sensitive {
    Mask,
    Reveal,
}

impl Sensitive {
    /// The text that replaces a masked value.
    pub const MASK: &'static str = "<masked>";
}

/// Appends the value in `cell`, whose declared type is `declared`.
pub(crate) fn write_value(drop: Decoded<'_>, declared: NodeId, cell: CellId, sensitive: Sensitive, out: &mut Vec<u8>) {
    // Masking writes each ambiguous union twice, so it is skipped if there is nothing to mask.
    let must_mask = sensitive == Sensitive::Mask && drop.plan.has_sensitive_fields();
    let sensitive = if must_mask { Sensitive::Mask } else { Sensitive::Reveal };
    Writer { drop, sensitive, out }.value(declared, cell);
}

/// Appends an object with only these fields of a record, each given with its position. Nothing is masked.
pub(crate) fn write_fields<'f>(
    drop: Decoded<'_>,
    record: CellId,
    fields: impl Iterator<Item = (usize, &'f Field)>,
    out: &mut Vec<u8>,
) {
    Writer { drop, sensitive: Sensitive::Reveal, out }.record(fields, record);
}

impl<'a> Decoded<'a> {
    /// The text of a value that the JSON form writes as a string, or the digits of a whole number.
    pub fn spelling(&self, cell: CellId) -> Option<Cow<'a, str>> {
        let word = self.cell(cell).word;
        Some(match self.node(cell) {
            Node::String | Node::Uuid | Node::Json => self.text(cell).into(),
            Node::Enum(symbols) => symbols.labels[word as usize].as_str().into(),
            Node::Int | Node::Long => (word as i64).to_string().into(),
            Node::Temporal(temporal) => {
                let mut text = date_time(temporal.nanos(word as i64)).to_rfc3339_opts(SecondsFormat::AutoSi, true);
                match temporal {
                    Temporal::Date => text.truncate(10),
                    Temporal::Time(_) => text = text[11..text.len() - 1].into(),
                    Temporal::Timestamp { local, .. } => text.truncate(text.len() - usize::from(*local)),
                }
                text.into()
            }
            Node::Binary(binary) => Cow::Owned(match &binary.meaning {
                // An invalid decimal with no digits, or with so many that printing them would take minutes.
                Meaning::Decimal(decimal)
                    if !(1..=1 << 16).contains(&self.bytes(cell).len()) && !decimal.allows(self.bytes(cell)) =>
                {
                    return None;
                }
                Meaning::Decimal(decimal) => decimal.format(self.bytes(cell)),
                Meaning::Uuid => uuid::Uuid::from_slice(self.bytes(cell)).unwrap_or_default().to_string(),
                Meaning::Raw | Meaning::BigDecimal | Meaning::Opaque(_) => BASE64.encode(self.bytes(cell)),
            }),
            _ => return None,
        })
    }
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
            if index > 0 {
                self.out.push(b',');
            }
            write(self, item);
        }
        self.out.push(*close);
    }

    fn key(&mut self, key: &str) {
        self.put(key);
        self.out.push(b':');
    }

    fn value(&mut self, declared: NodeId, cell: CellId) {
        let drop = self.drop;
        let word = drop.cell(cell).word;
        match drop.plan.node(declared) {
            Node::Null => self.put(()),
            Node::Boolean => self.put(word != 0),
            Node::Int | Node::Long => self.put(word as i64),
            Node::Temporal(temporal) if !temporal.allows(word as i64) => self.put(word as i64),
            node @ (Node::Float | Node::Double) => self.number(f64::from_bits(word), matches!(node, Node::Float)),
            // A line break in valid JSON is white space, and would end a line of JSON Lines.
            Node::Json if is_json_value(drop.bytes(cell)) => {
                self.out.extend(drop.bytes(cell).trim_ascii().iter().filter(|byte| !b"\r\n".contains(byte)));
            }
            Node::String | Node::Uuid | Node::Json | Node::Enum(_) | Node::Temporal(_) | Node::Binary(_) => {
                self.put(drop.spelling(cell));
            }
            Node::Array(item) => self.list(b"[]", drop.items(cell), |writer, cell| writer.value(*item, cell)),
            Node::Map(value) => self.list(b"{}", drop.items(cell), |writer, key| {
                writer.key(drop.text(key));
                writer.value(*value, key + 1);
            }),
            Node::Record(record) => self.record(record.fields.iter().enumerate(), cell),
            Node::Union(branches) => self.union(declared, branches, cell),
        }
    }

    fn record<'f>(&mut self, fields: impl Iterator<Item = (usize, &'f Field)>, cell: CellId) {
        self.list(b"{}", fields, |writer, (position, field)| {
            writer.key(&field.name);
            if field.sensitive && writer.sensitive == Sensitive::Mask {
                writer.put(Sensitive::MASK);
            } else {
                writer.value(field.node, writer.drop.field(cell, position));
            }
        });
    }

    fn number(&mut self, value: f64, is_float: bool) {
        // A float's short text is read as a double first, and rounding twice can miss by one.
        let reads_back = |short: f32| short.to_string().parse::<f64>().is_ok_and(|read| read as f32 == short);
        if value.is_nan() {
            self.put("NaN");
        } else if value.is_infinite() {
            self.put(if value > 0.0 { "Infinity" } else { "-Infinity" });
        } else if is_float && reads_back(value as f32) {
            self.put(value as f32);
        } else {
            self.put(value);
        }
    }

    /// Writes the plain form, and wraps it if the reader would take it for another branch.
    fn union(&mut self, union: NodeId, branches: &[NodeId], cell: CellId) {
        let plan = self.drop.plan;
        let taken = self.drop.cell(cell).node;
        let start = self.out.len();
        self.value(taken, cell);
        if matches!(plan.node(taken), Node::Array(_)) || is_never_ambiguous(plan, branches) {
            return;
        }
        // Masking must not change whether there is a wrapper, or a patch written for the masked text would not apply.
        let mut revealed = Vec::new();
        if self.sensitive == Sensitive::Mask {
            write_value(self.drop, taken, cell, Sensitive::Reveal, &mut revealed);
        }
        let plain = if revealed.is_empty() { &self.out[start..] } else { &revealed };
        let reads_back = Json::parse(plain, &Limits::CEILING).is_ok_and(|json| {
            let choice = Encoder::new(plan, Dialect::Form, Limits::CEILING.max_depth).choose(union, branches, &json);
            choice.is_ok_and(|branch| branches[branch.index] == taken && std::ptr::eq(branch.value, &json))
        });
        if !reads_back {
            self.out.splice(start..start, format!("{{\"{}\":", plan.node(taken).branch_name()).into_bytes());
            self.out.push(b'}');
        }
    }
}

//! Avro values as rules see them.

use std::io::Write;

use crate::avro::logical::Temporal;
use crate::avro::plan::{Meaning, Node};
use crate::avro::tape::{CellId, Decoded};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    /// UTF-8.
    String(&'a [u8]),
    Bytes(&'a [u8]),
    /// Nanoseconds since 1970.
    Timestamp(i128),
    /// Nanoseconds.
    Duration(i128),
    List(CellId),
    Map(CellId),
    Record(CellId),
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn read(drop: &Decoded<'a>, id: CellId) -> Self {
        let cell = drop.cell(id);
        match drop.plan.node(cell.node) {
            Node::Null | Node::Union(_) => Self::Null,
            Node::Boolean => Self::Bool(cell.word != 0),
            Node::Int | Node::Long => Self::Int(cell.word as i64),
            Node::Float => Self::Double(as_written(f64::from_bits(cell.word) as f32)),
            Node::Double => Self::Double(f64::from_bits(cell.word)),
            Node::String | Node::Uuid | Node::Json => Self::String(cell.bytes(drop.datum)),
            Node::Enum(symbols) => Self::String(symbols.labels[cell.word as usize].as_bytes()),
            Node::Temporal(time @ Temporal::Time(_)) => Self::Duration(time.nanos(cell.word as i64)),
            Node::Temporal(instant) => Self::Timestamp(instant.nanos(cell.word as i64)),
            Node::Binary(binary) => match &binary.meaning {
                Meaning::Decimal(decimal) => Self::Double(decimal.to_f64(cell.bytes(drop.datum))),
                _ => Self::Bytes(cell.bytes(drop.datum)),
            },
            Node::Array(_) => Self::List(id),
            Node::Map(_) => Self::Map(id),
            Node::Record(_) => Self::Record(id),
        }
    }

    #[inline(always)]
    pub fn staged_at(millis: i64) -> Self {
        Self::Timestamp(i128::from(millis) * 1_000_000)
    }
}

/// Whether two cells are equal. `None` for collections and records, and for numbers that may have been rounded.
#[inline]
pub(crate) fn exactly_equal(drop: Decoded<'_>, left: CellId, right: CellId) -> Option<bool> {
    match (Value::read(&drop, left), Value::read(&drop, right)) {
        (Value::List(_) | Value::Map(_) | Value::Record(_) | Value::Double(_), _) => None,
        (left, right) => Some(left == right),
    }
}

/// The double that a float's shortest text stands for. A float 0.1 that was simply widened would fail `<= 0.1`.
pub(crate) fn as_written(float: f32) -> f64 {
    let reparse = || {
        let mut buffer = std::io::Cursor::new([0; 24]);
        write!(buffer, "{float:e}").ok()?;
        let text = &buffer.get_ref()[..buffer.position() as usize];
        str::from_utf8(text).ok()?.parse().ok()
    };
    reparse().unwrap_or(float.into())
}

//! Deserializing a decoded datum into a generated type. Each union takes the branch that the datum names.

use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use crate::avro::plan::{Node, NodeId, ROOT};
use crate::avro::tape::{CellId, Decoded};

/// Deserializes the root's field at position `stamp`, and separately the rest of the root.
pub(super) fn split<S: DeserializeOwned, B: DeserializeOwned>(
    drop: Decoded<'_>,
    stamp: Option<usize>,
) -> Result<(S, B), Error> {
    let root = Value { drop, declared: ROOT, cell: 0, left_out: stamp };
    let stamp = match stamp.map(|position| drop.field(0, position)) {
        Some(cell) => S::deserialize(root.at(drop.cell(cell).node, cell)),
        None => S::deserialize(().into_deserializer()),
    };
    Ok((stamp?, B::deserialize(root)?))
}

/// A deserializer for one cell.
#[derive(Clone, Copy)]
struct Value<'a> {
    drop: Decoded<'a>,
    declared: NodeId,
    cell: CellId,
    /// The position of a field to skip, which is the stamp's in the root.
    left_out: Option<usize>,
}

impl<'a> Value<'a> {
    fn at(self, declared: NodeId, cell: CellId) -> Self {
        Self { declared, cell, left_out: None, ..self }
    }

    fn branch(self) -> Self {
        Self { declared: self.drop.cell(self.cell).node, ..self }
    }

    /// The value under its branch's name, if its union is of the kind that generated types wrap.
    fn wrapped(self) -> Option<MapDeserializer<'a, std::iter::Once<(&'a str, Self)>, Error>> {
        let taken = self.drop.node(self.cell);
        let is_wrapped = !matches!(taken, Node::Null) && self.drop.plan.is_wrapped(self.declared);
        is_wrapped.then(|| MapDeserializer::new(std::iter::once((taken.branch_name(), self.branch()))))
    }
}

impl<'a> IntoDeserializer<'a> for Value<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Value<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Self { drop, cell, .. } = self;
        let word = drop.cell(cell).word;
        match drop.plan.node(self.declared) {
            Node::Null => visitor.visit_unit(),
            Node::Boolean => visitor.visit_bool(word != 0),
            Node::Int | Node::Long => visitor.visit_i64(word as i64),
            Node::Float | Node::Double => visitor.visit_f64(f64::from_bits(word)),
            Node::String | Node::Uuid => visitor.visit_borrowed_str(drop.text(cell)),
            Node::Json => {
                let mut parser = serde_json::Deserializer::from_slice(drop.bytes(cell));
                parser.deserialize_any(visitor).map_err(Error::custom)
            }
            Node::Enum(symbols) => visitor.visit_borrowed_str(&symbols.labels[word as usize]),
            Node::Temporal(_) | Node::Binary(_) => visitor.visit_string(drop.spelling(cell).unwrap_or_default().into()),
            Node::Array(item) => visitor.visit_seq(SeqDeserializer::new(drop.items(cell).map(|at| self.at(*item, at)))),
            Node::Map(value) => {
                let entries = drop.items(cell).map(|key| (drop.text(key), self.at(*value, key + 1)));
                visitor.visit_map(MapDeserializer::new(entries))
            }
            Node::Record(record) => {
                // A tag goes first, or the fields before it would pass through JSON, which has no NaN.
                let tag = record.tag;
                let others =
                    (0..record.fields.len()).filter(|position| ![tag, self.left_out].contains(&Some(*position)));
                let entries = tag.into_iter().chain(others).map(|position| {
                    let field = &record.fields[position];
                    (field.name.as_str(), self.at(field.node, drop.field(cell, position)))
                });
                visitor.visit_map(MapDeserializer::new(entries))
            }
            Node::Union(_) => match self.wrapped() {
                Some(wrapped) => visitor.visit_map(wrapped),
                None => self.branch().deserialize_any(visitor),
            },
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if matches!(self.drop.node(self.cell), Node::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self.wrapped() {
            Some(wrapped) => visitor.visit_enum(MapAccessDeserializer::new(wrapped)),
            None => visitor.visit_enum(self.drop.spelling(self.cell).unwrap_or_default().into_deserializer()),
        }
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

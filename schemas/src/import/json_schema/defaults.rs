//! Writing defaults as Avro has them, and the finished record.

use serde_json::Value;

use super::converter::{Converter, PendingDefault, Place};
use crate::avro::imports::inline_with;
use crate::avro::plan::{Meaning, Node, Plan};
use crate::avro::tape::{CellId, Decoded};
use crate::json::with_decoded_value;
use crate::{Json, Schema, SchemaError};

/// The record `root`, with all its types and defaults.
pub(super) fn finish(converter: &mut Converter<'_>, root: &str) -> Result<Value, SchemaError> {
    let mut pending = std::mem::take(&mut converter.defaults);
    // A record's default may leave out fields that have defaults of their own, so each round can settle more.
    loop {
        let record = inline_with(&root.into(), &|name| converter.definitions.get(name))?;
        let schema = Schema::from_json(&record, &[])?;
        let count = pending.len();
        pending.retain(|default| {
            let Some(avro) = in_avro(&schema.plan, default) else { return true };
            let fields = converter.definitions[&default.record]["fields"].as_array_mut().into_iter().flatten();
            for field in fields.filter(|field| field["name"] == default.field) {
                field["default"] = avro.clone();
            }
            false
        });
        if pending.len() == count {
            for PendingDefault { record, field, .. } in
                pending.iter().filter(|default| schema.plan.records().any(|(_, own)| own.name == default.record))
            {
                converter.note(
                    &Place::field(record, field),
                    "the default",
                    "which does not fit its type, so the field is required",
                );
            }
            return Ok(record);
        }
    }
}

fn in_avro(plan: &Plan, default: &PendingDefault) -> Option<Value> {
    let (_, record) = plan.records().find(|(_, record)| record.name == default.record)?;
    let field = &record.fields[record.position(&default.field)?];
    with_decoded_value(plan, field.node, &Json::from(&default.value), |value| write(value, 0))
}

fn write(value: Decoded<'_>, cell: CellId) -> Value {
    let word = value.cell(cell).word;
    match value.node(cell) {
        Node::Null | Node::Union(_) => Value::Null,
        Node::Boolean => (word != 0).into(),
        Node::Int | Node::Long | Node::Temporal(_) => (word as i64).into(),
        Node::Float | Node::Double => f64::from_bits(word).into(),
        Node::String | Node::Uuid | Node::Json => value.text(cell).into(),
        Node::Enum(symbols) => symbols.symbols[word as usize].as_str().into(),
        Node::Binary(binary) => {
            let bytes = value.bytes(cell);
            // A zero byte in front keeps a decimal's value, and keeps lint from taking its bytes for digits.
            let is_padded =
                matches!(binary.meaning, Meaning::Decimal(_)) && bytes.first().is_some_and(u8::is_ascii_graphic);
            let padding = if is_padded { "\0" } else { "" };
            String::from_iter(padding.chars().chain(bytes.iter().copied().map(char::from))).into()
        }
        Node::Array(_) => value.items(cell).map(|item| write(value, item)).collect(),
        Node::Map(_) => value.items(cell).map(|key| (value.text(key), write(value, key + 1))).collect(),
        Node::Record(record) => {
            let fields = record.fields.iter().enumerate();
            fields.map(|(position, field)| (&field.name, write(value, value.field(cell, position)))).collect()
        }
    }
}

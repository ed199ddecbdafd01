//! Numbered `step_drop`s, written and read without an Avro library.

use serde_json::{Value, json};

use crate::Record;

/// The confidence of a drop that passes, and of one that breaks a rule.
pub const GOOD: f64 = 0.5;
pub const BAD: f64 = 2.0;

fn long(value: usize) -> Vec<u8> {
    let groups = std::iter::successors(Some(2 * value), |rest| (*rest >= 0x80).then_some(rest >> 7));
    groups.map(|rest| if rest >= 0x80 { rest as u8 | 0x80 } else { rest as u8 }).collect()
}

fn text(text: &str) -> Vec<u8> {
    [&long(text.len()), text.as_bytes()].concat()
}

pub fn drop_id(number: usize) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

fn stamp(number: usize, agent: &str) -> Vec<u8> {
    let attempt = long(1);
    let no_document = long(0);
    let produced_at = long(1_790_000_000_000);
    let no_baggage = long(0);
    [text(&drop_id(number)), text("run"), text(agent), attempt, no_document, produced_at, no_baggage].concat()
}

/// A drop of a contract that has one string after its stamp.
pub fn with_text(schema_id: u32, number: usize, body: &str) -> Record {
    Record::framed(schema_id, &[stamp(number, "stock"), text(body)].concat())
}

/// A `classify` under this schema id.
pub fn numbered(schema_id: u32, number: usize, agent: &str, confidence: f64) -> Record {
    with_optional_fields(0, schema_id, number, agent, confidence)
}

/// The same in a later version, which has this many optional fields after the stamp. They are all null.
pub fn with_optional_fields(fields: usize, schema_id: u32, number: usize, agent: &str, confidence: f64) -> Record {
    let branch = long(1);
    let kind = long(0);
    let no_scores = long(0);
    let label = text(&"término 契約 ".repeat(1 + number % 13));
    let body = [text(&format!("doc-{number}")), branch, kind, label, confidence.to_le_bytes().into(), no_scores];
    Record::framed(schema_id, &[stamp(number, agent), long(0).repeat(fields), body.concat()].concat())
}

/// The number and the confidence of a `classify` that has no scores.
pub fn read(record: &Record) -> (usize, f64) {
    let value = record.value.as_deref().unwrap();
    let confidence = f64::from_le_bytes(value[value.len() - 9..][..8].try_into().unwrap());
    (str::from_utf8(&value[30..42]).unwrap().parse().unwrap(), confidence)
}

/// A version of `step_drop`, given the text of the first. Each adds an optional field after the stamp.
pub fn later_version(first: &[u8], version: usize) -> Value {
    let mut schema: Value = serde_json::from_slice(first).unwrap();
    for added_in in 2..=version {
        let field = json!({"name": format!("since_v{added_in}"), "type": ["null", "string"], "default": null});
        schema["fields"].as_array_mut().unwrap().insert(1, field);
    }
    schema
}

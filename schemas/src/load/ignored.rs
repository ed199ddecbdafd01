//! Avro's own attributes that have no effect where they stand, or as they are spelt.

use serde_json::Value;

use super::outline::text;
use crate::avro::plan::{Meaning, Node, ROOT};
use crate::suggest::nearest;
use crate::{Json, Schema, SchemaError};

/// Each logical type, with the types that it applies to.
const LOGICAL_TYPES: [(&str, &str); 13] = [
    ("decimal", "`bytes` or a large enough `fixed`, with a `precision` no less than its `scale`"),
    ("big-decimal", "`bytes`"),
    ("uuid", "`string`, or a `fixed` of 16"),
    ("date", "`int`"),
    ("time-millis", "`int`"),
    ("time-micros", "`long`"),
    ("timestamp-millis", "`long`"),
    ("timestamp-micros", "`long`"),
    ("timestamp-nanos", "`long`"),
    ("local-timestamp-millis", "`long`"),
    ("local-timestamp-micros", "`long`"),
    ("local-timestamp-nanos", "`long`"),
    ("duration", "a `fixed` of 12"),
];

pub(super) struct Ignored {
    pub key: String,
    /// The cause, and the way to make it take effect.
    pub message: String,
}

pub(super) fn on_type(schema: &Json<'_>) -> Vec<Ignored> {
    let mut found = Vec::new();
    if schema.get("default").is_some() && text(schema, "type") != Some("enum") {
        let message = "this `default` is on a type, so neither readers nor generated code see it; move it to the field, beside its `name`";
        found.push(Ignored { key: "default".into(), message: message.into() });
    }
    if let Some(message) = ineffective_logical_type(schema) {
        found.push(Ignored { key: "logicalType".into(), message });
    }
    found
}

pub(super) fn on_field(field: &Json<'_>) -> Vec<Ignored> {
    let mut found = Vec::new();
    let Json::Object(entries) = field else { return found };
    if let Some(logical) = text(field, "logicalType") {
        let base = text(field, "type").unwrap_or("…");
        let corrected = format!(r#""type": {{"type": "{base}", "logicalType": "{logical}"}}"#);
        let message = format!(
            "`logicalType` does nothing on a field; remove it if records of this shape exist, or else put it in the type: {corrected}"
        );
        found.push(Ignored { key: "logicalType".into(), message });
    }
    for (key, _) in entries {
        if key != "default" && nearest(key, ["default"]).is_some() {
            let message = format!("`{key}` is no default to readers or generated code; write `default`");
            found.push(Ignored { key: key.to_string(), message });
        }
    }
    found
}

/// The message for a logical type that Avro would ignore, because it is misspelt or does not suit its base type.
fn ineffective_logical_type(schema: &Json<'_>) -> Option<String> {
    let written = text(schema, "logicalType")?;
    let meant = nearest(written, LOGICAL_TYPES.map(|(name, _)| name))?;
    if written != meant {
        // Other tools have logical types of their own, such as `timestamp-seconds`.
        let is_typo = strsim::osa_distance(&written.to_lowercase(), meant) <= 2;
        return is_typo.then(|| format!("the logical type `{written}` would be ignored; did you mean `{meant}`?"));
    }
    if takes_effect(schema) {
        return None;
    }
    let (_, base_types) = LOGICAL_TYPES.iter().find(|(name, _)| *name == meant)?;
    Some(format!("the logical type `{meant}` would be ignored here; put it on {base_types}"))
}

/// Whether the type may still have its logical type when it is parsed by itself.
fn takes_effect(schema: &Json<'_>) -> bool {
    let mut base = schema;
    while let Some(inner @ Json::Object(_)) = base.get("type") {
        base = inner;
    }
    let mut alone = serde_json::Map::new();
    for key in ["type", "name", "size", "logicalType", "precision", "scale"] {
        let owner = if matches!(key, "type" | "name" | "size") { base } else { schema };
        let value = match owner.get(key) {
            Some(Json::String(text)) => Value::from(&**text),
            Some(Json::Int(number)) => Value::from(*number),
            _ => continue,
        };
        alone.insert(key.into(), value);
    }
    match Schema::from_json(&alone.into(), &[]).as_ref().map(|parsed| parsed.plan.node(ROOT)) {
        Ok(Node::Binary(binary)) => !matches!(binary.meaning, Meaning::Raw),
        Ok(node) => matches!(node, Node::Uuid | Node::Temporal(_)),
        // It only names its base type, which may be a `fixed` that suits it.
        Err(error) => matches!(error, SchemaError::Undefined(_)),
    }
}

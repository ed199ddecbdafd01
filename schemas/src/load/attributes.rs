//! The check that Dropgate's own attributes are spelt and placed correctly.
//!
//! Avro ignores attributes that it does not know, so a misspelt or misplaced one would silently switch a check off.

use std::collections::HashSet;

use serde_json::Value;

use super::LoadError;
use super::ignored::Ignored;
use super::outline::{Outline, fields, text};
use crate::Json;
use crate::constraints::{KEYWORDS, UNSUPPORTED_KEYWORDS, is_keyword};
use crate::suggest::nearest;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    ContractTop,
    FileTop,
    Record,
    Field,
    /// A field, or a type without a name.
    Value,
}

impl Place {
    fn description(self) -> &'static str {
        match self {
            Self::ContractTop => "at the top of a contract's file",
            Self::FileTop => "at the top of the file",
            Self::Record => "on a record, beside its `fields`",
            Self::Field => "on a field, beside its `name`",
            Self::Value => "on a field, or on a type that has no name",
        }
    }
}

#[derive(Clone, Copy)]
struct Attribute {
    name: &'static str,
    place: Place,
    /// The valid values, in words.
    expected: &'static str,
    is_valid: fn(&Value) -> bool,
}

const FLAG: &str = "true or false";

const ATTRIBUTES: [Attribute; 7] = [
    Attribute { name: "imports", place: Place::FileTop, expected: "a list of paths", is_valid: Value::is_array },
    Attribute { name: "reply", place: Place::ContractTop, expected: "a contract's name", is_valid: Value::is_string },
    Attribute { name: "stamped", place: Place::ContractTop, expected: FLAG, is_valid: Value::is_boolean },
    Attribute { name: "retired", place: Place::ContractTop, expected: FLAG, is_valid: Value::is_boolean },
    Attribute {
        name: "rules",
        place: Place::Record,
        expected: "a list of {name, check, message}",
        is_valid: is_list_of_objects,
    },
    Attribute {
        name: "shared_with_body",
        place: Place::Record,
        expected: "a list of names",
        is_valid: Value::is_array,
    },
    Attribute { name: "sensitive", place: Place::Field, expected: FLAG, is_valid: Value::is_boolean },
];

/// Avro's most common attributes, which need no search for a misspelling.
const AVRO: [&str; 7] = ["type", "name", "namespace", "fields", "doc", "default", "logicalType"];

/// Other tools' attributes that happen to be spelt much like ours.
const FOREIGN: [&str; 5] = ["required", "roles", "exports", "length", "items"];

fn is_list_of_objects(value: &Value) -> bool {
    value.as_array().is_some_and(|items| items.iter().all(Value::is_object))
}

pub(super) fn check(outline: &Outline<'_>, is_contract: bool, errors: &mut Vec<LoadError>) {
    for schema in outline.types() {
        let top: &[Place] = match (std::ptr::eq(schema, outline.root()), is_contract) {
            (true, true) => &[Place::FileTop, Place::ContractTop],
            (true, false) => &[Place::FileTop],
            (false, _) => &[],
        };
        let of_fields = fields(schema).iter().map(|field| (field, on_field(field)));
        for (object, found) in [(schema, on_type_at(schema, top))].into_iter().chain(of_fields) {
            errors.extend(found.into_iter().map(|Ignored { key, message }| outline.error(object, &key, message)));
        }
    }
}

/// The faulty attributes of a type that is not at the top of its file.
pub(super) fn on_type(schema: &Json<'_>) -> Vec<Ignored> {
    on_type_at(schema, &[])
}

fn on_type_at(schema: &Json<'_>, top: &[Place]) -> Vec<Ignored> {
    let mut places = top.to_vec();
    if matches!(schema.get("fields"), Some(Json::Array(_))) {
        places.push(Place::Record);
    }
    if schema.get("name").is_none() {
        places.push(Place::Value);
    }
    let mut found = on_object(schema, &places);
    if text(schema, "type") != Some("string") || text(schema, "logicalType") == Some("uuid") {
        found.extend(misplaced_json(schema));
    }
    if text(schema, "type") == Some("enum") {
        found.extend(faulty_labels(schema).map(|message| Ignored { key: "labels".into(), message }));
    }
    found
}

pub(super) fn on_field(field: &Json<'_>) -> Vec<Ignored> {
    let mut found = on_object(field, &[Place::Field, Place::Value]);
    found.extend(misplaced_json(field));
    found
}

fn on_object(object: &Json<'_>, places: &[Place]) -> Vec<Ignored> {
    let Json::Object(entries) = object else { return Vec::new() };
    let ignored = entries
        .iter()
        .filter_map(|(key, value)| Some(Ignored { message: fault_of(key, value, places)?, key: key.to_string() }));
    ignored.collect()
}

fn fault_of(key: &str, value: &Json<'_>, places: &[Place]) -> Option<String> {
    if UNSUPPORTED_KEYWORDS.contains(&key) {
        return Some(format!("`{key}` would be ignored, since contracts have no such constraint; write a rule"));
    }
    let Attribute { name, place, expected, is_valid } = attribute_meant_by(key)?;
    let value = serde_json::to_value(value).unwrap_or_default();
    if key != name {
        let is_misspelt = is_valid(&value) || value.get("check").is_some();
        is_misspelt.then(|| format!("the attribute `{key}` would be ignored; did you mean `{name}`?"))
    } else if !places.contains(&place) {
        Some(format!("`{name}` would be ignored here; it belongs {}", place.description()))
    } else {
        (!is_valid(&value)).then(|| format!("`{name}` must be {expected}"))
    }
}

fn misplaced_json(object: &Json<'_>) -> Option<Ignored> {
    let message =
        r#"`json` would be ignored here; it belongs on a plain string type: {"type": "string", "json": true}"#;
    (object.get("json") == Some(&Json::Bool(true))).then(|| Ignored { key: "json".into(), message: message.into() })
}

/// Each label must stand for one symbol, and be no other symbol or label.
fn faulty_labels(schema: &Json<'_>) -> Option<String> {
    let Json::Object(labels) = schema.get("labels")? else {
        return Some(r#"`labels` must give symbols their texts, as in {"_10_K": "10-K"}"#.into());
    };
    let Json::Array(symbols) = schema.get("symbols")? else { return None };
    let mut taken = HashSet::new();
    labels.iter().find_map(|(symbol, label)| match label {
        _ if !symbols.contains(&Json::String(symbol.clone())) => {
            Some(format!("`labels` has `{symbol}`, which is none of the enum's symbols"))
        }
        Json::String(text) if text != symbol && symbols.contains(label) || !taken.insert(text) => {
            Some(format!("the label `{text}` would stand for two symbols; change it"))
        }
        Json::String(_) => None,
        _ => Some(format!("the label of `{symbol}` must be a string")),
    })
}

/// Whether `key` names a constraint, or is a misspelling of one.
pub(super) fn is_like_constraint(key: &str) -> bool {
    is_keyword(key) || attribute_meant_by(key).is_some_and(|attribute| attribute.place == Place::Value)
}

/// The attribute that `key` names, or is a misspelling of.
fn attribute_meant_by(key: &str) -> Option<Attribute> {
    if AVRO.contains(&key) || FOREIGN.contains(&key) {
        return None;
    }
    let constraints = KEYWORDS.iter().map(|(name, keyword)| {
        let (expected, is_valid) = keyword.values();
        Attribute { name, place: Place::Value, expected, is_valid }
    });
    let mut all = ATTRIBUTES.into_iter().chain(constraints);
    let name = nearest(key, all.clone().map(|attribute| attribute.name))?;
    all.find(|attribute| attribute.name == name)
}

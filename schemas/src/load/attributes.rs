//! The check that Dropgate's own attributes are spelt and placed correctly.
//!
//! Avro ignores attributes that it does not know, so a misspelt or misplaced one would silently switch a check off.

use serde_json::Value;

use super::LoadError;
use super::source::Source;
use crate::avro::imports::children;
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

/// Other tools' attributes that happen to be spelt much like ours.
const FOREIGN: [&str; 5] = ["required", "roles", "exports", "length", "items"];

fn is_list_of_objects(value: &Value) -> bool {
    value.as_array().is_some_and(|items| items.iter().all(Value::is_object))
}

pub(super) fn check(source: &Source, is_contract: bool, errors: &mut Vec<LoadError>) {
    let mut places = vec![Place::FileTop];
    if is_contract {
        places.push(Place::ContractTop);
    }
    visit(&mut source.json.clone(), places, &mut |key, message| errors.push(source.error(key, message)));
}

fn visit(schema: &mut Value, mut places: Vec<Place>, report: &mut impl FnMut(&str, String)) {
    if schema["fields"].is_array() {
        places.push(Place::Record);
    }
    if schema.get("name").is_none() {
        places.push(Place::Value);
    }
    check_object(schema, &places, report);
    for field in schema["fields"].as_array().into_iter().flatten() {
        check_object(field, &[Place::Field, Place::Value], report);
    }
    for child in children(schema) {
        visit(child, Vec::new(), report);
    }
}

fn check_object(object: &Value, places: &[Place], report: &mut impl FnMut(&str, String)) {
    for (key, value) in object.as_object().into_iter().flatten() {
        if UNSUPPORTED_KEYWORDS.contains(&key.as_str()) {
            report(key, format!("`{key}` would be ignored, since contracts have no such constraint; write a rule"));
            continue;
        }
        let Some(Attribute { name, place, expected, is_valid }) = attribute_meant_by(key) else { continue };
        if key != name {
            if is_valid(value) || value.get("check").is_some() {
                report(key, format!("the attribute `{key}` would be ignored; did you mean `{name}`?"));
            }
        } else if !places.contains(&place) {
            report(key, format!("`{name}` would be ignored here; it belongs {}", place.description()));
        } else if !is_valid(value) {
            report(key, format!("`{name}` must be {expected}"));
        }
    }
}

/// Whether `key` names a constraint, or is a misspelling of one.
pub(super) fn is_like_constraint(key: &str) -> bool {
    is_keyword(key) || attribute_meant_by(key).is_some_and(|attribute| attribute.place == Place::Value)
}

/// The attribute that `key` names, or is a misspelling of.
fn attribute_meant_by(key: &str) -> Option<Attribute> {
    if FOREIGN.contains(&key) {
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

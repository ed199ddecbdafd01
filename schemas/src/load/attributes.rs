//! Avro ignores attributes that it does not know, so a misspelt or misplaced one would switch a check off unseen.

use serde_json::Value;

use super::LoadError;
use super::source::Source;
use crate::avro::imports::children;
use crate::suggest::nearest;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    ContractTop,
    FileTop,
    Record,
    Field,
}

struct Attribute {
    name: &'static str,
    place: Place,
    belongs: &'static str,
    takes: &'static str,
    fits: fn(&Value) -> bool,
}

const fn on_top(name: &'static str, takes: &'static str, fits: fn(&Value) -> bool) -> Attribute {
    Attribute { name, place: Place::ContractTop, belongs: "at the top of a contract's file", takes, fits }
}

const fn on_record(name: &'static str, takes: &'static str, fits: fn(&Value) -> bool) -> Attribute {
    Attribute { name, place: Place::Record, belongs: "on a record, beside its `fields`", takes, fits }
}

const FLAG: &str = "true or false";

const ATTRIBUTES: [Attribute; 7] = [
    Attribute {
        place: Place::FileTop,
        belongs: "at the top of the file",
        ..on_top("imports", "a list of paths", Value::is_array)
    },
    on_top("reply", "a contract's name", Value::is_string),
    on_top("stamped", FLAG, Value::is_boolean),
    on_top("retired", FLAG, Value::is_boolean),
    on_record("rules", "a list of {name, check, message}", |rules| {
        rules.as_array().is_some_and(|rules| rules.iter().all(Value::is_object))
    }),
    on_record("shared_with_body", "a list of names", Value::is_array),
    Attribute {
        name: "sensitive",
        place: Place::Field,
        belongs: "on a field, beside its `name`",
        takes: FLAG,
        fits: Value::is_boolean,
    },
];

/// Other tools' attributes that happen to be spelt much like ours.
const FOREIGN: [&str; 3] = ["required", "roles", "exports"];

pub(super) fn check(source: &Source, is_contract: bool, errors: &mut Vec<LoadError>) {
    let top = [Place::FileTop].into_iter().chain(is_contract.then_some(Place::ContractTop));
    visit(&mut source.json.clone(), top.collect(), &mut |key, message| errors.push(source.error(key, message)));
}

fn visit(schema: &mut Value, mut places: Vec<Place>, report: &mut impl FnMut(&str, String)) {
    places.extend(schema["fields"].is_array().then_some(Place::Record));
    check_object(schema, &places, report);
    for field in schema["fields"].as_array().into_iter().flatten() {
        check_object(field, &[Place::Field], report);
    }
    children(schema).into_iter().for_each(|child| visit(child, Vec::new(), report));
}

fn check_object(object: &Value, places: &[Place], report: &mut impl FnMut(&str, String)) {
    for (key, value) in object.as_object().into_iter().flatten().filter(|(key, _)| !FOREIGN.contains(&key.as_str())) {
        let meant = nearest(key, ATTRIBUTES.iter().map(|attribute| attribute.name));
        let Some(Attribute { name, place, belongs, takes, fits }) =
            ATTRIBUTES.iter().find(|attribute| Some(attribute.name) == meant)
        else {
            continue;
        };
        if key != name {
            if fits(value) || value.get("check").is_some() {
                report(key, format!("the attribute `{key}` would be ignored; did you mean `{name}`?"));
            }
        } else if !places.contains(place) {
            report(key, format!("`{name}` would be ignored here; it belongs {belongs}"));
        } else if !fits(value) {
            report(key, format!("`{name}` must be {takes}"));
        }
    }
}

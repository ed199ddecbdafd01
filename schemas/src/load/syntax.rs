//! Finding the lines behind a schema that does not parse. The parser names one fault, and no place.

use std::rc::Rc;

use serde_json::{Value, json};

use super::LoadError;
use super::outline::{Outline, fields, text};
use super::source::Source;
use crate::avro::imports::{PRIMITIVES, children};
use crate::avro::plan::short_name;
use crate::{Json, Schema, SchemaError};

/// The errors that lie behind `error`, each at its line. The first of `sources` is the schema's own.
pub(crate) fn explain(sources: &[Rc<Source>], error: &SchemaError) -> Vec<LoadError> {
    let mut errors = Vec::new();
    for outline in sources.iter().map(|source| Outline::of(source)) {
        match error {
            SchemaError::Undefined(name) => {
                let mentions =
                    outline.mentions().into_iter().filter(|mention| [name, short_name(name)].contains(mention));
                errors.extend(mentions.map(|mention| outline.error_at_text(mention, error.to_string())));
            }
            SchemaError::Redefined(name) => {
                let has_name = |schema: &&Json<'_>| text(schema, "name").map(short_name) == Some(short_name(name));
                let definitions = outline.types().into_iter().filter(has_name);
                errors.extend(definitions.map(|schema| outline.error(schema, "name", error.to_string())));
            }
            SchemaError::Avro(_) => parse_each_part(&outline, &mut errors),
            SchemaError::Json(_) | SchemaError::TooDeep(_) => {}
        }
    }
    if errors.is_empty() {
        errors.push(sources[0].error("name", error.to_string()));
    }
    errors
}

/// Parses each type and each field by itself.
fn parse_each_part(outline: &Outline<'_>, errors: &mut Vec<LoadError>) {
    for schema in outline.types() {
        let mut alone = without_contents(schema);
        if alone["fields"].is_array() {
            alone["fields"] = json!([]);
        }
        errors.extend(fault_of(&alone).map(|message| outline.error(schema, "type", message)));
        for (position, field) in fields(schema).iter().enumerate() {
            let name = text(field, "name");
            let is_repeated =
                name.is_some() && fields(schema)[..position].iter().any(|other| text(other, "name") == name);
            let alone = json!({"type": "record", "name": "_", "fields": [without_contents(field)]});
            let message = match name {
                Some(name) if is_repeated => Some(format!("the record has two fields named `{name}`; rename one")),
                _ => fault_of(&alone),
            };
            errors.extend(message.map(|message| outline.error(field, "name", message)));
        }
    }
}

/// A type or a field, with a valid type of the same kind and name for each type directly inside it.
fn without_contents(json: &Json<'_>) -> Value {
    let mut value = serde_json::to_value(json).unwrap_or_default();
    for child in children(&mut value) {
        replace_by_stand_in(child);
    }
    value
}

fn replace_by_stand_in(schema: &mut Value) {
    let name = schema.as_str().or(schema["name"].as_str()).or(schema["type"].as_str());
    *schema = match name {
        Some("array") if schema.is_object() => json!({"type": "array", "items": "null"}),
        Some("map") if schema.is_object() => json!({"type": "map", "values": "null"}),
        Some(name) if PRIMITIVES.contains(&name) => name.into(),
        // Avro's own words and `bool` stay, since the parser says what is wrong with them.
        Some("record" | "enum" | "fixed" | "bool") if schema.is_string() => return,
        Some(name) => json!({"type": "fixed", "name": format!("_{}", hex::encode(name)), "size": 0}),
        None if schema.is_object() => "null".into(),
        None => return children(schema).into_iter().for_each(replace_by_stand_in),
    };
}

fn fault_of(schema: &Value) -> Option<String> {
    Schema::from_json(schema, &[]).err().map(|error| error.to_string())
}

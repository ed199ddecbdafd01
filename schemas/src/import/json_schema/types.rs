//! The branches that a schema allows, by its `type`, `enum` and alternatives.

use super::branch::Branch;
use super::converter::{Converter, Place};
use super::documents::Described;
use super::{collections, records, scalars};

const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];

/// Keywords that imply a type where the schema states none.
const IMPLIED_TYPES: [(&str, &str); 7] = [
    ("properties", "object"),
    ("additionalProperties", "object"),
    ("patternProperties", "object"),
    ("propertyNames", "object"),
    ("unevaluatedProperties", "object"),
    ("items", "array"),
    ("prefixItems", "array"),
];

/// The branches of a schema. They may still clash as a union.
pub(super) fn convert(converter: &mut Converter<'_>, schema: &Described, place: &Place) -> Vec<Branch> {
    if schema.0.iter().any(|part| *part.json() == false) {
        return Vec::new();
    }
    // An object's alternatives are conditions on it, and no union.
    if !schema.has("properties") {
        match converter.documents.alternatives(schema) {
            Ok(Some(alternatives)) => {
                return alternatives.iter().flat_map(|one| converter.branches(one, place)).collect();
            }
            Ok(None) => {}
            Err(error) => converter.errors.push(error),
        }
    }
    let types = stated_types(converter, schema);
    let mut found = Vec::new();
    if schema.all("nullable").any(|flag| *flag == true) {
        found.push(Branch::null());
    }
    if !schema.has("properties") {
        converter.note_uncarried(schema, place);
    }
    if let Some(values) = schema.listed_values() {
        found.extend(scalars::listed(converter, schema, place, values, types.as_deref()));
        return found;
    }
    let Some(types) = types else {
        scalars::note_untyped_limits(converter, schema, place);
        return vec![Branch::any()];
    };
    for name in types {
        found.push(match name {
            "object" if records::is_record(schema) => records::record(converter, schema, place),
            "object" => collections::map(converter, schema, place),
            "array" => collections::array(converter, schema, place),
            _ => scalars::scalar(converter, schema, place, name),
        });
    }
    found
}

/// The types that every part allows. `None` if the schema takes any.
fn stated_types(converter: &mut Converter<'_>, schema: &Described) -> Option<Vec<&'static str>> {
    let mut allowed: Option<Vec<&str>> = None;
    for part in schema.with("type") {
        let stated = part.json()["type"].as_array().map_or(std::slice::from_ref(&part.json()["type"]), Vec::as_slice);
        if let Some(unknown) = stated.iter().find(|name| !TYPES.iter().any(|known| *name == known)) {
            converter.errors.push(
                part.error("type", format!("{unknown} is no type of JSON Schema; use one of: {}", TYPES.join(", "))),
            );
        }
        let is_allowed = |name: &&str| stated.iter().any(|own| own == name || *name == "integer" && own == "number");
        allowed.get_or_insert(TYPES.into()).retain(is_allowed);
    }
    if let Some(types) = allowed.as_mut().filter(|types| types.contains(&"number")) {
        types.retain(|name| *name != "integer");
    }
    allowed.or_else(|| IMPLIED_TYPES.iter().find(|(keyword, _)| schema.has(keyword)).map(|(_, name)| vec![*name]))
}

//! Objects with `properties`, as records.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::branch::{Branch, Condition, Kind, Type, VALUE, shortest};
use super::converter::{Converter, PendingDefault, Place};
use super::documents::{Described, Part};
use super::names::{unused, valid_names};
use super::unions::union;
use crate::avro::plan::STAMP;
use crate::constraints::is_keyword;
use crate::load::IMPORTED_RULE;

/// Whether an object has fields rather than free keys.
pub(super) fn is_record(schema: &Described) -> bool {
    let has_fields = schema.all("properties").any(|fields| fields.as_object().is_some_and(|fields| !fields.is_empty()));
    let has_free_keys =
        schema.has("patternProperties") || schema.all("additionalProperties").any(|others| *others != false);
    has_fields || !has_free_keys && (schema.has("properties") || schema.has("additionalProperties"))
}

/// Defines the contract's own record, and gives its name. Where the object holds itself, that is another record,
/// which has no stamp.
pub(super) fn root(converter: &mut Converter<'_>, schema: &Described, place: &Place, is_stamped: bool) -> String {
    let name = converter.take_name(&schema.definition().map_or(place.type_name.clone(), |(name, _)| name));
    if is_stamped && let Some(part) = schema.0.iter().find(|part| part.json()["properties"].get(STAMP).is_some()) {
        let message = "the field `stamp` has the name of the contract's stamp; rename it, or import it with --no-stamp";
        converter.errors.push(part.child(&["properties"]).error(STAMP, message.into()));
    }
    define(converter, schema, &name);
    name
}

pub(super) fn record(converter: &mut Converter<'_>, schema: &Described, place: &Place) -> Branch {
    let parts =
        schema.0.iter().filter(|part| ["properties", "required"].iter().any(|key| part.json().get(key).is_some()));
    let identity = Vec::from_iter(parts.map(Part::address)).join(" ");
    let name = converter.known.get(&identity).cloned().unwrap_or_else(|| {
        let preferred = schema.definition().map_or(place.type_name.clone(), |(name, _)| name);
        let is_root = converter.definitions.first().is_some_and(|(root, _)| *root == preferred);
        let name = converter.take_name(&if is_root { format!("Nested{preferred}") } else { preferred });
        converter.known.insert(identity, name.clone());
        define(converter, schema, &name);
        name
    });
    Branch::new(Kind::Record, name.into())
}

fn define(converter: &mut Converter<'_>, schema: &Described, name: &str) {
    let place = Place::root(name);
    let mut definition = Map::from_iter([("type".into(), "record".into()), ("name".into(), name.into())]);
    definition.extend(schema.definition().and_then(|(_, own)| Some(("doc".into(), own.get("description")?.clone()))));
    converter.definitions.insert(name.into(), definition.clone());
    converter.note_uncarried(schema, &place);
    note_open_keys(converter, schema, &place);
    let outer = std::mem::take(&mut converter.open);
    let required = Vec::from_iter(schema.all("required").filter_map(Value::as_array).flatten());
    let properties = properties(converter, schema, &place);
    let field_names = valid_names(&Vec::from_iter(properties.keys().cloned()));
    let mut fields = Vec::new();
    let mut rules = Vec::new();
    let mut rule_names = HashSet::new();
    for ((key, parts), field_name) in properties.into_iter().zip(field_names) {
        if key != field_name {
            converter.note(
                &place,
                &format!("the name `{key}` in the fields"),
                &format!("which Avro does not allow; it is `{field_name}`"),
            );
        }
        let property = converter.describe(parts);
        let is_required = required.iter().any(|own| **own == key);
        let Some((field, conditions)) = field(converter, &property, name, &field_name, is_required) else { continue };
        fields.push(field);
        for Condition { keyword, check, needs } in conditions {
            // A rule's name may have 100 bytes, and its end tells the most.
            let label = format!("{name}.{field_name}.{keyword}");
            let rule_name =
                unused(format!("{IMPORTED_RULE}{}", &label[label.len().saturating_sub(80)..]), ".", &mut rule_names);
            let check = check.replace(VALUE, &format!("this.{field_name}"));
            rules.push(json!({"name": rule_name, "check": check, "message": format!("`{field_name}` {needs}")}));
        }
    }
    converter.open = outer;
    definition.insert("fields".into(), fields.into());
    if !rules.is_empty() {
        definition.insert("rules".into(), rules.into());
    }
    converter.definitions.insert(name.into(), definition);
}

fn note_open_keys(converter: &mut Converter<'_>, schema: &Described, place: &Place) {
    for keyword in ["additionalProperties", "patternProperties", "unevaluatedProperties"] {
        if schema.all(keyword).any(|others| *others != false) {
            converter.note(place, &format!("`{keyword}`"), "since a record refuses keys that are not its fields");
        }
    }
    for keyword in ["minProperties", "maxProperties", "propertyNames"].into_iter().filter(|keyword| schema.has(keyword))
    {
        converter.note(place, &format!("`{keyword}`"), "which needs a rule");
    }
}

/// Each property with the schemas that it must fit. One that only some alternatives have is a field too.
fn properties(converter: &mut Converter<'_>, schema: &Described, place: &Place) -> IndexMap<String, Vec<Part>> {
    let mut own = properties_of(schema);
    let mut conditional = Vec::new();
    for part in &schema.0 {
        for keyword in
            ["anyOf", "oneOf"].into_iter().filter(|keyword| part.json().get(keyword).is_some() && !part.is_decided)
        {
            converter.note(place, &format!("`{keyword}`"), "which needs a rule");
            conditional.extend(part.list(keyword));
        }
        conditional.extend(
            ["then", "else"].into_iter().filter(|key| part.json().get(key).is_some()).map(|key| part.child(&[key])),
        );
    }
    for (key, mut parts) in properties_of(&converter.describe(conditional)) {
        // Alternatives that differ about a property leave it open.
        if parts.iter().any(|part| part.json() != parts[0].json()) {
            parts.clear();
        }
        own.entry(key).or_insert(parts);
    }
    for key in schema.all("required").filter_map(Value::as_array).flatten().filter_map(Value::as_str) {
        own.entry(key.into()).or_default();
    }
    own
}

fn properties_of(schema: &Described) -> IndexMap<String, Vec<Part>> {
    let mut properties = IndexMap::<_, Vec<_>>::new();
    for part in &schema.0 {
        for key in part.json()["properties"].as_object().into_iter().flat_map(Map::keys) {
            properties.entry(key.clone()).or_default().push(part.child(&["properties", key]));
        }
    }
    properties
}

/// A field, and the conditions on it. `None` for a property that no value fits.
fn field(
    converter: &mut Converter<'_>,
    schema: &Described,
    record: &str,
    name: &str,
    is_required: bool,
) -> Option<(Value, Vec<Condition>)> {
    let place = Place::field(record, name);
    let mut branches = converter.branches(schema, &place);
    if branches.is_empty() {
        return None;
    }
    // Avro has no absent field, so null stands for one.
    let default = (!is_required).then(|| schema.get("default").unwrap_or(&Value::Null));
    if default == Some(&Value::Null) {
        branches.push(Branch::null());
    }
    let Type { mut avro, conditions, is_secret } = union(converter, branches, &place, default);
    let constraints = take_constraints(&mut avro);
    let mut field = json!({"name": name, "type": shortest(avro)});
    for (keyword, limit) in constraints {
        field[keyword] = limit;
    }
    let is_of_definition =
        |doc: &&Value| schema.definition().is_some_and(|(_, own)| own.get("description") == Some(doc));
    if let Some(doc) = schema.get("description").filter(|doc| doc.is_string() && !is_of_definition(doc)) {
        field["doc"] = doc.clone();
    }
    if is_secret {
        field["sensitive"] = true.into();
    }
    // A default secret would stand in the contract, and pydantic gives only asterisks for it.
    if is_secret && default.is_some_and(|value| !value.is_null()) {
        converter.note(&place, "the default", "which is a secret, so the field is required");
    } else if let Some(value) = default {
        converter.defaults.push(PendingDefault { record: record.into(), field: name.into(), value: value.clone() });
    }
    Some((field, conditions))
}

/// Takes the constraints out of a type that has one branch beside null. They read best on the field.
fn take_constraints(avro: &mut Value) -> Map<String, Value> {
    let sole = match avro {
        Value::Array(branches) if branches.len() == 2 && branches.iter().any(|branch| branch["type"] == "null") => {
            branches.iter_mut().find(|branch| branch["type"] != "null")
        }
        _ => Some(avro),
    };
    let Some(object) = sole.and_then(Value::as_object_mut) else { return Map::new() };
    let (constraints, rest) = std::mem::take(object).into_iter().partition(|(key, _)| is_keyword(key));
    *object = rest;
    constraints
}

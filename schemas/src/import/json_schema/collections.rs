//! Arrays, tuples and maps.

use serde_json::{Value, json};

use super::branch::{Branch, Condition, Kind, Type, VALUE, shortest};
use super::converter::{Converter, Place};
use super::documents::{Described, Part};
use super::scalars::{copy_limits, take_conditions, usable_pattern};
use super::unions::union;

pub(super) fn array(converter: &mut Converter<'_>, schema: &Described, place: &Place) -> Branch {
    // Before 2020, a tuple has its positions in `items`, and the rest in `additionalItems`.
    let is_old_tuple = schema.get("items").is_some_and(Value::is_array);
    let (positions_key, rest_key) = if is_old_tuple { ("items", "additionalItems") } else { ("prefixItems", "items") };
    let positions = schema.with(positions_key).next().map_or(Vec::new(), |part| part.list(positions_key));
    let rest = converter.describe(schema.with(rest_key).map(|part| part.child(&[rest_key])));
    let mut limits = json!({});
    copy_limits(schema, &["minItems", "maxItems"], &mut limits);
    let is_full = |limit: &Value| limit.as_u64().is_some_and(|limit| limit <= positions.len() as u64);
    let rest = if is_full(&limits["maxItems"]) && !positions.is_empty() {
        Vec::new()
    } else {
        converter.branches(&rest, place)
    };
    if rest.is_empty() && !is_full(&limits["maxItems"]) {
        limits["maxItems"] = positions.len().into();
    }
    let (items, conditions) = tuple_items(converter, positions, rest, place);
    let mut branch = holding(Kind::List, items);
    branch.conditions.extend(conditions);
    if schema.all("uniqueItems").any(|flag| *flag == true) {
        limits["uniqueItems"] = true.into();
    }
    for (keyword, limit) in limits.as_object().into_iter().flatten() {
        branch.avro[keyword] = limit.clone();
    }
    branch
}

fn holding(kind: Kind, inner: Type) -> Branch {
    let is_map = kind == Kind::Map;
    let avro = shortest(inner.avro);
    let avro = if is_map { json!({"type": "map", "values": avro}) } else { json!({"type": "array", "items": avro}) };
    let conditions = inner.conditions.iter().map(|condition| condition.on_each(is_map)).collect();
    Branch { conditions, is_secret: inner.is_secret, ..Branch::new(kind, avro) }
}

/// The one type of an array's items, and the conditions that hold each position to its own.
fn tuple_items(
    converter: &mut Converter<'_>,
    positions: Vec<Part>,
    rest: Vec<Branch>,
    place: &Place,
) -> (Type, Vec<Condition>) {
    let mut all = Vec::new();
    for position in positions {
        let schema = converter.describe([position]);
        all.push(converter.branches(&schema, place));
    }
    let count = all.len();
    if !rest.is_empty() {
        all.push(rest);
    }
    if all.iter().all(|other| *other == all[0]) {
        return (union(converter, all.into_iter().next().unwrap_or_default(), place, None), Vec::new());
    }
    let mut conditions = Vec::new();
    let mut is_exact = all.len() == count;
    for (index, position) in all.iter_mut().enumerate().take(count) {
        let mut own = Vec::from_iter(type_condition(position));
        is_exact &= !own.is_empty();
        if let [only] = &mut position[..] {
            own.extend(take_conditions(only));
            own.extend(only.labels.as_ref().map(|found| one_of(&found.labels)));
        }
        conditions.extend(own.into_iter().map(|condition| at_index(condition, index)));
    }
    let all = all.concat();
    let records = Vec::from_iter(all.iter().filter(|branch| branch.kind == Kind::Record));
    let items = union(converter, all.clone(), place, None);
    if items.avro["json"] == true {
        converter.note(place, "the types of the items", "which Avro cannot have in one array, so each takes any JSON");
        return (items, Vec::new());
    }
    if !is_exact || records.iter().any(|record| *record != records[0]) {
        converter.note(place, "the exact order of the item types", "which needs a rule");
    }
    (items, conditions)
}

/// The condition that a value has one of these branches' types, if a rule can tell them.
fn type_condition(branches: &[Branch]) -> Option<Condition> {
    let mut names = Vec::new();
    for branch in branches {
        names.push(match (branch.kind, branch.avro["logicalType"].as_str()) {
            (Kind::Formatted, None) => "bytes",
            (Kind::Formatted, Some("decimal")) => "double",
            (Kind::Formatted, Some("time-micros")) => "google.protobuf.Duration",
            (Kind::Formatted, _) => "google.protobuf.Timestamp",
            (kind, _) => kind.in_cel()?,
        });
    }
    let needs = format!("needs to be of the type {}", names.join(" or "));
    // A whole number is written as one even where any number would do.
    if branches.iter().any(|branch| branch.kind == Kind::Double) {
        names.push("int");
    }
    let tests = Vec::from_iter(names.iter().map(|name| format!("type({VALUE}) == {name}")));
    (!tests.is_empty()).then(|| Condition::new("type", tests.join(" || "), needs))
}

fn one_of(texts: &[String]) -> Condition {
    Condition::new(
        "enum",
        format!("{VALUE} in {}", Value::from(texts)),
        format!("needs to be one of: {}", texts.join(", ")),
    )
}

fn at_index(condition: Condition, index: usize) -> Condition {
    let check = condition.check.replace(VALUE, &format!("{VALUE}[{index}]"));
    let needs = format!("has an item at index {index} that {}", condition.needs);
    Condition { check, needs, ..condition }.unless(&format!("size({VALUE}) <= {index}"))
}

pub(super) fn map(converter: &mut Converter<'_>, schema: &Described, place: &Place) -> Branch {
    let others_key = if schema.has("additionalProperties") { "additionalProperties" } else { "unevaluatedProperties" };
    let others = converter.describe(schema.with(others_key).map(|part| part.child(&[others_key])));
    let patterns = schema.with("patternProperties").flat_map(|part| {
        let keys = part.json()["patternProperties"].as_object().into_iter().flat_map(|patterns| patterns.keys());
        keys.map(|pattern| (pattern.clone(), part.child(&["patternProperties", pattern])))
    });
    let (patterns, pattern_parts): (Vec<_>, Vec<_>) = patterns.unzip();
    // Pydantic describes a `dict` with a pattern for its keys in this way, and refuses other keys.
    let mut values =
        if patterns.is_empty() || schema.has(others_key) { converter.branches(&others, place) } else { Vec::new() };
    let has_only_patterns = values.is_empty() && !patterns.is_empty();
    if patterns.len() + usize::from(!values.is_empty()) > 1 {
        converter.note(place, "`patternProperties`", "so a key may have the value of any pattern");
    }
    for part in pattern_parts {
        let described = converter.describe([part]);
        values.extend(converter.branches(&described, place));
    }
    let mut branch = holding(Kind::Map, union(converter, values, place, None));
    let mut keys = Branch::plain(Kind::String, "string");
    let names = converter.describe(schema.with("propertyNames").map(|part| part.child(&["propertyNames"])));
    copy_limits(&names, &["minLength", "maxLength"], &mut keys.avro);
    let key_pattern = if has_only_patterns {
        Some(patterns.join("|"))
    } else {
        names.get("pattern").and_then(Value::as_str).map(Into::into)
    };
    if let Some(pattern) = key_pattern.and_then(|pattern| usable_pattern(converter, &pattern, place)) {
        keys.avro["pattern"] = pattern.into();
    }
    if let Some(values) = names.listed_values() {
        keys.conditions.push(one_of(&Vec::from_iter(
            values.iter().map(|value| value.as_str().map_or(value.to_string(), Into::into)),
        )));
    }
    if names.has("format") {
        converter.note(place, "the format of the keys", "so any key passes");
    }
    for condition in take_conditions(&mut keys) {
        let needs = format!("has a key that {}", condition.needs);
        branch.conditions.push(Condition { keyword: "propertyNames", needs, ..condition.on_each(false) });
    }
    branch.conditions.extend(key_counts(schema));
    branch
}

fn key_counts(schema: &Described) -> Vec<Condition> {
    let mut conditions = Vec::new();
    for (keyword, operator, words) in [("minProperties", ">=", "at least"), ("maxProperties", "<=", "at most")] {
        for limit in schema.all(keyword).filter_map(Value::as_u64) {
            let needs = format!("needs {words} {limit} key{}", if limit == 1 { "" } else { "s" });
            conditions.push(Condition::new(keyword, format!("size({VALUE}) {operator} {limit}"), needs));
        }
    }
    for key in schema.all("required").filter_map(Value::as_array).flatten().filter(|key| key.is_string()) {
        conditions.push(Condition::new("required", format!("{key} in {VALUE}"), format!("needs the key {key}")));
    }
    conditions
}

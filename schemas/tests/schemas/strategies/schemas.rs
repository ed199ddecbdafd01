//! Strategies for Avro schemas, as JSON.

use std::fmt;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

/// The name of every named type until [`number_types`] makes it unique.
const UNNUMBERED: &str = "T";

/// The schema of an unstamped contract. A failing case prints it as compact JSON.
#[derive(Clone)]
pub struct ContractSchema {
    pub json: Value,
}

impl fmt::Debug for ContractSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.json)
    }
}

pub fn contract() -> impl Strategy<Value = ContractSchema> {
    vec(any_type(3), 1..=8).prop_map(|types| {
        let mut json = json!({"type": "record", "name": "Case", "stamped": false, "fields": fields("f", types)});
        number_types(&mut json, &mut 0);
        ContractSchema { json }
    })
}

fn any_type(depth: usize) -> BoxedStrategy<Value> {
    if depth == 0 {
        return scalar();
    }
    let inner = any_type(depth - 1);
    let first_branch = prop_oneof![Just(json!("null")), scalar()];
    prop_oneof![
        4 => scalar(),
        1 => inner.clone().prop_map(|items| json!({"type": "array", "items": items})),
        1 => inner.clone().prop_map(|values| json!({"type": "map", "values": values})),
        1 => vec(inner.clone(), 0..=3).prop_map(record),
        2 => (first_branch, vec(inner, 1..=3)).prop_map(|(first, others)| union(first, others)),
    ]
    .boxed()
}

fn scalar() -> BoxedStrategy<Value> {
    let primitives = ["null", "boolean", "int", "int", "long", "float", "double", "string", "string", "bytes"];
    let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
    let logical_types = vec![
        logical("string", "uuid"),
        logical("int", "date"),
        logical("int", "time-millis"),
        logical("long", "time-micros"),
        logical("long", "timestamp-millis"),
        logical("long", "timestamp-nanos"),
        logical("long", "local-timestamp-micros"),
        json!({"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 3}),
    ];
    let fixed_types = vec![
        json!({"type": "fixed", "name": UNNUMBERED, "size": 3}),
        json!({"type": "fixed", "name": UNNUMBERED, "size": 16, "logicalType": "uuid"}),
        json!({"type": "fixed", "name": UNNUMBERED, "size": 4, "logicalType": "decimal", "precision": 8, "scale": 2}),
    ];
    prop_oneof![
        6 => select(primitives.to_vec()).prop_map(Value::from),
        2 => select(logical_types),
        1 => select(fixed_types),
        1 => Just(json!({"type": "enum", "name": UNNUMBERED, "symbols": ["a", "b", "ab"]})),
    ]
    .boxed()
}

fn fields(prefix: &str, types: Vec<Value>) -> Value {
    let field = |(index, field_type)| json!({"name": format!("{prefix}{index}"), "type": field_type});
    types.into_iter().enumerate().map(field).collect()
}

fn record(types: Vec<Value>) -> Value {
    json!({"type": "record", "name": UNNUMBERED, "fields": fields("g", types)})
}

/// A union of the branches that Avro allows together: no union in a union, and no unnamed type twice.
fn union(first: Value, others: Vec<Value>) -> Value {
    let mut branches = vec![first];
    for branch in others.into_iter().filter(|branch| !branch.is_array()) {
        let is_named = branch.get("name").is_some();
        if is_named || branches.iter().all(|earlier| base_type(earlier) != base_type(&branch)) {
            branches.push(branch);
        }
    }
    branches.into()
}

/// The Avro type of a schema that is not a union, such as `long` or `record`.
pub fn base_type(schema: &Value) -> &str {
    schema.get("type").unwrap_or(schema).as_str().unwrap()
}

fn number_types(json: &mut Value, count: &mut usize) {
    match json {
        Value::String(name) if name == UNNUMBERED => {
            *count += 1;
            *name += &count.to_string();
        }
        Value::Array(items) => {
            for item in items {
                number_types(item, count);
            }
        }
        Value::Object(entries) => {
            for value in entries.values_mut() {
                number_types(value, count);
            }
        }
        _ => {}
    }
}

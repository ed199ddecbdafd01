//! Lowered rules, held to the interpreter on random schemas, rules and data.

use std::collections::BTreeMap;

use dropgate_schemas::{Contract, Judge};
use serde_json::{Value, json};

use crate::random::Random;
use crate::support::NOW;

/// An expression, and the schema of its value.
type Place = (String, Value);

/// The places inside `place`, through records, unions, indexes and keys.
fn places((path, schema): Place, found: &mut Vec<Place>) {
    if let Some(branches) = schema.as_array() {
        return branches.iter().for_each(|branch| places((path.clone(), branch.clone()), found));
    }
    for field in schema["fields"].as_array().into_iter().flatten() {
        places((format!("{path}.{}", field["name"].as_str().unwrap()), field["type"].clone()), found);
    }
    for (key, steps) in [("items", ["[0]", "[18]"]), ("values", ["['a']", ".b"])] {
        steps
            .iter()
            .filter(|_| schema.get(key).is_some())
            .for_each(|step| places((format!("{path}{step}"), schema[key].clone()), found));
    }
    found.push((path, schema));
}

fn sort_of(schema: &Value) -> &str {
    match schema["logicalType"].as_str().or(schema.get("type").unwrap_or(schema).as_str()).unwrap() {
        "int" | "long" => "int",
        "float" | "double" | "decimal" => "double",
        "uuid" if schema["type"] == "fixed" => "bytes",
        "string" | "uuid" | "enum" => "string",
        "fixed" => "bytes",
        "time-millis" | "time-micros" => "duration",
        name if name == "date" || name.contains("timestamp") => "timestamp",
        other => other,
    }
}

fn operand(random: &mut Random, scope: &[Place], sort: &str, depth: usize) -> String {
    let known: Vec<_> = scope.iter().filter(|(_, schema)| sort_of(schema) == sort).collect();
    let inner = |random: &mut Random, sort: &str| operand(random, scope, sort, depth - 1);
    match (random.below(if depth == 0 { 4 } else { 7 }), sort) {
        (0..=1, _) if !known.is_empty() => random.pick(&known).0.clone(),
        (4, "int") => {
            format!("({} {} {})", inner(random, sort), random.pick(&["+", "-", "*", "/", "%"]), inner(random, sort))
        }
        (4, "double") => {
            format!("({} {} {})", inner(random, sort), random.pick(&["+", "-", "*", "/"]), inner(random, sort))
        }
        (4 | 5, "timestamp") => {
            format!("({} {} {})", inner(random, sort), random.pick(&["+", "-"]), inner(random, "duration"))
        }
        (4 | 5, "duration") => format!("({} - {})", inner(random, "timestamp"), inner(random, "timestamp")),
        (5, "int") => format!("size({})", random.pick(scope).0),
        (6, _) => {
            format!("({} ? {} : {})", condition(random, scope, depth - 1), inner(random, sort), inner(random, sort))
        }
        (_, "int") => random.pick(&["0", "1", "2", "-1", "9223372036854775807"]).into(),
        (_, "double") => random.pick(&["0.0", "1.0", "0.1", "0.001", "0.02", "-1.5"]).into(),
        (_, "string") => random.pick(&["'a'", "'b'", "'ab'"]).into(),
        (_, "bytes") => random.pick(&["b''", "b'a'", "b'abc'"]).into(),
        (_, "boolean") => random.pick(&["true", "false"]).into(),
        (_, "duration") => random.pick(&["duration('0s')", "duration('1ms')", "duration('24h')"]).into(),
        (_, "timestamp") => random.pick(&["record.timestamp", "timestamp('1970-01-01T00:00:00Z')"]).into(),
        _ => "null".into(),
    }
}

fn condition(random: &mut Random, scope: &[Place], depth: usize) -> String {
    let (path, schema) = random.pick(scope);
    let sort = sort_of(&schema);
    let other = |random: &mut Random| operand(random, scope, sort, depth);
    match (random.below(if depth == 0 { 7 } else { 12 }), sort) {
        (7 | 8, _) => format!(
            "({} {} {})",
            condition(random, scope, depth - 1),
            random.pick(&["&&", "||"]),
            condition(random, scope, depth - 1)
        ),
        (9, _) => format!("!({})", condition(random, scope, depth - 1)),
        (0, _) => format!("has({path})"),
        (1..=2, "array") => format!("{} in {path}", random.pick(scope).0),
        (1..=2, "map") => format!("{} in {path}", operand(random, scope, "string", 0)),
        (_, "array" | "map") => {
            let (variable, mut inner) = (format!("v{depth}"), vec![random.pick(scope)]);
            match sort {
                "array" => places((variable.clone(), schema["items"].clone()), &mut inner),
                _ => [(variable.clone(), json!("string")), (format!("{path}[{variable}]"), schema["values"].clone())]
                    .into_iter()
                    .for_each(|place| places(place, &mut inner)),
            }
            format!(
                "{path}.{}({variable}, {})",
                random.pick(&["all", "exists"]),
                condition(random, &inner, depth.saturating_sub(1))
            )
        }
        (1, _) => format!("{path} {} null", random.pick(&["==", "!="])),
        (2, "string") => format!("{path}.{}({})", random.pick(&["startsWith", "endsWith", "contains"]), other(random)),
        (3, "string") => format!("{path}.matches('{}')", random.pick(&["^a", "b$", "^.{1,2}$", "契"])),
        (2, "int") => format!("{path} {} {}", random.pick(&["==", "<", ">="]), operand(random, scope, "double", depth)),
        (4, _) => format!("{path} in [{}, {}]", operand(random, &[], sort, 0), operand(random, &[], sort, 0)),
        _ => format!("{path} {} {}", random.pick(&["==", "!=", "<", "<=", ">", ">="]), other(random)),
    }
}

#[test]
fn lowered_rules_agree_with_the_interpreter() {
    let mut outcomes = BTreeMap::new();
    let mut judge = Judge::default();
    for seed in 0..250 {
        let mut random = Random::new(seed);
        let mut schema = random.contract();
        let mut scope = Vec::new();
        places(("this".into(), schema.clone()), &mut scope);
        let datums: Vec<_> = (0..10).map(|_| random.datum(&schema)).collect();
        for _ in 0..10 {
            let check = condition(&mut random, &scope, 2);
            schema["rules"] = json!([{"name": "r", "check": check, "message": "m"}]);
            let load = || Contract::from_text("case.v1.avsc", &schema.to_string());
            let Some(lowered) = load().ok().filter(|contract| contract.interpreted_rules().count() == 0) else {
                continue;
            };
            let interpreted = load().unwrap().interpreted();
            for datum in &datums {
                let verdict = judge.judge(&lowered, datum, NOW);
                assert_eq!(
                    verdict,
                    judge.judge(&interpreted, datum, NOW),
                    "seed {seed}: {check}\n{schema}\n{datum:02x?}"
                );
                *outcomes.entry(verdict.violations.first().map(|found| found.code)).or_insert(0) += 1;
            }
        }
    }
    assert!(
        outcomes.len() == 3 && outcomes.values().all(|count| *count > 1000),
        "true, false and error all occur: {outcomes:?}"
    );
}

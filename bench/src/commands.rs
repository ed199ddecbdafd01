//! Each command on contracts of other shapes, with an input and ten times that, and with 1,000 contracts.

use std::time::Instant;

use dropgate_testkit::{Kafka, Server, Site};
use serde_json::{Value, json};

use crate::measure;

/// A contract's body, one drop of it, and how many make the smaller input.
struct Shape {
    name: &'static str,
    fields: Vec<Value>,
    drop: fn(usize) -> Value,
    drops: usize,
}

fn shapes() -> [Shape; 4] {
    let kinds = [json!("string"), json!("long"), json!(["null", "double"]), json!("boolean")];
    let wide = |number: usize| {
        let value = |at: usize| {
            [json!(format!("text {number}")), json!(number * at), json!(number as f64 / 7.0), json!(true)][at % 4]
                .clone()
        };
        Value::from_iter((0..300).map(|at| (format!("field_{at}"), value(at))))
    };
    let node = json!({"type": "record", "name": "Node", "fields": [{"name": "depth", "type": "int"}, {"name": "next", "type": ["null", "Node"]}],
        "rules": [{"name": "not_negative", "check": "this.depth >= 0", "message": "a depth is not negative"}]});
    let deep = |_| json!({"chain": (0..60).fold(Value::Null, |next, depth| json!({"depth": depth, "next": next}))});
    let maps = |number: usize| {
        let inner = |row: usize| {
            Value::from_iter((0..20).map(|column| (format!("column {column}"), json!(number + row * column))))
        };
        json!({"table": Value::from_iter((0..25).map(|row| (format!("row {row}"), inner(row))))})
    };
    let table = json!({"type": "map", "values": {"type": "map", "values": "long"}});
    [
        Shape {
            name: "narrow",
            fields: vec![json!({"name": "text", "type": "string"})],
            drop: |number| json!({"text": format!("drop {number}")}),
            drops: 50_000,
        },
        Shape {
            name: "wide",
            fields: Vec::from_iter((0..300).map(|at| json!({"name": format!("field_{at}"), "type": kinds[at % 4]}))),
            drop: wide,
            drops: 3_000,
        },
        Shape { name: "deep", fields: vec![json!({"name": "chain", "type": node})], drop: deep, drops: 5_000 },
        Shape { name: "map-heavy", fields: vec![json!({"name": "table", "type": table})], drop: maps, drops: 2_000 },
    ]
}

/// Half of the drops break this rule.
fn contract(name: &str, body: &[Value], min: usize) -> String {
    let fields =
        [&[json!({"name": "stamp", "type": "fleet.Stamp"}), json!({"name": "grade", "type": "int"})], body].concat();
    let rules = json!([{"name": "graded", "check": format!("this.grade >= {min}"), "message": "it needs a grade"}]);
    json!({"type": "record", "name": name, "imports": ["types/stamp.v1.avsc"], "fields": fields, "rules": rules})
        .to_string()
}

pub fn run() {
    let broker = Server::kafka();
    let site = || Site::new(crate::dropgate(), Kafka::at(&broker.address()));
    let all = shapes().map(|shape| ([1, 10].map(|times| use_commands(&site(), &shape, times * shape.drops)), shape));
    let heading = String::from_iter(
        all.iter().map(|(_, shape)| format!(" {}, {} and {} drops |", shape.name, shape.drops, 10 * shape.drops)),
    );
    println!("| seconds, and MB |{heading}\n| --- |{}", " --- |".repeat(all.len()));
    for (at, (name, _)) in all[0].0[0].iter().enumerate() {
        let cell = |[(few, small), (many, large)]: [(f64, f64); 2]| {
            format!(" {few:.2} → {many:.2}, {small:.0} → {large:.0} |")
        };
        println!(
            "| `{name}` |{}",
            String::from_iter(all.iter().map(|(sizes, _)| cell([sizes[0][at].1, sizes[1][at].1])))
        );
    }
    println!(
        "\n| contracts | `schemas lint` | `schemas lock` | `check` | `send` | until the gate is ready |\n| --- | --- | --- | --- | --- | --- |"
    );
    for contracts in [100, 1000] {
        start_up(&site(), contracts);
    }
}

fn use_commands(site: &Site, shape: &Shape, drops: usize) -> Vec<(&'static str, (f64, f64))> {
    site.configure("");
    site.write("contracts/shape.v1.avsc", contract("Shape", &shape.fields, 1));
    site.run(&["schemas", "lock"]).lines(0);
    let line = |number: usize| {
        let mut drop = (shape.drop)(number);
        drop["grade"] = (number % 2).into();
        drop["stamp"] = json!({"drop_id": format!("00000000-0000-4000-8000-{number:012}"), "run_id": "r", "agent": "a", "produced_at": "2026-01-31T14:30:00Z"});
        format!("{drop}\n")
    };
    site.write("drops.jsonl", String::from_iter((0..drops).map(line)));
    site.write("fix.json", r#"[{"op": "replace", "path": "/grade", "value": 1}]"#);
    let gate = site.gate();
    let figures = [
        ("check", "check --contract shape drops.jsonl", 1),
        ("send", "send --contract shape --unchecked drops.jsonl", 1),
        ("tail", "tail", 0),
        ("dlq summary", "dlq summary", 0),
        ("backtest", "backtest", 0),
        ("audit", "audit", 0),
        ("dlq replay --patch", "dlq replay --all --patch fix.json", 0),
    ];
    let figures = figures.map(|(name, line, code)| (name, measure(site, line, code)));
    assert_eq!(site.drained().0.len(), drops);
    gate.stop();
    site.kafka
        .delete(&["staging", "sink", "dead", "verdicts"].map(|role| site.topic(role)).each_ref().map(String::as_str));
    figures.into()
}

fn start_up(site: &Site, contracts: usize) {
    let body = &shapes()[1].fields[..20];
    (0..contracts).for_each(|number| {
        site.write(&format!("contracts/c{number}.v1.avsc"), contract(&format!("C{number}"), body, number));
    });
    site.write("drop.json", r#"{"document_id": "d", "payload": {"kind": "classify", "label": "l", "confidence": 1}}"#);
    let [lint, lock] = ["schemas lint", "schemas lock"].map(|line| measure(site, line, 0).0);
    site.gate().stop();
    let began = Instant::now();
    let _gate = site.gate();
    let ready = began.elapsed().as_secs_f64();
    let [check, send] = [("check", 1), ("send", 0)]
        .map(|(verb, code)| measure(site, &format!("{verb} --contract step_drop drop.json"), code).0);
    println!("| {contracts} | {lint:.2} | {lock:.2} | {check:.2} | {send:.2} | {ready:.2} |");
}

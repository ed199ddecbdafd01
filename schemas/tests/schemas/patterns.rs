//! `matches`, compared with Go's regexp on the table that `scripts/re2_table.go` writes.

use dropgate_schemas::{Code, Contract, Judge, Limits};
use serde_json::{Value, json};

use crate::support::*;

struct Row {
    pattern: String,
    /// A record with each text and Go's answer. `None` if Go refuses the pattern.
    record: Option<Value>,
}

fn table() -> Vec<Row> {
    let mut lines = include_str!("re2.jsonl").lines();
    let texts: Vec<String> = serde_json::from_str(lines.next().unwrap()).unwrap();
    let row = |line| {
        let (pattern, matched): (String, Option<Vec<usize>>) = serde_json::from_str(line).unwrap();
        let record = matched.map(|matched| {
            let cases =
                texts.iter().enumerate().map(|(at, text)| json!({"text": text, "is_match": matched.contains(&at)}));
            json!({"pattern": pattern, "cases": Value::from_iter(cases)})
        });
        Row { pattern, record }
    };
    let rows: Vec<Row> = lines.map(row).collect();
    assert!(rows.len() > 1000);
    rows
}

/// A contract whose rule holds if `pattern`, a CEL expression, gives each case's answer.
fn load(pattern: &str) -> Result<Contract, String> {
    let case = json!({"type": "record", "name": "Answer",
                      "fields": [{"name": "text", "type": "string"}, {"name": "is_match", "type": "boolean"}]});
    let fields =
        json!([{"name": "pattern", "type": "string"}, {"name": "cases", "type": {"type": "array", "items": case}}]);
    let check = format!("this.cases.all(c, c.text.matches({pattern}) == c.is_match)");
    Contract::from_text("case.v1.avsc", &schema(fields, &[&check]).to_string()).map_err(|error| error.to_string())
}

fn one_case(pattern: &str, text: &str) -> Value {
    json!({"pattern": pattern, "cases": [{"text": text, "is_match": false}]})
}

fn codes(contract: &Contract, record: &Value) -> Vec<Code> {
    codes_of(&verdict(contract, record).violations)
}

#[test]
fn a_literal_pattern_loads_and_matches_as_in_go() {
    let agrees = |row: &Row| match (load(&json!(row.pattern).to_string()), &row.record) {
        (Ok(contract), Some(record)) => {
            assert_eq!(contract.interpreted_rules().count(), 0);
            codes(&contract, record).is_empty() && codes(&contract.interpreted(), record).is_empty()
        }
        (Err(error), None) => error.contains("the pattern is not valid"),
        _ => false,
    };
    let differing = Vec::from_iter(table().into_iter().filter(|row| !agrees(row)).map(|row| row.pattern));
    assert!(differing.is_empty(), "{} differ: {differing:?}", differing.len());
}

#[test]
fn a_computed_pattern_matches_or_is_an_error_as_in_go() {
    let contract = load("this.pattern").unwrap();
    let agrees = |row: &Row| match &row.record {
        Some(record) => codes(&contract, record).is_empty(),
        None => codes(&contract, &one_case(&row.pattern, "")) == [Code::RuleError],
    };
    let differing = Vec::from_iter(table().into_iter().filter(|row| !agrees(row)).map(|row| row.pattern));
    assert!(differing.is_empty(), "{} differ: {differing:?}", differing.len());
}

#[test]
fn a_computed_pattern_is_charged_once_for_its_compilation_and_for_each_search() {
    let contract = load("this.pattern").unwrap();
    let long_class = format!("[{}]{{1000}}", String::from_iter(('\u{100}'..'\u{900}').step_by(2)));
    for costly in [r"\pL{1000}".repeat(100), ".{1000}".repeat(90), long_class] {
        assert_eq!(codes(&contract, &one_case(&costly, "")), [Code::LimitExceeded]);
    }
    assert_eq!(codes(&contract, &one_case("x[ab]{1000}", &"a".repeat(2 << 20))), [Code::LimitExceeded]);
    let many = vec![json!({"text": "ж", "is_match": true}); 1000];
    assert_eq!(codes(&contract, &json!({"pattern": r"^\pL{1,20}$", "cases": many})), []);

    // Each record is charged for the compilation, even if an earlier record had the same pattern.
    let datum = encode(&contract, &one_case(r"\pL", "1").to_string()).unwrap();
    for (max_rule_steps, passes) in [(10_000, true), (1000, false)] {
        let mut judge = Judge::new(Limits { max_rule_steps, ..Limits::default() });
        assert_eq!(judge.judge(&contract, &datum, NOW).passed(), passes);
    }
}

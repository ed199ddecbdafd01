//! Each case gives one record, as a bare datum or as JSON, and the violations to expect. One without a `path` matches any.

use std::fs;

use dropgate_schemas::Contracts;
use dropgate_testkit::Ran;
use serde_json::Value;

use crate::support::dropgate;

fn fault(case: &Value) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    fs::create_dir_all(folder.path().join("contracts/types")).unwrap();
    for (path, text) in &Contracts::REFERENCE_FILES {
        write(&format!("contracts/{path}"), text.as_bytes());
    }
    if let Some(schema) = case.get("schema") {
        write("contracts/case.v1.avsc", schema.to_string().as_bytes());
    }
    let (file, bytes) = match case["hex"].as_str() {
        Some(hex) => {
            ("record.bin", (0..hex.len() / 2).map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap()).collect())
        }
        None => ("record.json", Vec::from(case["text"].as_str().unwrap())),
    };
    write(file, &bytes);
    let contract = case["contract"].as_str().unwrap_or("case");
    let ran = Ran::of(&mut dropgate(&folder, &["check", "--contract", contract, "--output", "json", file]), b"");
    let holds = match case["expect"].as_array() {
        None => ran.code == 2 && ran.stderr.contains(case["names"].as_str().unwrap()),
        Some(expected) => {
            let found = serde_json::from_str::<Value>(&ran.stdout).unwrap_or_default()["violations"]
                .as_array()
                .cloned()
                .unwrap_or_default();
            let is_found = |wanted: &Value| {
                found.iter().any(|one| wanted.as_object().unwrap().iter().all(|(key, value)| one[key] == *value))
            };
            ran.code == i32::from(!expected.is_empty())
                && found.len() == expected.len()
                && expected.iter().all(is_found)
        }
    };
    (!holds).then(|| format!("{}: wanted {}, got {ran:?}", case["name"], case["expect"]))
}

#[test]
fn every_conformance_case_gets_its_verdict() {
    let cases: Vec<Value> =
        include_str!("../conformance/cases.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!cases.is_empty());
    assert_eq!(cases.iter().filter_map(fault).collect::<Vec<_>>(), [""; 0]);
}

//! What a release has stored opens whole. The files in `tests/stored` never change; a new format gets a new folder.

use std::fs;

use dropgate_testkit::{Record, Site, http, repository};
use serde_json::{Value, json};

use crate::support::*;

fn stored(name: &str) -> String {
    fs::read_to_string(repository().join("tests/stored/v1").join(name)).unwrap()
}

fn lines(name: &str) -> Vec<Value> {
    stored(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn records(name: &str) -> Vec<Record> {
    let record = |line: &Value| {
        let value: Vec<u8> = serde_json::from_value(line["value"].clone()).unwrap();
        let headers = line["headers"].as_object().unwrap().iter();
        headers.fold(Record::of(value), |record, (name, value)| {
            record.with_header(&**name, value.as_str().map(str::as_bytes))
        })
    };
    lines(name).iter().map(record).collect()
}

/// The stored lock and its one contract.
fn stored_site() -> Site {
    let site = one_partition();
    fs::remove_dir_all(site.path("contracts")).and_then(|()| fs::create_dir(site.path("contracts"))).unwrap();
    for name in ["registry.lock", "note.v1.avsc"] {
        site.write(&format!("contracts/{name}"), stored(name));
    }
    site
}

#[test]
fn a_stored_lock_keeps_its_ids_and_grows_without_a_change_to_them() {
    let site = stored_site();
    let before = serde_json::from_str::<Value>(&stored("registry.lock")).unwrap();
    site.run(&["schemas", "lock", "--check"]).lines(0);
    site.write("contracts/other.v1.avsc", stored("note.v1.avsc").replace("Note", "Other"));
    assert!(site.lock_new() >= 1_000_000);
    let gate = site.gate();
    let entry = &before["schemas"][0];
    let (_, served) = http("GET", &gate.url("/registry/schemas/ids/1"), "").unwrap();
    assert_eq!(serde_json::from_str::<Value>(&served).unwrap()["guid"], entry["guid"]);
    let after: Value = serde_json::from_slice(&fs::read(site.path("contracts/registry.lock")).unwrap()).unwrap();
    assert_eq!(&after["schemas"][0], entry);
}

#[test]
fn stored_sink_records_letters_and_ledger_entries_open_whole() {
    let site = stored_site();
    site.gate().stop();
    let letters = records("dead.jsonl");
    let entries = stored("ledger.jsonl");
    site.kafka.writer(&site.topic("sink"), &[]).write(&records("sink.jsonl"));
    site.kafka.writer(&site.topic("dead"), &[]).write(&letters);
    site.kafka.writer(&site.topic("ledger"), &[]).write(&Vec::from_iter(entries.lines().map(Record::of)));

    let read = site.run(&["tail"]).lines(0).remove(0);
    assert_eq!(
        json!([read["origin"], read["record"], read["warnings"]]),
        json!(["drops.staging/0/0", {"text": "hi"}, ["is_long"]])
    );
    let shown = site.run(&["dlq", "export", "--state", "all"]).lines(0);
    assert_eq!(
        Value::from_iter(shown.iter().map(|letter| letter["state"].clone())),
        json!(["replayed", "discarded", "open"])
    );
    for (shown, letter) in shown.iter().zip(&letters) {
        assert_eq!(json!([shown["origin"], shown["record"]]), json!([letter.header("dropgate.origin"), {"text": ""}]));
        letter
            .refusal()
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(name, value)| assert_eq!(&shown[name], value, "{name}"));
    }
    for (shown, entry) in shown.iter().zip(lines("ledger.jsonl")) {
        for name in ["action", "who", "at", "why", "fix", "as"] {
            assert_eq!(shown["closed"][name], entry[name], "{name}");
        }
    }
}

#[test]
fn a_stored_result_opens_whole() {
    let text = stored("result.json");
    let read = dropgate_consumer::read_return(&text, "run").unwrap();
    let mut stored = serde_json::from_str::<Value>(&text).unwrap();
    let body = serde_json::to_value(read.body).unwrap();
    assert_eq!(stored.as_object_mut().unwrap().shift_remove("stamp").unwrap()["run_id"], read.stamp.run_id);
    assert_eq!(body, stored);
}

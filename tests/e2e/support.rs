use std::process::Command;
use std::sync::LazyLock;

use dropgate_devkit::reference::{Classify, ResearchRequest, StepDrop, StepDropPayload};
use dropgate_producer::{Client, Overrides};
use dropgate_schemas::{Contracts, Json, Judge, Sensitive};
use dropgate_testkit::{Kafka, Record, Site, check_exactly_once};
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_dropgate");

pub static REFERENCE: LazyLock<Contracts> =
    LazyLock::new(|| Contracts::from_files(&Contracts::REFERENCE_FILES).unwrap());

pub fn site() -> Site {
    Site::new(BINARY, Kafka::shared())
}

/// `dropgate` in a folder, with no Kafka.
pub fn dropgate(folder: impl AsRef<std::path::Path>, arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments).current_dir(folder);
    command
}

pub fn client(site: &Site) -> Client {
    Client::connect_with(&Overrides { file: Some(site.path("dropgate.toml")), ..Overrides::default() }).unwrap()
}

/// Changes one of the site's contract files.
pub fn edit(site: &Site, file: &str, from: &str, to: &str) {
    site.edit(&format!("contracts/{file}"), from, to);
}

pub fn copy_contracts(site: &Site, folder: &str) {
    let mut copy = std::process::Command::new("cp");
    assert!(copy.args(["-r", "contracts/.", folder]).current_dir(site.path("")).status().unwrap().success());
}

/// From here on, `bad()` passes.
pub fn loosen(site: &Site) {
    edit(site, "step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidence <= 2.0");
}

pub fn classified(label: &str, confidence: f64) -> StepDrop {
    StepDrop {
        document_id: "doc-1".into(),
        payload: StepDropPayload::Classify(Classify::new(label.into(), confidence)),
    }
}

pub fn request(question: &str) -> ResearchRequest {
    ResearchRequest { question: question.into(), allowed_sources: Vec::new(), as_of: Default::default() }
}

pub fn stamp() -> Value {
    json!({"drop_id": uuid::Uuid::new_v4(), "run_id": "run-7", "agent": "reader", "produced_at": "2026-01-31T14:30:00Z"})
}

/// A `step_drop` that passes unless `confidence` is past 1.
pub fn classify(label: &str, confidence: f64) -> Value {
    json!({"stamp": stamp(), "document_id": "doc-1", "payload": {"kind": "classify", "label": label, "confidence": confidence}})
}

pub fn datum(contract: &str, drop: &Value) -> Vec<u8> {
    Judge::default().encode(REFERENCE.find(contract).unwrap(), &Json::from(drop)).unwrap()
}

pub fn drop_under(id: u32, label: &str, confidence: f64) -> Record {
    Record::framed(id, &datum("step_drop", &classify(label, confidence)))
}

pub fn good() -> Record {
    drop_under(Site::STEP_DROP, "lease", 0.5)
}

pub fn bad() -> Record {
    drop_under(Site::STEP_DROP, "lease", 2.0)
}

/// A `classify` from a stock producer, with this agent and the `drop_id` that `number` stands for.
pub fn drop_with_id(number: usize, agent: &str, label: &str, confidence: f64) -> Record {
    let mut drop = classify(label, confidence);
    drop["stamp"]["drop_id"] = dropgate_testkit::drops::drop_id(number).into();
    drop["stamp"]["agent"] = agent.into();
    Record::framed(Site::STEP_DROP, &datum("step_drop", &drop))
}

/// The record with the header that asks the gate to remember it.
pub fn idempotent(record: Record) -> Record {
    record.with_header("dropgate.idempotent", None)
}

/// The label of each `classify` that a stock consumer finds in the sink, sorted.
pub fn labels_in_sink(site: &Site) -> Vec<String> {
    site.until_drained();
    let schema = &REFERENCE.find("step_drop").unwrap().schema;
    let mut labels = Vec::new();
    for record in site.read("sink") {
        let text = Judge::default().to_json(schema, &record.value.unwrap()[5..], Sensitive::Reveal).unwrap();
        let drop: Value = serde_json::from_str(&text).unwrap();
        labels.push(drop["payload"]["label"].as_str().unwrap().to_owned());
    }
    labels.sort();
    labels
}

/// Text that no codec can shrink by much.
pub fn noise(bytes: usize) -> String {
    std::iter::repeat_with(|| uuid::Uuid::new_v4().simple().to_string()).take(bytes / 32).collect()
}

/// The staging offsets that these records came from.
pub fn offsets(records: &[Record]) -> Vec<i64> {
    records.iter().map(|record| record.origin().2).collect()
}

pub fn reasons(dead: &[Record]) -> Vec<&str> {
    dead.iter().map(Record::reason).collect()
}

/// Waits for the gate, checks that each record is there once, and gives the sink and the dead letters.
#[track_caller]
pub fn settle(site: &Site, is_bad: impl Fn(&Record) -> bool) -> (Vec<Record>, Vec<Record>) {
    let (sink, dead) = site.drained();
    check_exactly_once(&site.read("staging"), &sink, &dead, is_bad).unwrap();
    (sink, dead)
}

/// The text of `step_drop.v1` as a registry holds it.
pub fn step_drop_text() -> String {
    REFERENCE.find("step_drop").unwrap().schema.plain_avro().to_string()
}

/// A site whose gate has stopped after these records.
pub fn after(records: &[Record]) -> Site {
    let site = site();
    let gate = site.gate();
    site.stage(records);
    site.until_drained();
    gate.stop();
    site
}

pub fn one_partition() -> Site {
    let site = site();
    site.configure("partitions = 1");
    site
}

/// The id of the letter for this offset of staging's first partition.
pub fn id(site: &Site, offset: i64) -> String {
    format!("{}/0/{offset}", site.topic("staging"))
}

/// The ids that `dlq ls` gives for a filter.
pub fn listed(site: &Site, filter: &str) -> Vec<String> {
    let lines = site.run(&[vec!["dlq", "ls"], filter.split(' ').collect()].concat()).lines(0);
    lines.iter().map(|line| line["origin"].as_str().unwrap().into()).collect()
}

/// What a replay says of each letter.
pub fn results(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| line["result"].as_str().unwrap()).collect()
}

/// The audit's totals.
#[track_caller]
pub fn audit(site: &Site, code: i32) -> Value {
    site.run(&["audit"]).lines(code).pop().unwrap()
}

//! The contracts and keys that all runs share.

use std::sync::{Arc, LazyLock};

use dropgate_bus::{Project, Registry, RegistryClient};
use dropgate_config::{Config, RegistrySettings};
use dropgate_records::ReplayKey;
use dropgate_schemas::{Contracts, Schema};

const NOTE: &str =
    r#"{"type": "record", "name": "Note", "stamped": false, "fields": [{"name": "count", "type": "long"}]}"#;
const ALERT: &str =
    r#"{"type": "record", "name": "Alert", "stamped": false, "fields": [{"name": "is_urgent", "type": "boolean"}]}"#;
const TASK: &str = r#"{"type": "record", "name": "Task", "fields": [
    {"name": "stamp", "type": {"type": "record", "name": "Stamp", "fields": [
        {"name": "drop_id", "type": "string"}, {"name": "run_id", "type": "string"}]}},
    {"name": "body", "type": "long"}]}"#;
const FOREIGN: &str = r#"{"type": "record", "name": "Foreign", "fields": [{"name": "other", "type": "int"}]}"#;

/// Valid for a note and for an alert.
pub(super) const VALID_DATUM: &[u8] = &[1];
/// Valid for a note alone.
pub(super) const NOTE_DATUM: &[u8] = &[8];
pub(super) const INVALID_DATUM: &[u8] = &[0x80];

pub(super) struct Fixtures {
    pub project: Arc<Project>,
    /// It adds `alert`, which changes the index of `note`.
    pub reloaded_project: Arc<Project>,
    pub note: Arc<Schema>,
    pub alert: Arc<Schema>,
    /// The contract of keyed drops.
    pub task: Arc<Schema>,
    pub foreign: Arc<Schema>,
    pub operators_key: ReplayKey,
    pub forged_key: ReplayKey,
}

pub(super) static FIXTURES: LazyLock<Fixtures> = LazyLock::new(|| {
    let project = |files: &[(&str, &str)]| {
        // The core never calls this client.
        let registry = Registry::Remote(RegistryClient::new(&RegistrySettings::at("http://127.0.0.1:1")));
        Arc::new(Project::new(Config::default(), &Contracts::from_files(files).unwrap(), registry).unwrap())
    };
    let schema = |text| Arc::new(Schema::parse(text, &[]).unwrap());
    Fixtures {
        project: project(&[("note.v1.avsc", NOTE), ("task.v1.avsc", TASK)]),
        reloaded_project: project(&[("alert.v1.avsc", ALERT), ("note.v1.avsc", NOTE), ("task.v1.avsc", TASK)]),
        note: schema(NOTE),
        alert: schema(ALERT),
        task: schema(TASK),
        foreign: schema(FOREIGN),
        operators_key: serde_json::from_str(r#""the operator's""#).unwrap(),
        forged_key: serde_json::from_str(r#""a producer's""#).unwrap(),
    }
});

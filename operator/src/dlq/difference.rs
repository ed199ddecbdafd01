//! What a fix changes, for a dry run.

use dropgate_schemas::Sensitive;
use serde::Serialize;
use serde_json::Value;

use super::masks::has_mask;
use super::sensitive_paths::ancestors;

/// One change to a record's JSON form or, with the path `key`, to its key.
#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
}

impl Difference {
    /// The changes between two `whole` records, with the values of the two as they may be `shown`.
    pub(super) fn between(whole: [&Value; 2], shown: [&Value; 2]) -> Vec<Self> {
        let is_masked =
            |path: &str| shown.iter().any(|record| record.pointer(path).and_then(Value::as_str).is_some_and(has_mask));
        let difference = |path: String| {
            // What one of the two hides, the other must not give away.
            let mask = ancestors(&path).chain([path.as_str()]).find(|start| is_masked(start));
            let value = |record: &Value| {
                record
                    .pointer(mask.unwrap_or(&path))
                    .map(|own| mask.map_or_else(|| own.clone(), |_| Sensitive::MASK.into()))
            };
            Self { before: value(shown[0]), after: value(shown[1]), path: mask.unwrap_or(&path).into() }
        };
        let mut all: Vec<Self> =
            json_patch::diff(whole[0], whole[1]).iter().map(|change| difference(change.path().to_string())).collect();
        all.dedup();
        all
    }
}

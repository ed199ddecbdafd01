use std::collections::BTreeMap;
use std::ops::Range;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{ReplayKey, TopicId};

/// The value of a record in the ledger: one thing that an operator did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LedgerEntry {
    pub v: u32,
    #[serde(flatten)]
    pub action: LedgerAction,
    /// The letters that it closed or reopened: their offsets, by `TOPIC/PARTITION` of their ids.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub letters: BTreeMap<String, Vec<i64>>,
    /// When the last of them was staged. A topic that is created anew uses its offsets again, but later.
    pub staged_until: DateTime<Utc>,
    /// For a purge: the first offset that it kept, by partition of the dead-letter topic.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cut: BTreeMap<String, i64>,
    /// For a purge: the highest offset among the ids that it deleted, by their `TOPIC/PARTITION`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub purged_through: BTreeMap<String, i64>,
    /// When the first of its letters was staged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub staged_from: Option<DateTime<Utc>>,
    /// For a replay: the key that signed its records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<ReplayKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<AcceptedTopic>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub records: Option<SetAside>,
}

/// A topic that a route goes on with, although it lacks what the route has written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AcceptedTopic {
    pub name: String,
    pub id: TopicId,
    /// The first offset that its first partition held.
    pub first_offset: i64,
}

/// Staged records that the gate is to refuse rather than wait for their schema.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetAside {
    pub topic_id: TopicId,
    pub partition: i32,
    pub offsets: Range<i64>,
    /// Only the records with this schema id.
    pub schema: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LedgerAction {
    pub action: Action,
    pub who: String,
    pub at: DateTime<Utc>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// `sha256:` and the hash of the patch, the command or the file that mended the letters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// The contract that they were written anew under.
    #[serde(default, rename = "as", skip_serializing_if = "Option::is_none")]
    pub as_contract: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Replayed,
    Discarded,
    /// A discard was taken back.
    Reopened,
    Purged,
    SetAside,
    AcceptedTopic,
}

impl LedgerEntry {
    pub const FORMAT: u32 = 1;

    pub fn new(action: LedgerAction) -> Self {
        Self {
            v: Self::FORMAT,
            action,
            letters: BTreeMap::new(),
            staged_until: DateTime::UNIX_EPOCH,
            cut: BTreeMap::new(),
            purged_through: BTreeMap::new(),
            staged_from: None,
            key: None,
            topic: None,
            records: None,
        }
    }

    /// `None` for the value of a newer release, or of another program.
    pub fn parse(value: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(value).ok().filter(|entry| entry.v <= Self::FORMAT)
    }
}

impl LedgerAction {
    pub fn new(action: Action, who: &str, at: DateTime<Utc>) -> Self {
        Self { action, who: who.into(), at, why: None, fix: None, as_contract: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: [&str; 2] = [
        r#"{"v":1,"action":"replayed","who":"ops@host","at":"2026-09-21T15:00:00Z","fix":"sha256:00","as":"step_drop.v1","letters":{"drops.staging/3":[17,20]},"staged_until":"2026-09-21T14:13:20.500Z"}"#,
        r#"{"v":1,"action":"purged","who":"ops@host","at":"2026-09-22T15:00:00Z","staged_until":"2026-09-21T14:13:20.500Z","cut":{"3":4},"purged_through":{"drops.staging/3":20}}"#,
    ];

    #[test]
    fn a_stored_entry_opens_whole() {
        for stored in STORED {
            assert_eq!(serde_json::to_string(&serde_json::from_str::<LedgerEntry>(stored).unwrap()).unwrap(), stored);
        }
    }
}

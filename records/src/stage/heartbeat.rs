//! The value of a record in the stages topic.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::TopicId;

/// The state of one member of a stage. It never has a handler's error, which may quote a record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub v: u32,
    pub stage: String,
    pub contract: String,
    pub group: String,
    pub member: String,
    pub stopped: bool,
    pub sink_id: Option<TopicId>,
    /// The sink's partitions for which it has committed.
    pub partitions: BTreeSet<i32>,
    /// The first offset of the requeued topic that it has not finished.
    pub requeued: Option<i64>,
    /// The staging topics that it has written to.
    pub outputs: BTreeSet<String>,
    pub concurrency: usize,
    #[serde(flatten)]
    pub counts: StageCounts,
    /// Whether nearly all drops fail, so that it only probes.
    pub in_outage: bool,
    /// The fault of the system that it waits out.
    pub problem: Option<String>,
}

/// What a member holds now, and what it has done since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageCounts {
    /// Handlers that are running.
    pub running: usize,
    /// Drops whose outputs are committed.
    pub done: u64,
    /// Attempts that have failed.
    pub failures: u64,
    /// Drops that have become dead letters.
    pub set_aside: u64,
}

impl Heartbeat {
    pub const FORMAT: u32 = 1;

    pub fn key(&self) -> String {
        format!("{}/{}", self.group, self.member)
    }

    pub fn to_value(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it is plain data")
    }

    /// `None` for a record of a later format, or of none.
    pub fn parse(value: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(value).ok().filter(|heartbeat| heartbeat.v == Self::FORMAT)
    }
}

//! Counted only when their transaction commits. Labels come from the config and the contracts, never from a payload.

mod exposition;
mod latency;
mod tally;

use std::collections::BTreeMap;

use serde::Serialize;

pub use exposition::{Exposition, Kind};
pub use latency::Latency;
pub(crate) use tally::Tally;

/// What a route has counted since the gate's start.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// By contract and version, which are empty for a record that matches none.
    pub records: BTreeMap<(String, Option<u32>), Outcomes>,
    pub hits: BTreeMap<Hit, u64>,
    /// By contract: the drops that doors have refused.
    pub door_refusals: BTreeMap<String, u64>,
    pub latency: Latency,
    pub committed: u64,
    pub aborted: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Outcomes {
    pub accepted: u64,
    pub refused: u64,
}

/// One kind of violation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Hit {
    pub place: Place,
    pub contract: String,
    pub code: String,
    pub rule: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Gate,
    Door,
    /// A warn-mode rule of an accepted record.
    Warning,
}

impl Counts {
    pub fn total(&self) -> Outcomes {
        self.records.values().fold(Outcomes::default(), |sum, more| Outcomes {
            accepted: sum.accepted + more.accepted,
            refused: sum.refused + more.refused,
        })
    }
}

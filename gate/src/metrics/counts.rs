//! The counters of one route.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::Serialize;

use super::Latency;
use super::busiest::Busiest;

/// What a route has counted since the gate's start.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// By contract and version, which are empty for a record that matches none.
    pub records: BTreeMap<(String, Option<u32>), Outcomes>,
    pub hits: BTreeMap<Hit, u64>,
    /// By contract: the retries of drops that had been accepted.
    pub duplicates: BTreeMap<String, u64>,
    /// By contract: the drops that doors have refused.
    pub door_refusals: BTreeMap<String, u64>,
    pub latency: Latency,
    pub committed: u64,
    pub aborted: u64,
    pub(crate) busiest: Busiest,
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

impl AddAssign for Outcomes {
    fn add_assign(&mut self, more: Self) {
        self.accepted += more.accepted;
        self.refused += more.refused;
    }
}

impl Counts {
    pub fn total(&self) -> Outcomes {
        let mut total = Outcomes::default();
        for outcomes in self.records.values() {
            total += *outcomes;
        }
        total
    }
}

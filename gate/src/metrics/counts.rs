//! The counters of one route.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use dropgate_schemas::{Code, Contracts, Mode};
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
    /// Adds the counters that these contracts can raise. `rate()` misses the first increase of one that does not begin at 0.
    pub(crate) fn add_zeros(&mut self, contracts: &Contracts) {
        self.records.entry((String::new(), None)).or_default();
        for contract in contracts.iter() {
            let name = &contract.name;
            self.records.entry((name.clone(), Some(contract.version))).or_default();
            self.duplicates.entry(name.clone()).or_default();
            self.door_refusals.entry(name.clone()).or_default();
            for (_, rule) in contract.stated_rules() {
                let places: &[Place] =
                    if rule.mode == Mode::Warn { &[Place::Warning] } else { &[Place::Gate, Place::Door] };
                for (&place, code) in
                    places.iter().flat_map(|place| [(place, Code::RuleFailed), (place, Code::RuleError)])
                {
                    let hit = Hit { place, contract: name.clone(), code: code.to_string(), rule: rule.name.clone() };
                    self.hits.entry(hit).or_default();
                }
            }
        }
    }

    pub fn total(&self) -> Outcomes {
        let mut total = Outcomes::default();
        for outcomes in self.records.values() {
            total += *outcomes;
        }
        total
    }
}

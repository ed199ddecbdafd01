//! The counts of one transaction, which join the metrics only if it commits.

use std::collections::BTreeMap;
use std::sync::Arc;

use dropgate_bus::Project;
use dropgate_schemas::{Code, Verdict};
use foldhash::HashMap;
use serde::Deserialize;

use super::contracts::ContractSnapshot;
use crate::metrics::{Counts, CountsByField, Hit, Outcomes, Place};

/// The label for a name in a `door_refusal` that this gate does not know.
const UNKNOWN: &str = "(unknown)";

#[derive(Default)]
pub(super) struct Tally {
    /// The records that matched no contract come first, then those of each contract by its index.
    records: Vec<Outcomes>,
    violations: HashMap<ViolationKind, u64>,
    /// The accepted records, in runs of one timestamp. The records of a batch share theirs.
    accepted: Vec<StagedAt>,
    /// By the contract's index.
    duplicates: HashMap<Option<usize>, u64>,
    door_refusals: Vec<DoorRefusal>,
    pub names: CountsByField,
}

#[derive(PartialEq, Eq, Hash)]
struct ViolationKind {
    place: Place,
    contract: Option<usize>,
    code: Code,
    rule: Option<String>,
}

struct StagedAt {
    unix_millis: i64,
    records: u64,
}

#[derive(Deserialize)]
struct DoorRefusal {
    route: String,
    contract: String,
    violations: Vec<DoorViolation>,
}

#[derive(Deserialize)]
struct DoorViolation {
    code: String,
    rule: Option<String>,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, contract: Option<usize>, verdict: Verdict, staged_at: i64) {
        let slot = contract.map_or(0, |index| index + 1);
        if slot >= self.records.len() {
            self.records.resize(slot + 1, Outcomes::default());
        }
        let (place, violations) = if verdict.passed() {
            self.records[slot].accepted += 1;
            match self.accepted.last_mut() {
                Some(run) if run.unix_millis == staged_at => run.records += 1,
                _ => self.accepted.push(StagedAt { unix_millis: staged_at, records: 1 }),
            }
            (Place::Warning, verdict.warnings)
        } else {
            self.records[slot].refused += 1;
            (Place::Gate, verdict.violations)
        };
        for violation in violations {
            let kind = ViolationKind { place, contract, code: violation.code, rule: violation.rule };
            *self.violations.entry(kind).or_default() += 1;
        }
    }

    pub fn add_duplicate(&mut self, contract: Option<usize>) {
        *self.duplicates.entry(contract).or_default() += 1;
    }

    /// Takes an accepted `door_refusal` in the JSON form.
    pub fn add_door_refusal(&mut self, json: &str) {
        // The judge has passed it, so it has these fields.
        if let Ok(refusal) = serde_json::from_str(json) {
            self.door_refusals.push(refusal);
        }
    }

    pub fn committed(self, snapshot: Arc<ContractSnapshot>, unix_millis: i64) -> CommittedTally {
        CommittedTally { tally: self, snapshot, unix_millis }
    }
}

pub(crate) struct CommittedTally {
    tally: Tally,
    snapshot: Arc<ContractSnapshot>,
    unix_millis: i64,
}

#[cfg(test)]
impl std::fmt::Debug for CommittedTally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.tally.records.fmt(f)
    }
}

impl CommittedTally {
    /// Adds it to the counts, which are by route.
    pub fn add_to(self, routes: &mut BTreeMap<String, Counts>) {
        let Self { tally, snapshot, unix_millis } = self;
        let counts = routes.entry(snapshot.route.name.clone()).or_default();
        let contract = |index: Option<usize>| index.map(|index| snapshot.contracts.get(index));
        let name = |index| contract(index).map(|contract| contract.name.clone()).unwrap_or_default();
        for (slot, outcomes) in tally.records.into_iter().enumerate() {
            if outcomes.accepted + outcomes.refused > 0 {
                let index = slot.checked_sub(1);
                let version = contract(index).map(|contract| contract.version);
                *counts.records.entry((name(index), version)).or_default() += outcomes;
            }
        }
        for (index, count) in tally.duplicates {
            *counts.duplicates.entry(name(index)).or_default() += count;
        }
        for (ViolationKind { place, contract, code, rule }, count) in tally.violations {
            let hit = Hit { place, contract: name(contract), code: code.to_string(), rule: rule.unwrap_or_default() };
            *counts.hits.entry(hit).or_default() += count;
        }
        counts.busiest.add(&tally.names, unix_millis);
        if !snapshot.route.observes {
            counts.committed += 1;
            for run in tally.accepted {
                counts.latency.add(unix_millis.saturating_sub(run.unix_millis).max(0) as f64 / 1000.0, run.records);
            }
        }
        for refusal in tally.door_refusals {
            refusal.add_to(routes, &snapshot.project);
        }
    }
}

impl DoorRefusal {
    /// Any producer can write one, so a name becomes a label only if the gate has it too.
    fn add_to(self, routes: &mut BTreeMap<String, Counts>, project: &Project) {
        let label = |name: &str, is_known: bool| if is_known { name } else { UNKNOWN }.to_owned();
        let versions = Vec::from_iter(project.contracts.iter().filter(|contract| contract.name == self.contract));
        let is_rule =
            |name: &str| versions.iter().flat_map(|version| version.stated_rules()).any(|(_, rule)| rule.name == name);
        let is_route = project.config.routes.iter().any(|route| route.name == self.route);
        let counts = routes.entry(label(&self.route, is_route)).or_default();
        let contract = label(&self.contract, !versions.is_empty());
        *counts.door_refusals.entry(contract.clone()).or_default() += 1;
        for violation in self.violations {
            let rule = violation.rule.map(|name| label(&name, is_rule(&name))).unwrap_or_default();
            let code = label(&violation.code, violation.code.parse::<Code>().is_ok());
            *counts.hits.entry(Hit { place: Place::Door, contract: contract.clone(), code, rule }).or_default() += 1;
        }
    }
}

//! The counts of one open transaction.

use std::collections::BTreeMap;

use dropgate_bus::{Project, now_millis};
use dropgate_schemas::{Code, Verdict};
use foldhash::HashMap;
use serde::Deserialize;

use super::{Counts, Hit, Place};
use crate::edition::Edition;

/// For a name in a `door_refusal` that this gate does not know.
const UNKNOWN: &str = "(unknown)";

#[derive(Default)]
pub(crate) struct Tally {
    /// By the contract's index in its route, after those of no contract: how many were refused, and how many passed.
    records: Vec<[u64; 2]>,
    hits: HashMap<(Place, Option<usize>, Code, Option<String>), u64>,
    /// When the accepted records were staged, in runs. The records of a batch have one time.
    staged: Vec<(i64, u64)>,
    door_refusals: Vec<DoorRefusal>,
}

#[derive(Deserialize)]
struct DoorRefusal {
    route: String,
    contract: String,
    violations: Vec<Reported>,
}

#[derive(Deserialize)]
struct Reported {
    code: String,
    rule: Option<String>,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, contract: Option<usize>, verdict: Verdict, staged_at: i64) {
        let passed = verdict.passed();
        let at = contract.map_or(0, |index| index + 1);
        if at >= self.records.len() {
            self.records.resize(at + 1, [0; 2]);
        }
        self.records[at][usize::from(passed)] += 1;
        match self.staged.last_mut() {
            _ if !passed => {}
            Some((time, records)) if *time == staged_at => *records += 1,
            _ => self.staged.push((staged_at, 1)),
        }
        let (place, found) =
            if passed { (Place::Warning, verdict.warnings) } else { (Place::Gate, verdict.violations) };
        found
            .into_iter()
            .for_each(|found| *self.hits.entry((place, contract, found.code, found.rule)).or_default() += 1);
    }

    /// Takes an accepted `door_refusal` in the JSON form.
    pub fn add_door_refusal(&mut self, json: &str) {
        self.door_refusals.extend(serde_json::from_str(json));
    }

    pub fn commit(self, edition: &Edition, routes: &mut BTreeMap<String, Counts>) {
        let (counts, now) = (routes.entry(edition.route.name.clone()).or_default(), now_millis());
        let contract = |index: Option<usize>| index.map(|index| &edition.contracts[index]);
        let name = |index| contract(index).map(|own| own.name.clone()).unwrap_or_default();
        for (at, [refused, accepted]) in self.records.into_iter().enumerate().filter(|(_, both)| *both != [0; 2]) {
            let index = at.checked_sub(1);
            let outcomes = counts.records.entry((name(index), contract(index).map(|own| own.version))).or_default();
            (outcomes.refused, outcomes.accepted) = (outcomes.refused + refused, outcomes.accepted + accepted);
        }
        for ((place, index, code, rule), count) in self.hits {
            let hit = Hit { place, contract: name(index), code: code.to_string(), rule: rule.unwrap_or_default() };
            *counts.hits.entry(hit).or_default() += count;
        }
        if !edition.route.observes {
            counts.committed += 1;
            for (time, records) in self.staged {
                counts.latency.add(now.saturating_sub(time).max(0) as f64 / 1000.0, records);
            }
        }
        self.door_refusals.into_iter().for_each(|refusal| refusal.count(&edition.project, routes));
    }
}

impl DoorRefusal {
    /// Any producer can write one, so each name must be one that the gate has too.
    fn count(self, project: &Project, routes: &mut BTreeMap<String, Counts>) {
        let known = |name: String, is_known: bool| if is_known { name } else { UNKNOWN.into() };
        let versions = Vec::from_iter(project.contracts.iter().filter(|own| own.name == self.contract));
        let is_route = project.config.routes.iter().any(|route| route.name == self.route);
        let (counts, contract) =
            (routes.entry(known(self.route, is_route)).or_default(), known(self.contract, !versions.is_empty()));
        *counts.door_refusals.entry(contract.clone()).or_default() += 1;
        for Reported { code, rule } in self.violations {
            let is_rule =
                |name: &str| versions.iter().flat_map(|own| own.stated_rules()).any(|(_, own)| own.name == name);
            let rule = rule.map(|name| known(name.clone(), is_rule(&name))).unwrap_or_default();
            let code = known(code.clone(), code.parse::<Code>().is_ok());
            *counts.hits.entry(Hit { place: Place::Door, contract: contract.clone(), code, rule }).or_default() += 1;
        }
    }
}

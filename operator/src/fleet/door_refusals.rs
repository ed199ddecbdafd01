//! The refusals at doors in the last hour, from the reports on the route `dropgate`.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use dropgate_bus::{Extent, Project, Scan};
use dropgate_records::RecordView;
use dropgate_schemas::binding::Decoded;
use dropgate_schemas::{Contract, Sensitive, Violation};
use foldhash::HashMap;
use serde::Deserialize;

use super::offsets::offsets_after;
use crate::dlq::kinds::MAX_NAME_BYTES;
use crate::dlq::{Agent, FailedCheck, KindCounts, RefusalKind};
use crate::{AdminError, RouteAdmin};

const PERIOD: TimeDelta = TimeDelta::hours(1);
const MILLIS_PER_MINUTE: i64 = 60_000;
/// Any producer can write a report. Past this number of kinds in a minute, a new one is counted without its names.
const MAX_KINDS_PER_MINUTE: usize = 1000;

#[derive(Deserialize)]
struct Report {
    route: String,
    contract: String,
    version: u32,
    violations: Vec<Violation>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct KindOnRoute {
    route: String,
    kind: Arc<RefusalKind>,
}

#[derive(Default)]
pub struct DoorRefusals {
    /// The offsets that the sink held at the last read.
    read: Extent,
    /// By the minute since 1970.
    minutes: BTreeMap<i64, HashMap<KindOnRoute, u64>>,
}

impl DoorRefusals {
    /// Reads the new reports, and gives the counts by route. `admin` is for the route `dropgate`.
    pub fn catch_up(&mut self, admin: &RouteAdmin) -> Result<HashMap<String, Arc<KindCounts>>, AdminError> {
        let context = &admin.context;
        let sink = &context.route.sink;
        let since = Utc::now() - PERIOD;
        let mut stored = Scan::extent_since(context.config(), sink, Some(since))?;
        let unread = offsets_after(&stored, &self.read);
        if unread.values().any(|offsets| !offsets.is_empty()) {
            let mut records = context.read_within(sink, Some(&unread))?;
            let mut decoder = context.sink_decoder();
            while let Some(record) = records.next()? {
                if let Some(Some(kind)) =
                    decoder.inspect(&record, |contract, drop| kind_of(&context.project, contract, drop))?
                {
                    self.add(record.timestamp() / MILLIS_PER_MINUTE, kind);
                }
                // A read that fails goes on from here.
                self.read.insert(record.partition(), 0..record.offset() + 1);
            }
        }
        self.read.append(&mut stored);
        self.minutes = self.minutes.split_off(&(since.timestamp_millis() / MILLIS_PER_MINUTE));
        Ok(self.by_route())
    }

    fn add(&mut self, minute: i64, mut refusal: KindOnRoute) {
        let counts = self.minutes.entry(minute).or_default();
        if counts.len() >= MAX_KINDS_PER_MINUTE && !counts.contains_key(&refusal) {
            refusal.kind = RefusalKind { agent: Agent::Uncounted, ..RefusalKind::default() }.into();
        }
        *counts.entry(refusal).or_default() += 1;
    }

    fn by_route(&self) -> HashMap<String, Arc<KindCounts>> {
        let mut totals = HashMap::<&str, HashMap<Arc<RefusalKind>, u64>>::default();
        for (KindOnRoute { route, kind }, count) in self.minutes.values().flatten() {
            *totals.entry(route).or_default().entry(kind.clone()).or_default() += count;
        }
        totals.into_iter().map(|(route, kinds)| (route.into(), Arc::new(kinds.into_iter().collect()))).collect()
    }
}

/// `None` for a drop that is no report, or that is about a route of another project.
fn kind_of(project: &Project, contract: &Contract, drop: Decoded<'_>) -> Option<KindOnRoute> {
    if contract.name != Project::REFUSAL_REPORT {
        return None;
    }
    let mut report: Report = serde_json::from_slice(&contract.body_json(drop)).ok()?;
    project.config.routes.iter().find(|route| route.name == report.route)?;
    report.violations.truncate(dropgate_schemas::MAX_VIOLATIONS);
    let rules = report.violations.iter_mut().filter_map(|violation| violation.rule.as_mut());
    for name in rules.chain([&mut report.contract]) {
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    }
    let refused_as = project.version_on(&report.route, &report.contract, report.version);
    // A report's own stamp marks nothing, and has the agent that the drop would have had.
    let is_agent_sensitive =
        refused_as.and_then(|contract| contract.stamp_string("agent")).is_some_and(|agent| agent.is_sensitive);
    let agent = contract.stamp_text(drop, "agent", Sensitive::Mask).filter(|_| !is_agent_sensitive);
    let kind = RefusalKind {
        checks: FailedCheck::all(&report.violations, refused_as.map(|contract| &**contract)),
        contract: Some(report.contract),
        version: Some(report.version),
        agent: Agent::new(agent.map(Into::into)),
        stage: None,
    };
    Some(KindOnRoute { route: report.route, kind: kind.into() })
}

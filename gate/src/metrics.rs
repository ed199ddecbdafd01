//! Counted only when their transaction commits. Labels come from the config and the contracts, never from a payload.

use std::sync::Arc;

use dropgate_schemas::{Code, Contract, Verdict};
use foldhash::HashMap;
use prometheus::core::Collector;
use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};

use crate::Health;

pub(crate) struct Metrics {
    records: IntCounterVec,
    violations: IntCounterVec,
    warnings: IntCounterVec,
    transactions: IntCounterVec,
}

const VALID: &str = "the metric's name and labels are valid, and used once";

fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    IntCounterVec::new(Opts::new(name, help), labels).expect(VALID)
}

fn gauge(name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
    IntGaugeVec::new(Opts::new(name, help), labels).expect(VALID)
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            records: counter(
                "dropgate_records_total",
                "Records judged and committed.",
                &["route", "contract", "outcome"],
            ),
            violations: counter(
                "dropgate_violations_total",
                "Violations of refused records.",
                &["route", "code", "rule"],
            ),
            warnings: counter(
                "dropgate_warnings_total",
                "Broken warn-mode rules of accepted records.",
                &["route", "rule"],
            ),
            transactions: counter(
                "dropgate_transactions_total",
                "Transactions, by how they ended.",
                &["route", "outcome"],
            ),
        }
    }

    pub fn committed(&self, route: &str, contracts: &[Arc<Contract>], tally: Tally) {
        self.transactions.with_label_values(&[route, "committed"]).inc();
        for ((contract, passed), count) in tally.records {
            let name = contract.map_or("", |index| &contracts[index].name);
            self.records.with_label_values(&[route, name, if passed { "accepted" } else { "refused" }]).inc_by(count);
        }
        for ((code, rule), count) in tally.violations {
            self.violations.with_label_values(&[route, &code.to_string(), &rule.unwrap_or_default()]).inc_by(count);
        }
        for (rule, count) in tally.warnings {
            self.warnings.with_label_values(&[route, &rule.unwrap_or_default()]).inc_by(count);
        }
    }

    pub fn aborted(&self, route: &str) {
        self.transactions.with_label_values(&[route, "aborted"]).inc();
    }

    /// The gauges are made anew from `health`, so a partition that has moved to another gate leaves no series behind.
    pub fn render(&self, health: &Health) -> String {
        let ready = gauge("dropgate_route_ready", "Whether records flow on all of this gate's partitions.", &["route"]);
        let held = gauge("dropgate_held_partitions", "Partitions that a fault of the system holds.", &["route"]);
        let lag = gauge("dropgate_lag", "Staging offsets that are not yet committed.", &["route", "partition"]);
        for route in &health.routes {
            ready.with_label_values(&[&route.route]).set(route.ready.into());
            held.with_label_values(&[&route.route]).set(if route.problem.is_some() {
                route.lag.len()
            } else {
                route.held.len()
            } as i64);
            for (partition, behind) in &route.lag {
                lag.with_label_values(&[&route.route, &partition.to_string()]).set(*behind);
            }
        }
        let counters = [&self.records, &self.violations, &self.warnings, &self.transactions]
            .map(|one| Box::new(one.clone()) as Box<dyn Collector>);
        let registry = Registry::new();
        for collector in counters.into_iter().chain([ready, held, lag].map(|one| Box::new(one) as Box<dyn Collector>)) {
            registry.register(collector).expect(VALID);
        }
        TextEncoder::new().encode_to_string(&registry.gather()).expect(VALID)
    }
}

/// The counts of one open transaction.
#[derive(Default)]
pub(crate) struct Tally {
    /// By the contract's index in its route, and whether the record passed.
    records: HashMap<(Option<usize>, bool), u64>,
    violations: HashMap<(Code, Option<String>), u64>,
    warnings: HashMap<Option<String>, u64>,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, contract: Option<usize>, verdict: Verdict) {
        *self.records.entry((contract, verdict.passed())).or_default() += 1;
        if verdict.passed() {
            verdict.warnings.into_iter().for_each(|warning| *self.warnings.entry(warning.rule).or_default() += 1);
        }
        verdict
            .violations
            .into_iter()
            .for_each(|found| *self.violations.entry((found.code, found.rule)).or_default() += 1);
    }
}

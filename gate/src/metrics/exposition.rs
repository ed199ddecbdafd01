//! A gate's counts and health in Prometheus's text format.
//!
//! It is made anew for each scrape, so a partition that has moved to another gate leaves no series behind.

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::proto::{Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType};

use super::{Counts, Latency, NameField, Place};
use crate::Health;

pub enum Kind<'a> {
    Counter(u64),
    Gauge(f64),
    Histogram(&'a Latency),
}

#[derive(Default)]
pub struct Exposition(BTreeMap<&'static str, MetricFamily>);

impl Exposition {
    pub(crate) fn of(project: &str, health: &Health, routes: &BTreeMap<String, Counts>, unix_millis: i64) -> Self {
        let mut all = Self::default();
        all.add_health(project, health);
        for (route, counts) in routes {
            all.add_counts(route, counts);
            all.add_busiest(route, counts, unix_millis);
        }
        all
    }

    /// `name` goes after `dropgate_`.
    pub fn add(&mut self, name: &'static str, help: &str, labels: &[(&str, &str)], value: Kind<'_>) {
        let label = |(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value((*value).into());
            pair
        };
        let mut metric = Metric::from_label(labels.iter().map(label).collect());
        let family = self.0.entry(name).or_default();
        family.set_name(format!("dropgate_{name}"));
        family.set_help(help.into());
        family.set_field_type(match value {
            Kind::Counter(count) => {
                let mut counter = Counter::default();
                counter.set_value(count as f64);
                metric.set_counter(counter);
                MetricType::COUNTER
            }
            Kind::Gauge(level) => {
                let mut gauge = Gauge::default();
                gauge.set_value(level);
                metric.set_gauge(gauge);
                MetricType::GAUGE
            }
            Kind::Histogram(latency) => {
                metric.set_histogram(histogram(latency));
                MetricType::HISTOGRAM
            }
        });
        family.mut_metric().push(metric);
    }

    pub fn text(self) -> String {
        TextEncoder::new().encode_to_string(&Vec::from_iter(self.0.into_values())).expect("no family is empty")
    }

    #[rustfmt::skip]
    fn add_health(&mut self, project: &str, health: &Health) {
        let flag = |holds: bool| Kind::Gauge(u8::from(holds).into());
        let identity = [("gate", &*health.gate), ("version", env!("CARGO_PKG_VERSION"))];
        self.add("build_info", "The gate's id and release.", &identity, flag(true));
        self.add("contracts_info", "The hash of the contracts in use.", &[("project", project), ("hash", &health.contracts.hash)], flag(true));
        let is_loaded = flag(health.contracts.problem.is_none());
        self.add("contracts_last_reload_successful", "0 while the contracts on disk are refused.", &[], is_loaded);
        self.add("registry_up", "Whether the registry gave a known schema when last asked.", &[], flag(health.registry_problem.is_none()));
        for route in &health.routes {
            let name = ("route", &*route.route);
            self.add("route_observing", "Whether the route only judges and counts.", &[name], flag(route.observes));
            self.add("route_ready", "Whether records flow on all of this gate's partitions.", &[name], flag(route.ready));
            let held = route.lanes().map(|lane| if lane.problem.is_some() { lane.lag.len() } else { lane.held.len() });
            self.add("held_partitions", "Partitions that a fault of the system holds.", &[name], Kind::Gauge(held.sum::<usize>() as f64));
            if !route.observes {
                self.add("route_remembers_keys", "0 if the gate may not use the route's keys topic.", &[name], flag(route.keys.is_some()));
            }
            if let Some(keys) = &route.keys {
                self.add("remembered_keys", "Keyed drops in the gate's memory.", &[name], Kind::Gauge(keys.remembered as f64));
                self.add("evicted_keys_total", "Keys that max_keys has evicted within their window.", &[name], Kind::Counter(keys.evicted));
            }
            for lane in route.lanes() {
                let labels = [name, ("topic", &*lane.topic)];
                for (partition, behind) in &lane.lag {
                    let labels = [labels[0], labels[1], ("partition", &partition.to_string())];
                    self.add("lag", "Offsets that are not yet judged.", &labels, Kind::Gauge(*behind as f64));
                }
                self.add("lag_seconds", "The age of the oldest record that waits, in any partition.", &labels, Kind::Gauge(lane.lag_seconds));
                if let Some(seconds) = lane.retention_seconds {
                    self.add("staging_retention_seconds", "How long the topic keeps a record.", &labels, Kind::Gauge(seconds as f64));
                }
            }
        }
    }

    fn add_busiest(&mut self, route: &str, counts: &Counts, unix_millis: i64) {
        for field in NameField::ALL {
            let (name, help) = match field {
                NameField::Agent => ("busiest_agent_drops", "Drops in the last 5 minutes, of the ten busiest agents."),
                NameField::Run => ("busiest_run_drops", "Drops in the last 5 minutes, of the ten busiest runs."),
            };
            for (label, drops) in counts.busiest.top(field, unix_millis) {
                self.add(name, help, &[("route", route), (field.name(), &label)], Kind::Gauge(drops as f64));
            }
        }
    }

    #[rustfmt::skip]
    fn add_counts(&mut self, route: &str, counts: &Counts) {
        let route = ("route", route);
        for ((contract, version), outcomes) in &counts.records {
            let version = version.map(|version| version.to_string()).unwrap_or_default();
            for (outcome, count) in [("accepted", outcomes.accepted), ("refused", outcomes.refused)] {
                let labels = [route, ("contract", contract), ("version", &version), ("outcome", outcome)];
                self.add("records_total", "Records judged and committed.", &labels, Kind::Counter(count));
            }
        }
        for (hit, count) in &counts.hits {
            let (name, help) = match hit.place {
                Place::Gate => ("violations_total", "Violations of records that the gate refused."),
                Place::Door => ("door_violations_total", "Violations of drops that doors refused."),
                Place::Warning => ("warnings_total", "Broken warn-mode rules of accepted records."),
            };
            self.add(name, help, &[route, ("contract", &hit.contract), ("code", &hit.code), ("rule", &hit.rule)], Kind::Counter(*count));
        }
        for (contract, count) in &counts.duplicates {
            self.add("duplicates_total", "Retries of keyed drops, which were not forwarded again.", &[route, ("contract", contract)], Kind::Counter(*count));
        }
        for (contract, count) in &counts.door_refusals {
            self.add("door_refusals_total", "Drops that doors refused.", &[route, ("contract", contract)], Kind::Counter(*count));
        }
        for (outcome, count) in [("committed", counts.committed), ("aborted", counts.aborted)] {
            self.add("transactions_total", "Transactions, by how they ended.", &[route, ("outcome", outcome)], Kind::Counter(count));
        }
        self.add("latency_seconds", "From a record's time in staging to its commit in the sink.", &[route], Kind::Histogram(&counts.latency));
    }
}

fn histogram(latency: &Latency) -> Histogram {
    let mut histogram = Histogram::default();
    let mut below = 0;
    let bucket = |(bound, count): (f64, u64)| {
        let mut bucket = Bucket::default();
        below += count;
        bucket.set_upper_bound(bound);
        bucket.set_cumulative_count(below);
        bucket
    };
    histogram.set_bucket(Latency::BOUNDS.into_iter().zip(latency.buckets).map(bucket).collect());
    histogram.set_sample_count(latency.buckets.iter().sum());
    histogram.set_sample_sum(latency.seconds);
    histogram
}

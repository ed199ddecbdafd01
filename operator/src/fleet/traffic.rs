//! What each agent stages on a route, what is refused of it, and what still waits for a gate.

use std::collections::BTreeMap;

use dropgate_bus::{Backlog, Extent, GroupOffsets, Scan, now_millis};
use dropgate_config::Route;
use foldhash::HashMap;

use super::flow::Flow;
use super::offsets::offsets_after;
use super::rates::{FlowRates, WINDOW_MILLIS};
use super::sampler::{End, Sampled, Sampler};
use crate::context::RouteContext;
use crate::{AdminError, RouteAdmin};

/// A flow that has been quiet for this long is forgotten.
const QUIET_MILLIS: i64 = 3_600_000;
/// The rates of a route that has just begun cover at least this time.
const SHORTEST_FIRST_MILLIS: i64 = 5000;
/// Agent names are untrusted, so only this many of the latest flows are remembered.
const MAX_FLOWS: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct FlowTraffic {
    /// These two are records a second.
    pub rate: f64,
    pub refused_rate: f64,
    pub is_over_budget: bool,
    /// The number of records that wait for a gate, and the time of the oldest.
    pub waiting: f64,
    pub oldest_waiting: Option<i64>,
}

/// The result of one look at a route.
#[derive(Debug, Default)]
pub struct RouteTraffic {
    pub(crate) flows: HashMap<Flow, FlowTraffic>,
    /// The time of the look, in milliseconds since 1970.
    pub(crate) at: i64,
    /// Whether there were too many records to read them all.
    pub is_estimated: bool,
}

/// The survey of one route. Each look reads only what is new since the last.
#[derive(Default)]
pub struct TrafficSurvey {
    /// By topic.
    topics: HashMap<String, TopicTraffic>,
}

impl TrafficSurvey {
    pub fn look(&mut self, admin: &RouteAdmin) -> Result<RouteTraffic, AdminError> {
        let context = &admin.context;
        let mut traffic = RouteTraffic { at: now_millis(), ..RouteTraffic::default() };
        let mut route_began_at = None;
        for lane in context.route.lanes() {
            let staging = self.topics.entry(lane.staging.clone()).or_default();
            let stored = staging.look(context, &lane.staging, &mut route_began_at)?;
            traffic.is_estimated |= staging.is_estimated();
            for flow in staging.last_seen.keys() {
                traffic.flows.entry(flow.clone()).or_default();
            }
            for (flow, rate) in staging.rates.per_second() {
                traffic.flows.entry(flow).or_default().rate += rate;
            }
            traffic.add_waiting(&waiting_records(context, &lane, stored, &mut staging.sampler)?);
        }
        if !context.route.observes {
            let dead = self.topics.entry(context.route.dead.clone()).or_default();
            dead.look(context, &context.route.dead, &mut route_began_at)?;
            traffic.is_estimated |= dead.is_estimated();
            for (flow, rate) in dead.rates.per_second() {
                let is_over_budget = dead.last_over_budget.contains_key(&flow);
                let own = traffic.flows.entry(flow).or_default();
                own.refused_rate = rate;
                own.is_over_budget = is_over_budget;
            }
        }
        Ok(traffic)
    }
}

impl RouteTraffic {
    fn add_waiting(&mut self, records: &[Sampled]) {
        for record in records {
            self.is_estimated |= record.weight > 1.0;
            let own = self.flows.entry(record.flow.clone()).or_default();
            own.waiting += record.weight;
            own.oldest_waiting = Some(own.oldest_waiting.map_or(record.timestamp, |old| old.min(record.timestamp)));
        }
    }
}

/// A sample of the records that were stored at the look, and that the gates have still not judged.
fn waiting_records(
    context: &RouteContext,
    lane: &Route,
    stored: Extent,
    sampler: &mut Sampler,
) -> Result<Vec<Sampled>, AdminError> {
    let judged = GroupOffsets::settled(context.config(), &lane.group, &lane.staging)?.judged_until()?;
    let Backlog(waiting) = Backlog::within(stored, &judged);
    let mut sample = sampler.read(context, &lane.staging, &waiting, End::Oldest)?;
    // One agent's burst at the front must not hide those that wait behind it.
    if sample.iter().any(|record| record.weight > 1.0) {
        sample.extend(sampler.read(context, &lane.staging, &waiting, End::Newest)?);
        for record in &mut sample {
            record.weight /= 2.0;
        }
    }
    Ok(sample)
}

#[derive(Default)]
struct TopicTraffic {
    sampler: Sampler,
    rates: FlowRates,
    /// The time of the last look, and the offsets that the topic held then.
    looked_at: i64,
    stored: Extent,
    /// The time of the last look that could not read all new records.
    estimated_at: i64,
    last_seen: HashMap<Flow, i64>,
    last_over_budget: HashMap<Flow, i64>,
}

impl TopicTraffic {
    fn is_estimated(&self) -> bool {
        self.looked_at - self.estimated_at < WINDOW_MILLIS
    }

    /// Returns the offsets that the topic holds. The route's first topic sets `route_began_at`, so all cover the same time.
    fn look(
        &mut self,
        context: &RouteContext,
        topic: &str,
        route_began_at: &mut Option<i64>,
    ) -> Result<Extent, AdminError> {
        let stored = Scan::extent(context.config(), topic)?;
        let now = now_millis();
        if now - self.looked_at < WINDOW_MILLIS {
            let sample = self.sampler.read(context, topic, &offsets_after(&stored, &self.stored), End::Newest)?;
            self.add_new(now, sample);
        } else {
            let sample = self.sampler.read(context, topic, &stored, End::Newest)?;
            let oldest = || sample.iter().map(|record| record.timestamp).min().unwrap_or(0);
            self.add_first(*route_began_at.get_or_insert_with(oldest), now, sample);
        }
        self.looked_at = now;
        self.stored = stored.clone();
        self.forget_old(now);
        Ok(stored)
    }

    /// Adds the records that have come since the last look.
    fn add_new(&mut self, now: i64, mut sample: Vec<Sampled>) {
        if sample.iter().any(|record| record.weight > 1.0) {
            self.estimated_at = now;
        }
        for record in &mut sample {
            record.timestamp = now;
        }
        self.add(self.looked_at, now, sample);
    }

    /// Adds the topic's last records, which count for as far back as they reach in every partition.
    fn add_first(&mut self, route_began_at: i64, now: i64, mut sample: Vec<Sampled>) {
        let mut oldest_of_cut = BTreeMap::new();
        for record in &mut sample {
            if std::mem::replace(&mut record.weight, 1.0) > 1.0 {
                oldest_of_cut.entry(record.partition).or_insert(record.timestamp);
            }
        }
        self.rates = FlowRates::default();
        let earliest = route_began_at.clamp(now - WINDOW_MILLIS, now - SHORTEST_FIRST_MILLIS);
        self.add(oldest_of_cut.into_values().fold(earliest, i64::max), now, sample);
    }

    fn add(&mut self, from: i64, until: i64, sample: Vec<Sampled>) {
        let mut records = HashMap::default();
        for Sampled { flow, timestamp, weight, is_over_budget, .. } in sample {
            if is_over_budget {
                self.last_over_budget.insert(flow.clone(), timestamp);
            }
            if timestamp >= from {
                *records.entry(flow.clone()).or_default() += weight;
            }
            let last_seen = self.last_seen.entry(flow).or_default();
            *last_seen = timestamp.max(*last_seen);
        }
        self.rates.add(from, until, records);
    }

    fn forget_old(&mut self, now: i64) {
        self.last_over_budget.retain(|_, at| *at > now - WINDOW_MILLIS);
        let mut latest = Vec::from_iter(self.last_seen.drain().filter(|(_, at)| *at > now - QUIET_MILLIS));
        latest.sort_unstable_by_key(|(_, at)| std::cmp::Reverse(*at));
        self.last_seen.extend(latest.into_iter().take(MAX_FLOWS));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 10 * QUIET_MILLIS;

    fn flow(agent: &str) -> Flow {
        Flow { agent: Some(agent.into()), contract: None }
    }

    fn record(agent: &str, partition: i32, millis_ago: i64, weight: f64) -> Sampled {
        Sampled { flow: flow(agent), partition, timestamp: NOW - millis_ago, weight, is_over_budget: false }
    }

    #[test]
    fn a_first_look_counts_only_the_time_that_it_has_read_in_every_partition() {
        let mut topic = TopicTraffic::default();
        let busy = [2000, 1500, 1000, 500].map(|ago| record("busy", 0, ago, 1000.0));
        let slow = [record("gone", 1, 2 * QUIET_MILLIS, 1.0), record("quiet", 1, 60_000, 1.0)];
        topic.add_first(0, NOW, busy.into_iter().chain(slow).collect());
        topic.forget_old(NOW);
        assert_eq!(topic.rates.per_second(), HashMap::from_iter([(flow("busy"), 2.0)]));
        assert!(topic.last_seen.contains_key(&flow("quiet")) && !topic.last_seen.contains_key(&flow("gone")));
    }

    #[test]
    fn a_later_look_scales_its_sample_and_goes_by_arrival() {
        let mut topic = TopicTraffic { looked_at: NOW - 2000, ..TopicTraffic::default() };
        topic.add_new(NOW, vec![record("late", 0, 60_000, 500.0)]);
        assert_eq!(topic.rates.per_second()[&flow("late")], 250.0);
        assert!(topic.is_estimated());
    }
}

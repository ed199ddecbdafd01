//! The edges of the fleet's graph, and which of them need attention. It does no I/O.

use foldhash::HashMap;
use serde::Serialize;

use super::consumers::Pace;
use super::{RouteTraffic, SurveyedConsumer};
use crate::dlq::{Agent, KindCounts, RefusalKind};
use crate::stages::{ConsumerState, Kind};

/// A drop that has waited this long is late.
const LATE_SECONDS: f64 = 30.0;
/// The refusals over the drops that are staged meanwhile. Far more than all means that the gates work off a backlog.
const REFUSED_SHARES: std::ops::RangeInclusive<f64> = 0.5..=2.0;
/// Below this many drops a second no agent floods.
const MIN_FLOOD_RATE: f64 = 100.0;
/// An agent floods at this multiple of the median rate of the other active ones, or with this many drops waiting.
const FLOOD_FACTOR: f64 = 10.0;
const FLOOD_BACKLOG: u64 = 10_000;

/// The reason why an edge needs attention, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Alert {
    /// Drops wait for a consumer that has no member, or that finishes none.
    Stuck,
    /// These two are as in [`ConsumerState`].
    Failing,
    Held,
    OverBudget,
    Flooding,
    /// The gates refuse at least half of the drops.
    MostlyRefused,
    /// Drops are late, and it is at work.
    Behind,
}

/// What is known about one route. Each part is `None` until it has been read.
pub struct RouteCounts<'a> {
    pub route: &'a str,
    pub traffic: Option<&'a RouteTraffic>,
    pub letters: Option<&'a KindCounts>,
    pub door_refusals: Option<&'a KindCounts>,
}

/// From an agent or a stage to a contract. Rates are drops a second.
#[derive(Debug, Default, Serialize)]
pub struct ProducerEdge<'a> {
    pub route: &'a str,
    pub agent: Option<&'a str>,
    pub contract: Option<&'a str>,
    pub rate: f64,
    pub refused_rate: f64,
    /// The open letters of gates.
    pub letters: u64,
    pub door_refusals: u64,
    /// The drops that wait for a gate.
    pub lag: u64,
    pub oldest_seconds: Option<f64>,
    pub alert: Option<Alert>,
}

/// From a contract to a stage or a reader.
#[derive(Debug, Serialize)]
pub struct ConsumerEdge {
    pub route: String,
    pub name: String,
    pub contract: String,
    pub kind: Kind,
    pub state: ConsumerState,
    pub members: usize,
    /// The fault of the system that it waits out.
    pub problem: Option<String>,
    pub rate: Option<f64>,
    /// The open letters of all consumers of this name on the route.
    pub letters: u64,
    /// In offsets of the sink.
    pub lag: Option<i64>,
    pub oldest_seconds: Option<f64>,
    pub alert: Option<Alert>,
}

pub fn edges<'a>(
    routes: &[RouteCounts<'a>],
    consumers: &[SurveyedConsumer],
) -> (Vec<ProducerEdge<'a>>, Vec<ConsumerEdge>) {
    let mut producers = Vec::from_iter(routes.iter().flat_map(producer_edges));
    mark_floods(&mut producers);
    let mut accepted_rates = HashMap::<_, f64>::default();
    for edge in &producers {
        *accepted_rates.entry((edge.route, edge.contract)).or_default() += edge.rate - edge.refused_rate;
    }
    let mut letters = HashMap::<_, u64>::default();
    for route in routes {
        for (kind, count) in route.letters.into_iter().flat_map(KindCounts::iter) {
            *letters.entry((route.route, kind.stage.as_ref().map(|stage| &*stage.name))).or_default() += count;
        }
    }
    let consumers = Vec::from_iter(consumers.iter().map(|consumer| {
        let status = &consumer.status;
        let accepted_rate = accepted_rates.get(&(&*status.route, Some(&*status.contract))).copied().unwrap_or(0.0);
        let letters = letters.get(&(&*status.route, Some(&*status.name))).copied().unwrap_or(0);
        consumer_edge(consumer, accepted_rate.max(0.0), letters)
    }));
    (producers, consumers)
}

/// A drop's age at the look that found it. It may have been finished since.
fn age_in_seconds(staged_at: i64, looked_at: i64) -> f64 {
    looked_at.saturating_sub(staged_at).max(0) as f64 / 1000.0
}

/// The refusals of gates or doors. Those whose agent is not known are left out, since no filter would find just those.
fn on_edges(counts: Option<&KindCounts>) -> impl Iterator<Item = (&RefusalKind, u64)> {
    counts
        .into_iter()
        .flat_map(KindCounts::iter)
        .filter(|(kind, _)| kind.stage.is_none() && kind.agent != Agent::Uncounted)
}

fn producer_edges<'a>(counts: &RouteCounts<'a>) -> Vec<ProducerEdge<'a>> {
    // By agent and contract.
    let mut edges = HashMap::<_, ProducerEdge<'a>>::default();
    let looked_at = counts.traffic.map_or(0, |traffic| traffic.at);
    for (flow, traffic) in counts.traffic.into_iter().flat_map(|traffic| &traffic.flows) {
        let oldest_seconds = traffic.oldest_waiting.map(|millis| age_in_seconds(millis, looked_at));
        let alert = if traffic.is_over_budget {
            Some(Alert::OverBudget)
        } else if REFUSED_SHARES.contains(&(traffic.refused_rate / traffic.rate)) {
            Some(Alert::MostlyRefused)
        } else {
            (oldest_seconds > Some(LATE_SECONDS)).then_some(Alert::Behind)
        };
        let edge = ProducerEdge {
            rate: traffic.rate,
            refused_rate: traffic.refused_rate,
            lag: traffic.waiting.round() as u64,
            oldest_seconds,
            alert,
            ..ProducerEdge::default()
        };
        edges.insert((flow.agent.as_deref(), flow.contract.as_deref()), edge);
    }
    for (kind, count) in on_edges(counts.letters) {
        edges.entry((kind.agent.name(), kind.contract.as_deref())).or_default().letters += count;
    }
    for (kind, count) in on_edges(counts.door_refusals) {
        edges.entry((kind.agent.name(), kind.contract.as_deref())).or_default().door_refusals += count;
    }
    edges
        .into_iter()
        .map(|((agent, contract), edge)| ProducerEdge { route: counts.route, agent, contract, ..edge })
        .collect()
}

fn mark_floods(edges: &mut [ProducerEdge<'_>]) {
    let mut rates = Vec::from_iter(edges.iter().map(|edge| edge.rate).filter(|rate| *rate > 0.0));
    rates.sort_by(f64::total_cmp);
    // The highest rate is left out, as it is the one in question.
    rates.pop();
    let median_of_others = rates.get(rates.len() / 2);
    for edge in edges.iter_mut().filter(|edge| edge.rate >= MIN_FLOOD_RATE && edge.alert != Some(Alert::OverBudget)) {
        if edge.lag >= FLOOD_BACKLOG || median_of_others.is_some_and(|median| edge.rate >= FLOOD_FACTOR * median) {
            edge.alert = Some(Alert::Flooding);
        }
    }
}

/// `accepted_rate` is that at which its contract's drops reach the sink.
fn consumer_edge(consumer: &SurveyedConsumer, accepted_rate: f64, letters: u64) -> ConsumerEdge {
    let status = &consumer.status;
    let (rate, is_idle) = match consumer.pace {
        Pace::Unknown => (None, false),
        Pace::DropsPerSecond(rate) => (Some(rate), rate == 0.0),
        Pace::Offsets { read, written } if written > 0.0 => (Some(accepted_rate * read / written), read == 0.0),
        Pace::Offsets { read, .. } => (Some(read), read == 0.0),
    };
    let oldest_seconds =
        status.oldest_waiting.zip(consumer.measured_at).map(|(time, at)| age_in_seconds(time.timestamp_millis(), at));
    let is_late = oldest_seconds > Some(LATE_SECONDS);
    let alert = match status.state {
        ConsumerState::Failing => Some(Alert::Failing),
        ConsumerState::Held => Some(Alert::Held),
        ConsumerState::Stopped | ConsumerState::Gone => oldest_seconds.map(|_| Alert::Stuck),
        ConsumerState::Running if is_late => Some(if is_idle { Alert::Stuck } else { Alert::Behind }),
        ConsumerState::Running => None,
    };
    ConsumerEdge {
        route: status.route.clone(),
        name: status.name.clone(),
        contract: status.contract.clone(),
        kind: status.kind,
        state: status.state,
        members: status.members,
        problem: status.heartbeats.iter().find_map(|heartbeat| heartbeat.problem.clone()),
        rate,
        letters,
        lag: consumer.measured_at.map(|_| status.lag),
        oldest_seconds,
        alert,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::flow::Flow;
    use crate::fleet::traffic::FlowTraffic;
    use crate::stages::ConsumerStatus;
    use crate::testing::time;

    const NOW: i64 = 1_000_000;

    fn producer_alerts(flows: Vec<FlowTraffic>) -> Vec<Option<Alert>> {
        let flow = |number: i32| Flow { agent: Some(number.to_string()), contract: None };
        let traffic = RouteTraffic { flows: (0..).map(flow).zip(flows).collect(), at: NOW, is_estimated: false };
        let route = RouteCounts { route: "drops", traffic: Some(&traffic), letters: None, door_refusals: None };
        let (mut producers, _) = edges(&[route], &[]);
        producers.sort_by_key(|edge| edge.agent);
        producers.into_iter().map(|edge| edge.alert).collect()
    }

    fn at_rate(rate: f64) -> FlowTraffic {
        FlowTraffic { rate, ..FlowTraffic::default() }
    }

    #[test]
    fn an_agent_floods_if_it_dwarfs_the_others_or_piles_up_a_backlog() {
        assert_eq!(
            producer_alerts(vec![at_rate(500.0), at_rate(20.0), at_rate(0.0)]),
            [Some(Alert::Flooding), None, None]
        );
        assert_eq!(producer_alerts(vec![at_rate(500.0), at_rate(400.0), at_rate(1.0)]), [None; 3]);
        assert_eq!(producer_alerts(vec![at_rate(50.0), at_rate(0.1)]), [None; 2]);
        assert_eq!(producer_alerts(vec![at_rate(5000.0)]), [None]);
        assert_eq!(producer_alerts(vec![FlowTraffic { waiting: 2e4, ..at_rate(5000.0) }]), [Some(Alert::Flooding)]);
    }

    #[test]
    fn an_agent_stands_out_if_its_drops_are_refused_or_late() {
        let flows = vec![
            FlowTraffic { refused_rate: 1.0, ..at_rate(10.0) },
            FlowTraffic { refused_rate: 6.0, ..at_rate(10.0) },
            FlowTraffic { refused_rate: 1.0, is_over_budget: true, ..at_rate(10.0) },
            FlowTraffic { oldest_waiting: Some(NOW - 31_000), ..at_rate(10.0) },
        ];
        assert_eq!(
            producer_alerts(flows),
            [None, Some(Alert::MostlyRefused), Some(Alert::OverBudget), Some(Alert::Behind)]
        );
    }

    fn consumer(state: ConsumerState, waited_millis: Option<i64>, pace: Pace) -> ConsumerEdge {
        let status = ConsumerStatus {
            name: "writer".into(),
            kind: Kind::Stage,
            route: "drops".into(),
            contract: "note".into(),
            group: "writer.note".into(),
            state,
            members: 1,
            lag: 0,
            oldest_waiting: waited_millis.map(|millis| time(NOW - millis)),
            open_letters: 0,
            heartbeats: Vec::new(),
        };
        consumer_edge(&SurveyedConsumer { status, measured_at: Some(NOW), pace }, 10.0, 0)
    }

    #[test]
    fn a_consumer_is_stuck_only_if_drops_wait_and_it_finishes_none() {
        let alert = |state, waited, rate| consumer(state, waited, Pace::DropsPerSecond(rate)).alert;
        assert_eq!(alert(ConsumerState::Running, Some(31_000), 0.0), Some(Alert::Stuck));
        assert_eq!(alert(ConsumerState::Running, Some(31_000), 2.0), Some(Alert::Behind));
        assert_eq!(alert(ConsumerState::Running, Some(5000), 0.0), None);
        assert_eq!(alert(ConsumerState::Gone, Some(1), 0.0), Some(Alert::Stuck));
        assert_eq!(alert(ConsumerState::Stopped, None, 0.0), None);
    }

    #[test]
    fn a_readers_rate_leaves_out_the_offsets_of_other_contracts() {
        let pace = Pace::Offsets { read: 50.0, written: 100.0 };
        assert_eq!(consumer(ConsumerState::Running, None, pace).rate, Some(5.0));
    }
}

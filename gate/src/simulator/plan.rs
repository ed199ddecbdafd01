//! What one run holds: its size, and the faults that may happen in it.

use std::ops::Range;

use rand::prelude::*;

/// Simulated time since the start of the run.
pub(super) type Millis = u64;

/// Records are staged and faults happen until this time. After it the gates must catch up unaided.
pub(super) const CALM_AT: Millis = 20_000;

/// An event after which a gate must not simply go on from the group's offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loss {
    /// The group's offsets expire while no gate runs.
    Offsets,
    /// A staging partition deletes its oldest records, judged or not.
    Records,
    /// Staging is deleted and created again.
    Topic,
}

/// The chance of each fault, at each call to Kafka.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FaultRates {
    pub crash: f64,
    pub stop: f64,
    /// The whole process pauses, perhaps until it has been fenced.
    pub freeze: f64,
    /// The call returns only after the watchdog's timeout, or never.
    pub hang: f64,
    pub failure: f64,
    /// The call takes effect, and then fails.
    pub lost_answer: f64,
    pub rebalance: f64,
    /// At each commit.
    pub lost_markers: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub gates: usize,
    pub partitions: usize,
    pub records: usize,
    pub rates: FaultRates,
    /// Whether some records are of several megabytes.
    pub has_large_records: bool,
    /// Whether records take long enough to judge that partitions must take turns.
    pub has_costly_records: bool,
    /// The share of the records that are keyed drops.
    pub keyed_share: f64,
    /// The keyed drops that each run may have in a window.
    pub budget: Option<u32>,
    /// Whether each destination refuses large records.
    pub is_sink_small: bool,
    pub is_dead_topic_small: bool,
    /// Whether the gates see those limits in the topics' settings.
    pub are_limits_visible: bool,
    pub registry_outage: Range<Millis>,
    /// The first partition of the sink, the verdicts and the keys have no leader at these times.
    pub sink_outage: Range<Millis>,
    pub verdicts_outage: Range<Millis>,
    pub keys_outage: Range<Millis>,
    pub reload_at: Option<Millis>,
    pub partition_added_at: Option<Millis>,
    pub loss: Option<Loss>,
}

impl Plan {
    /// One gate, and no faults.
    pub fn calm() -> Self {
        Self {
            gates: 1,
            partitions: 2,
            records: 40,
            rates: FaultRates::default(),
            has_large_records: false,
            has_costly_records: false,
            keyed_share: 0.0,
            budget: None,
            is_sink_small: false,
            is_dead_topic_small: false,
            are_limits_visible: true,
            registry_outage: 0..0,
            sink_outage: 0..0,
            verdicts_outage: 0..0,
            keys_outage: 0..0,
            reload_at: None,
            partition_added_at: None,
            loss: None,
        }
    }

    /// Each kind of fault is left out of many runs, so that the frequent ones do not hide the others.
    pub fn random(rng: &mut impl Rng) -> Self {
        let mut rate = |max: f64| if rng.random_bool(0.4) { rng.random_range(0.0..max) } else { 0.0 };
        let mut rates = FaultRates {
            crash: rate(0.03),
            stop: rate(0.01),
            freeze: rate(0.02),
            hang: rate(0.01),
            failure: rate(0.05),
            lost_answer: rate(0.05),
            rebalance: rate(0.03),
            lost_markers: 0.0,
        };
        let mut gates = rng.random_range(1..=3);
        let mut loss = None;
        match rng.random_range(0..10) {
            0 | 1 => {
                // Only the transactional id that lost its markers can end the transaction; see docs/guarantees.md.
                gates = 1;
                rates.lost_markers = 0.2;
            }
            2 => loss = Some(Loss::Offsets),
            3 => loss = Some(Loss::Records),
            4 => loss = Some(Loss::Topic),
            _ => {}
        }
        // A record whose copy was lost with its marker is judged again, and the budget may by then decide otherwise.
        let has_budget = rng.random_bool(0.3) && rates.lost_markers == 0.0;
        let budget = has_budget.then(|| rng.random_range(1..4));
        Self {
            gates,
            partitions: rng.random_range(1..=4),
            records: rng.random_range(10..60),
            rates,
            has_large_records: rng.random_bool(0.5),
            has_costly_records: rng.random_bool(0.3),
            keyed_share: [0.0, 0.3, 0.8][rng.random_range(0..3)],
            budget,
            is_sink_small: rng.random_bool(0.5),
            is_dead_topic_small: rng.random_bool(0.5),
            are_limits_visible: rng.random_bool(0.4),
            registry_outage: outage(rng),
            sink_outage: outage(rng),
            verdicts_outage: outage(rng),
            keys_outage: outage(rng),
            reload_at: moment(rng),
            partition_added_at: moment(rng),
            loss,
        }
    }
}

fn moment(rng: &mut impl Rng) -> Option<Millis> {
    rng.random_bool(0.3).then(|| rng.random_range(0..CALM_AT))
}

fn outage(rng: &mut impl Rng) -> Range<Millis> {
    moment(rng).map_or(0..0, |start| start..rng.random_range(start..=CALM_AT))
}

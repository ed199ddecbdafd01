//! The last minutes of each route, so that the charts are full when a page opens.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use dropgate_gate::{Counts, Monitor};
use parking_lot::Mutex;
use serde::Serialize;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_SAMPLES: usize = 900;

/// One point of a route's charts. Rates are per second, and latencies in seconds.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Sample {
    /// Milliseconds since 1970.
    at: i64,
    accepted: f64,
    refused: f64,
    /// The rate of refusals at doors.
    door: f64,
    /// That of all gates. `None` while it is not known.
    lag: Option<i64>,
    /// Whether a fault holds any of the gate's partitions.
    is_held: bool,
    median: Option<f64>,
    p99: Option<f64>,
}

impl Sample {
    fn between(old: &Counts, new: &Counts, elapsed: Duration, at: i64) -> Self {
        let rate = |count: fn(&Counts) -> u64| (count(new) - count(old)) as f64 / elapsed.as_secs_f64();
        Self {
            at,
            accepted: rate(|counts| counts.total().accepted),
            refused: rate(|counts| counts.total().refused),
            door: rate(|counts| counts.door_refusals.values().sum()),
            lag: None,
            is_held: false,
            median: new.latency.quantile_since(&old.latency, 0.5),
            p99: new.latency.quantile_since(&old.latency, 0.99),
        }
    }
}

#[derive(Default)]
pub(crate) struct History {
    by_route: Mutex<HashMap<String, VecDeque<Sample>>>,
}

impl History {
    /// A route's samples after a time in milliseconds.
    pub fn samples_after(&self, route: &str, after: i64) -> Vec<Sample> {
        self.by_route.lock().get(route).into_iter().flatten().filter(|sample| sample.at > after).copied().collect()
    }

    fn push(&self, route: String, sample: Sample) {
        let mut by_route = self.by_route.lock();
        let samples = by_route.entry(route).or_default();
        if samples.len() == MAX_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }

    /// Takes samples until it is dropped.
    pub async fn record(&self, monitor: &Monitor) {
        let zero = Counts::default();
        let mut previous = monitor.counts();
        let mut previous_at = Instant::now();
        loop {
            tokio::time::sleep(SAMPLE_INTERVAL).await;
            let current = monitor.counts();
            let elapsed = previous_at.elapsed();
            for health in monitor.health().routes {
                let old = previous.get(&health.route).unwrap_or(&zero);
                let new = current.get(&health.route).unwrap_or(&zero);
                let lag = health.lanes().map(|lane| lane.total_lag).sum();
                let rates = Sample::between(old, new, elapsed, dropgate_bus::now_millis());
                self.push(health.route, Sample { lag, is_held: !health.ready, ..rates });
            }
            previous = current;
            previous_at = Instant::now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn door_refusals(count: u64) -> Counts {
        let mut counts = Counts::default();
        counts.door_refusals.insert("note".into(), count);
        counts
    }

    #[test]
    fn a_rate_is_of_the_interval_alone_and_an_idle_one_has_no_latency() {
        let sample = Sample::between(&door_refusals(100), &door_refusals(110), Duration::from_secs(2), 0);
        assert_eq!(sample.door, 5.0);
        assert_eq!(sample.median, None);
    }

    #[test]
    fn each_route_keeps_only_its_newest_samples() {
        let history = History::default();
        let zero = Counts::default();
        for at in 1..=1000 {
            history.push("drops".into(), Sample::between(&zero, &zero, SAMPLE_INTERVAL, at));
        }
        let times = |route, after| Vec::from_iter(history.samples_after(route, after).iter().map(|sample| sample.at));
        assert_eq!(times("drops", 0), Vec::from_iter(101..=1000));
        assert_eq!(times("drops", 998), [999, 1000]);
        assert!(times("other", 0).is_empty());
    }
}

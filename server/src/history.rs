//! The last minutes of each route, so that the charts are full when a page opens.

use parking_lot::Mutex;
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use dropgate_gate::{Counts, Monitor};
use serde::Serialize;

const STEP: Duration = Duration::from_secs(1);
const KEPT: usize = 900;

/// The rates are for a second, and the latencies in seconds.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Sample {
    at: i64,
    accepted: f64,
    refused: f64,
    door: f64,
    lag: i64,
    median: Option<f64>,
    p99: Option<f64>,
}

#[derive(Default)]
pub(crate) struct History(Mutex<HashMap<String, VecDeque<Sample>>>);

impl History {
    /// Those after a time, in milliseconds.
    pub fn of(&self, route: &str, after: i64) -> Vec<Sample> {
        self.0.lock().get(route).into_iter().flatten().filter(|sample| sample.at > after).copied().collect()
    }

    pub async fn record(&self, monitor: &Monitor) {
        let (mut before, mut then, none) = (monitor.counts(), Instant::now(), Counts::default());
        loop {
            tokio::time::sleep(STEP).await;
            let (counts, seconds) = (monitor.counts(), then.elapsed().as_secs_f64());
            for route in monitor.health().routes {
                let [old, new] = [&before, &counts].map(|all| all.get(&route.route).unwrap_or(&none));
                let rate = |of: fn(&Counts) -> u64| (of(new) - of(old)) as f64 / seconds;
                let sample = Sample {
                    at: dropgate_bus::now_millis(),
                    accepted: rate(|counts| counts.total().accepted),
                    refused: rate(|counts| counts.total().refused),
                    door: rate(|counts| counts.door_refusals.values().sum()),
                    lag: route.lanes().flat_map(|lane| lane.lag.values()).sum(),
                    median: new.latency.quantile_since(&old.latency, 0.5),
                    p99: new.latency.quantile_since(&old.latency, 0.99),
                };
                let mut all = self.0.lock();
                let samples = all.entry(route.route).or_default();
                samples.drain(..samples.len().saturating_sub(KEPT - 1));
                samples.push_back(sample);
            }
            (before, then) = (counts, Instant::now());
        }
    }
}

//! The budget that some runs have for their keyed drops, and what must hold of it.

use std::time::Duration;

use dropgate_config::{Budget, Route};
use dropgate_records::RecordView;

use super::cluster::{Cluster, Expected};
use super::transactions::Log;

const WINDOW_MILLIS: i64 = 8000;

/// The `run_id` of the drop with this `drop_id`.
pub(super) fn run_of(drop: u8) -> u8 {
    drop % 2
}

pub(super) fn route(cluster: &Cluster) -> Route {
    let window = Duration::from_millis(WINDOW_MILLIS as u64);
    let budget = cluster.plan.budget.map(|drops| Budget { per: "run_id".into(), drops, window });
    Route { budgets: Vec::from_iter(budget), ..cluster.project().config.routes[0].clone() }
}

struct Judged {
    number: usize,
    run: u8,
    staged_at: i64,
}

/// The most of `accepted` that share the drop's run, and one span of this length with it.
fn fullest_span(accepted: &[Judged], drop: &Judged, millis: i64) -> usize {
    let times = Vec::from_iter(accepted.iter().filter(|other| other.run == drop.run).map(|other| other.staged_at));
    let spans = times.iter().chain([&drop.staged_at]).map(|start| *start..start + millis);
    let around = spans.filter(|span| span.contains(&drop.staged_at));
    around.map(|span| times.iter().filter(|time| span.contains(time)).count()).max().unwrap_or(0)
}

/// Checks that the sink holds a full budget around each drop that was refused for it.
pub(super) fn check_budget(cluster: &mut Cluster) {
    let Some(budget) = cluster.plan.budget.map(|drops| drops as usize) else { return };
    let mut accepted = Vec::new();
    let mut refused = Vec::new();
    for &log in cluster.transactions.logs.keys().filter(|log| matches!(log, Log::Sink(_) | Log::Dead(_))) {
        for (_, output) in cluster.transactions.read(log) {
            let staged = &cluster.staged[output.number];
            let Expected::Keyed { drop, .. } = staged.expected else { continue };
            let judged = Judged { number: output.number, run: run_of(drop), staged_at: staged.record.timestamp() };
            match output.reason.as_deref() {
                None if !staged.is_genuine_replay => accepted.push(judged),
                Some("over_budget") => refused.push(judged),
                _ => {}
            }
        }
    }
    for drop in &refused {
        assert!(!cluster.staged[drop.number].is_genuine_replay, "the replay {} is held to the budget", drop.number);
        assert!(
            fullest_span(&accepted, drop, WINDOW_MILLIS) >= budget,
            "record {} is refused below the budget",
            drop.number
        );
    }
    cluster.coverage.over_budget += refused.len() as u64;
    let beyond = accepted.iter().filter(|drop| fullest_span(&accepted, drop, WINDOW_MILLIS * 9 / 10) > budget);
    cluster.coverage.passed_beyond_budget += beyond.count() as u64;
}

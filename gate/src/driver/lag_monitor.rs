//! The checks that run beside the workers, so that the gate still knows its state when they are stuck.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{Admin, Backlog, BusError};
use dropgate_config::Route;

use super::lane::{GroupLag, Lane};
use super::shared::Shared;

const LAG_INTERVAL: Duration = Duration::from_secs(5);
/// The most that it grows to for an idle lane.
const MAX_LAG_INTERVAL: Duration = Duration::from_secs(60);
const REGISTRY_INTERVAL: Duration = Duration::from_secs(10);

pub(super) fn watch_lag(lane: &Lane, admin: &Admin) {
    let idle_interval = lane.shared.pace.between(LAG_INTERVAL, MAX_LAG_INTERVAL);
    let mut measured_at = Instant::now();
    while !lane.shared.stop.wait(LAG_INTERVAL) {
        let had_backlog = lane.lag.load().waiting.values().any(|waiting| !waiting.is_empty());
        if had_backlog || measured_at.elapsed() >= idle_interval || !lane.is_idle_since(measured_at) {
            measured_at = Instant::now();
            // The workers report a broker that is away. What was last seen keeps ageing meanwhile.
            let _ = measure_lag(lane, admin);
        }
    }
}

fn measure_lag(lane: &Lane, admin: &Admin) -> Result<(), BusError> {
    let Route { group, staging, .. } = &lane.route;
    let Some(layout) = admin.layout(staging)? else { return Ok(()) };
    let committed = admin.group_offsets(group, staging, layout.partitions())?;
    lane.update_open_questions(|questions| questions.close_moved(&committed));
    let stored = |partition: i32| {
        layout.has_leader[partition as usize].then(|| admin.stored_offsets(staging, partition).ok())?
    };
    let Backlog(waiting) = Backlog::past(&committed, stored);
    // Only a record that was there at the last look is worth fetching for its timestamp.
    let before = lane.lag.load_full();
    let mut still_waiting = waiting.clone();
    still_waiting.retain(|partition, now| before.waiting.get(partition).is_some_and(|then| now.start < then.end));
    let oldest_millis = Backlog(still_waiting).oldest(&lane.shared.config, &lane.route.staging)?;
    lane.lag.store(Arc::new(GroupLag { waiting, oldest_millis }));
    Ok(())
}

pub(super) fn watch_registry(shared: &Shared) {
    while !shared.stop.wait(REGISTRY_INTERVAL) {
        let probed = shared.project.load_full().registry.probe(&shared.config.routes[0].staging);
        shared.registry_problem.store(Arc::new(probed.err().map(|problem| problem.to_string())));
    }
}

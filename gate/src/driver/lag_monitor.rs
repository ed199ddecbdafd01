//! The checks that run beside the workers, so that the gate still knows its state when they are stuck.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{Backlog, BusError, GroupOffsets};

use super::lane::{GroupLag, Lane};
use super::shared::Shared;

const LAG_INTERVAL: Duration = Duration::from_secs(5);
/// The same for an idle lane among many, since each look needs a new client.
const IDLE_LAG_INTERVAL: Duration = Duration::from_mins(5);
const REGISTRY_INTERVAL: Duration = Duration::from_secs(10);

pub(super) fn watch_lag(lane: &Lane) {
    let idle_interval = if lane.shared.pace.has_many_routes() { IDLE_LAG_INTERVAL } else { LAG_INTERVAL };
    let mut measured_at = Instant::now();
    let mut client = None;
    while !lane.shared.stop.wait(LAG_INTERVAL) {
        let had_backlog = lane.lag.load().waiting.values().any(|waiting| !waiting.is_empty());
        let is_idle = !had_backlog && lane.is_idle_since(measured_at);
        if is_idle && measured_at.elapsed() < idle_interval {
            // Its threads would cost more than a new client does.
            client = None;
            continue;
        }
        measured_at = Instant::now();
        // Not the shared admin client: librdkafka aborts the process if a coordinator is lost during its request for offsets.
        let opened = client.map_or_else(|| GroupOffsets::open(&lane.shared.config, &lane.route), Ok);
        // The workers report a broker that is away. What was last seen keeps ageing meanwhile.
        client = opened.ok().filter(|offsets| measure_lag(lane, offsets).is_ok());
    }
}

fn measure_lag(lane: &Lane, offsets: &GroupOffsets) -> Result<(), BusError> {
    let committed = offsets.judged_until()?;
    lane.update_open_questions(|questions| questions.close_moved(&committed));
    let Backlog(waiting) = offsets.backlog_past(&committed);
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

//! The checks that run beside the workers, so that the gate still knows its state when they are stuck.

use std::ops::Range;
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
    // The first look comes at once, since a backlog is most likely at the start.
    let mut pause = Duration::ZERO;
    while !lane.shared.stop.wait(std::mem::replace(&mut pause, LAG_INTERVAL)) {
        let last = lane.lag.load_full();
        let was_drained = last.is_current && last.waiting.values().all(Range::is_empty);
        let is_idle = was_drained && lane.is_idle_since(measured_at);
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
        if client.is_none() {
            lane.lag.store(GroupLag { is_current: false, ..GroupLag::clone(&last) }.into());
        }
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
    lane.lag.store(Arc::new(GroupLag { is_current: true, waiting, oldest_millis }));
    Ok(())
}

pub(super) fn watch_registry(shared: &Shared) {
    while !shared.stop.wait(REGISTRY_INTERVAL) {
        let probed = shared.project.load_full().registry.probe(&shared.config.routes[0].staging);
        shared.registry_problem.store(Arc::new(probed.err().map(|problem| problem.to_string())));
    }
}

//! What the gate sees from outside its sessions, so that it still knows when they are stuck.

use std::collections::BTreeMap;
use std::time::Duration;

use dropgate_bus::{Backlog, BusError, GroupOffsets};

use crate::lane::Lane;
use crate::shared::Shared;

const BACKLOG_EVERY: Duration = Duration::from_secs(5);
const REGISTRY_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Waiting {
    /// By partition: the end of the topic, and how many offsets wait.
    pub offsets: BTreeMap<i32, (i64, i64)>,
    /// The time of the oldest record that has waited through two looks.
    pub oldest: Option<i64>,
}

pub(crate) fn watch_backlog(lane: &Lane) {
    let (config, mut onlooker) = (&lane.shared.config, None);
    while !lane.shared.stop.wait(BACKLOG_EVERY) {
        let mut look = || {
            let open = onlooker.take().map_or_else(|| GroupOffsets::open(config, &lane.route), Ok)?;
            let judged = open.judged_until()?;
            lane.open_questions.lock().close_moved(&judged);
            let Backlog(mut waiting) = open.backlog_past(&judged);
            let offsets =
                waiting.iter().map(|(partition, range)| (*partition, (range.end, range.end - range.start))).collect();
            let before = lane.waiting.lock().offsets.clone();
            waiting.retain(|partition, range| before.get(partition).is_some_and(|(end, _)| range.start < *end));
            *lane.waiting.lock() = Waiting { offsets, oldest: Backlog(waiting).oldest(config, &lane.route.staging)? };
            onlooker = Some(open);
            Ok::<_, BusError>(())
        };
        // The sessions report a broker that is away. What was last seen keeps ageing meanwhile.
        look().unwrap_or_default();
    }
}

pub(crate) fn watch_registry(shared: &Shared) {
    while !shared.stop.wait(REGISTRY_EVERY) {
        let problem = shared.project().registry.probe(&shared.config.routes[0].staging).err();
        *shared.registry_problem.lock() = problem.map(|problem| problem.0);
    }
}

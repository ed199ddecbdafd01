//! The thread that keeps one lane running: it surveys the topics, starts the workers, and replaces one that hangs.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use dropgate_bus::{Admin, BusError, Scan};

use super::lane::Lane;
use super::offsets::settled_offsets;
use super::provision::Prepared;
use super::survey::survey;
use super::{key_log, lag_monitor, worker_thread};
use crate::GateError;
use crate::core::{Generation, OpenQuestions, SharedBudgets, Topology, WorkerSettings};

const SURVEY_INTERVAL: Duration = Duration::from_secs(2);
/// The same while a partition waits for its destination.
const URGENT_SURVEY_INTERVAL: Duration = Duration::from_millis(250);
/// The most that it grows to for an idle lane.
const MAX_SURVEY_INTERVAL: Duration = Duration::from_secs(30);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

const HANGS: &str = "a call to Kafka hangs; starting again with new clients";

pub(super) fn supervise(lane: &Arc<Lane>, admin: &Admin, prepared: Prepared) {
    let shared = &lane.shared;
    let settings = WorkerSettings {
        route: lane.route.clone(),
        gate_id: shared.options.id.clone(),
        start_from: shared.options.start_from.clone(),
        is_new_route: prepared.is_new,
        is_retention_behind: prepared.is_retention_behind,
        idle_wait: shared.pace.between(WorkerSettings::MIN_IDLE_WAIT, WorkerSettings::MAX_IDLE_WAIT),
        budgets: SharedBudgets::default(),
    };
    while let Err(cause) = update_topology(lane, admin).and_then(|found| find_open_questions(lane, &settings, &found)) {
        lane.report_topics(Some(cause.to_string()));
        if shared.stop.wait(Duration::from_millis(100)) {
            return;
        }
    }
    lane.report_topics(None);
    let watched = lane.clone();
    shared.spawn_or_stop("lag monitor", move || lag_monitor::watch_lag(&watched));
    if !lane.route.observes && !lane.route.is_replay_lane() {
        let followed = lane.clone();
        shared.spawn_or_stop("key log", move || key_log::follow(&followed));
    }

    let name = format!("route {}", lane.route.name);
    let start_worker = |slot: usize, generation: Generation| {
        let lane = lane.clone();
        let settings = settings.clone();
        shared.spawn_or_stop(&name, move || worker_thread::run(&lane, slot, generation, settings))
    };
    let mut workers = Vec::from_iter((0..lane.slots.len()).map(|slot| start_worker(slot, Generation::default())));
    let idle_interval = shared.pace.between(SURVEY_INTERVAL, MAX_SURVEY_INTERVAL);
    let mut surveyed_at = Instant::now();
    while !shared.stop.wait(survey_interval(lane)) {
        for (slot, worker) in workers.iter_mut().enumerate() {
            if worker.as_ref().is_none_or(JoinHandle::is_finished) {
                shared.stop.request(Err(GateError::Thread { name: name.clone() }));
            } else if let Some(generation) = lane.slots[slot].replace_if_silent(HANGS) {
                tracing::warn!(route = lane.route.name, "{HANGS}");
                *worker = start_worker(slot, generation);
            }
        }
        if surveyed_at.elapsed() >= idle_interval
            || survey_interval(lane) < SURVEY_INTERVAL
            || !lane.is_idle_since(surveyed_at)
        {
            surveyed_at = Instant::now();
            lane.report_topics(update_topology(lane, admin).err().map(|cause| cause.to_string()));
        }
    }
    let deadline = Instant::now() + STOP_TIMEOUT;
    while workers.iter().flatten().any(|worker| !worker.is_finished()) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(5));
    }
}

fn survey_interval(lane: &Lane) -> Duration {
    let is_in_order = lane.topology.load().as_ref().is_some_and(|topology| {
        topology.keys().is_none_or(|keys| keys.has_leader)
            && (0..topology.staging_partitions as i32)
                .all(|partition| topology.obstacle(&lane.route, partition).is_none())
    });
    if is_in_order { SURVEY_INTERVAL } else { URGENT_SURVEY_INTERVAL }
}

fn update_topology(lane: &Lane, admin: &Admin) -> Result<Arc<Topology>, BusError> {
    let topology = Arc::new(survey(admin, &lane.shared.config, &lane.route)?);
    lane.topology.store(Some(topology.clone()));
    Ok(topology)
}

fn find_open_questions(lane: &Lane, settings: &WorkerSettings, topology: &Topology) -> Result<(), BusError> {
    if settings.start_from.is_empty() && !settings.is_new_route {
        return Ok(());
    }
    let committed = settled_offsets(lane)?;
    let stored = Scan::extent(&lane.shared.config, &lane.route.staging)?;
    let found = OpenQuestions::find(stored.into_values().zip(committed), topology.ids);
    lane.update_open_questions(|questions| *questions = found);
    Ok(())
}

//! Keeps one route running: watches its topics, starts session after session, and abandons one that hangs.

use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use dropgate_bus::Admin;

use crate::lane::{Lane, Pulse};
use crate::provision::Prepared;
use crate::shared::big_stack;
use crate::start::OpenQuestions;
use crate::topology::Topology;
use crate::{GateError, lookout, session};

/// Longer than any call that honours its timeout. librdkafka has been seen to overrun one by minutes.
const STALL: Duration = Duration::from_secs(15);
const SURVEY_EVERY: Duration = Duration::from_secs(2);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) fn supervise(lane: &Arc<Lane>, admin: &Admin, prepared: Prepared) {
    let stop = &lane.shared.stop;
    lane.prepared.get_or_init(|| prepared);
    while survey(lane, admin).and_then(|()| note_open_questions(lane)).is_none() {
        if stop.wait(Duration::from_millis(100)) {
            return;
        }
    }
    let (watched, read) = (lane.clone(), lane.clone());
    thread::spawn(move || lookout::watch_backlog(&watched));
    thread::spawn(move || read.ledger.serve(&read.shared, &read.route.ledger));
    let mut threads = Vec::from_iter(lane.pulses.iter().map(|slot| spawn_sessions(lane, slot, session::STARTING)));
    loop {
        let all_well = lane.topology.lock().as_ref().is_some_and(|topology| {
            (0..topology.staging_partitions as i32).all(|partition| topology.obstacle(&lane.route, partition).is_none())
        });
        if stop.wait(if all_well { SURVEY_EVERY } else { SURVEY_EVERY / 8 }) {
            break;
        }
        for (slot, sessions) in lane.pulses.iter().zip(&mut threads) {
            let pulse = slot.lock().clone();
            if sessions.as_ref().is_none_or(JoinHandle::is_finished) {
                stop.request(Err(GateError::Internal(format!(
                    "the thread of the route `{}` has failed",
                    lane.route.name
                ))));
            } else if pulse.last_beat.lock().elapsed() > STALL {
                const STALLED: &str = "a call to Kafka hangs; starting again with new clients";
                tracing::warn!(route = lane.route.name, "{STALLED}");
                pulse.abandoned.store(true, Ordering::SeqCst);
                *sessions = spawn_sessions(lane, slot, STALLED);
            }
        }
        survey(lane, admin);
    }
    let deadline = Instant::now() + STOP_TIMEOUT;
    while threads.iter().flatten().any(|thread| !thread.is_finished()) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(5));
    }
}

fn survey(lane: &Lane, admin: &Admin) -> Option<()> {
    let surveyed = Topology::survey(admin, &lane.shared.config, &lane.route);
    let surveyed = surveyed.map(|topology| *lane.topology.lock() = Some(Arc::new(topology)));
    lane.report_topics(surveyed.clone());
    surveyed.ok()
}

fn note_open_questions(lane: &Lane) -> Option<()> {
    let found = OpenQuestions::find(lane).inspect_err(|cause| lane.report_topics(Err(cause.clone())));
    *lane.open_questions.lock() = found.ok()?;
    Some(())
}

fn spawn_sessions(lane: &Arc<Lane>, slot: &Mutex<Arc<Pulse>>, problem: &str) -> Option<JoinHandle<()>> {
    let (lane, pulse) = (lane.clone(), Pulse::new(slot.lock().member_id.clone(), problem));
    *slot.lock() = pulse.clone();
    let thread = big_stack().name(format!("route {}", lane.route.name));
    thread.spawn(move || session::run_until_stopped(&lane, &pulse)).ok()
}

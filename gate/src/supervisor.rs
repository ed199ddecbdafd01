//! Keeps one route running: watches its topics, starts session after session, and abandons one that hangs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use dropgate_bus::{Admin, BusError, Route, now_millis};

use crate::lookout::Waiting;
use crate::service::Shared;
use crate::topics::Topology;
use crate::{GateError, LaneHealth, session};

/// Longer than any call that honours its timeout. librdkafka has been seen to overrun one by minutes.
const STALL: Duration = Duration::from_secs(15);
const SURVEY_EVERY: Duration = Duration::from_secs(2);
const STOP_PATIENCE: Duration = Duration::from_secs(5);

/// Rules recurse, and so do the walk and the schema parser.
pub(crate) fn big_stack() -> thread::Builder {
    thread::Builder::new().stack_size(16 << 20)
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One lane of a route.
pub(crate) struct RouteState {
    pub shared: Arc<Shared>,
    pub route: Route,

    pub topology: Mutex<Option<Arc<Topology>>>,
    /// The partitions for which `--start-from` still counts: those that were there at the start, until each has begun.
    pub may_be_told_where: Mutex<BTreeSet<i32>>,
    pub waiting: Mutex<Waiting>,
    topics_problem: Mutex<Option<String>>,
    /// One for each thread. To Kafka each is a gate of its own.
    pulses: Vec<Mutex<Arc<Pulse>>>,
}

/// How a session thread tells that it is alive, and how it fares. One that was abandoned keeps its own, unread.
pub(crate) struct Pulse {
    pub member_id: String,
    last_beat: Mutex<Instant>,
    abandoned: AtomicBool,
    pub report: Mutex<Report>,
}

#[derive(Default)]
pub(crate) struct Report {
    pub problem: Option<String>,
    pub lag: BTreeMap<i32, i64>,
    pub held: BTreeMap<i32, String>,
}

impl Pulse {
    fn new(member_id: String, problem: &str) -> Arc<Self> {
        let report = Mutex::new(Report { problem: Some(problem.into()), ..Report::default() });
        Arc::new(Self { member_id, last_beat: Mutex::new(Instant::now()), abandoned: AtomicBool::new(false), report })
    }

    /// Fails once another thread has taken over, whose clients this one must not fence.
    pub fn beat(&self) -> Result<(), BusError> {
        *lock(&self.last_beat) = Instant::now();
        if self.abandoned.load(Ordering::SeqCst) { Err(BusError("the session was abandoned".into())) } else { Ok(()) }
    }
}

impl RouteState {
    pub fn new(shared: Arc<Shared>, route: Route) -> Self {
        // Each session keeps two more threads busy, which fetch and send.
        let by_cores = || thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
        let is_light = route.is_built_in() || route.is_replay_lane() || shared.config.embedded;
        let threads = if is_light { 1 } else { shared.config.threads.unwrap_or_else(by_cores) };
        let member_id = |number| {
            if number == 0 { shared.options.id.clone() } else { format!("{}.thread-{number}", shared.options.id) }
        };
        Self {
            pulses: (0..threads).map(|number| Mutex::new(Pulse::new(member_id(number), session::STARTING))).collect(),
            shared,
            route,
            topology: Mutex::default(),
            may_be_told_where: Mutex::default(),
            waiting: Mutex::default(),
            topics_problem: Mutex::default(),
        }
    }

    pub fn health(&self) -> LaneHealth {
        let mut health = LaneHealth { topic: self.route.staging.clone(), ..LaneHealth::default() };
        health.problem = lock(&self.topics_problem).clone();
        for pulse in self.pulses.iter().map(|pulse| lock(pulse).clone()) {
            let report = lock(&pulse.report);
            health.problem = health.problem.or(report.problem.clone());
            health.lag.extend(&report.lag);
            health.held.extend(report.held.clone());
        }
        health.retention_seconds =
            lock(&self.topology).as_ref().and_then(|seen| Some(seen.staging_retention?.as_secs()));
        let waiting = lock(&self.waiting);
        // A session knows a partition's end only from its fetches.
        for (partition, lag) in &mut health.lag {
            if health.problem.is_some() || health.held.contains_key(partition) {
                *lag = waiting.offsets.get(partition).map_or(0, |(_, count)| *count).max(*lag);
            }
        }
        health.lag_seconds =
            waiting.oldest.map_or(0.0, |time| now_millis().saturating_sub(time).max(0) as f64 / 1000.0);
        health
    }

    pub fn report_topics(&self, outcome: Result<(), BusError>) {
        let problem = outcome.err().map(|error| error.0);
        let before = std::mem::replace(&mut *lock(&self.topics_problem), problem.clone());
        if let Some(cause) = problem.filter(|problem| Some(problem) != before.as_ref()) {
            tracing::warn!(route = self.route.name, cause, "waiting for the topics");
        }
    }
}

pub(crate) fn supervise(state: &Arc<RouteState>, admin: &Admin) {
    let stop = &state.shared.stop;
    while survey(state, admin).is_none() {
        if stop.wait(Duration::from_millis(100)) {
            return;
        }
    }
    let partitions = lock(&state.topology).as_ref().map_or(0, |topology| topology.staging_partitions);
    *lock(&state.may_be_told_where) = (0..partitions as i32).collect();
    let mut threads = Vec::from_iter(state.pulses.iter().map(|slot| spawn_sessions(state, slot, session::STARTING)));
    loop {
        let all_well = lock(&state.topology).as_ref().is_some_and(|topology| {
            (0..topology.staging_partitions as i32)
                .all(|partition| topology.obstacle(&state.route, partition).is_none())
        });
        if stop.wait(if all_well { SURVEY_EVERY } else { SURVEY_EVERY / 8 }) {
            break;
        }
        for (slot, sessions) in state.pulses.iter().zip(&mut threads) {
            let pulse = lock(slot).clone();
            if sessions.as_ref().is_none_or(JoinHandle::is_finished) {
                stop.request(Err(GateError::Internal(format!(
                    "the thread of the route `{}` has failed",
                    state.route.name
                ))));
            } else if lock(&pulse.last_beat).elapsed() > STALL {
                const STALLED: &str = "a call to Kafka hangs; starting again with new clients";
                tracing::warn!(route = state.route.name, "{STALLED}");
                pulse.abandoned.store(true, Ordering::SeqCst);
                *sessions = spawn_sessions(state, slot, STALLED);
            }
        }
        survey(state, admin);
    }
    let deadline = Instant::now() + STOP_PATIENCE;
    while threads.iter().flatten().any(|thread| !thread.is_finished()) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(5));
    }
}

fn survey(state: &RouteState, admin: &Admin) -> Option<()> {
    let surveyed = Topology::survey(admin, &state.shared.config, &state.route);
    let surveyed = surveyed.map(|topology| *lock(&state.topology) = Some(Arc::new(topology)));
    state.report_topics(surveyed.clone());
    surveyed.ok()
}

fn spawn_sessions(state: &Arc<RouteState>, slot: &Mutex<Arc<Pulse>>, problem: &str) -> Option<JoinHandle<()>> {
    let (state, pulse) = (state.clone(), Pulse::new(lock(slot).member_id.clone(), problem));
    *lock(slot) = pulse.clone();
    let thread = big_stack().name(format!("route {}", state.route.name));
    thread.spawn(move || session::run_until_stopped(&state, &pulse)).ok()
}

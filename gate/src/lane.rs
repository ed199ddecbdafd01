//! What the supervisor, the sessions and the monitor know of one staging topic.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Instant;

use dropgate_bus::{BusError, now_millis};
use dropgate_config::Route;

use crate::ledger_watch::LedgerWatch;
use crate::lookout::Waiting;
use crate::provision::Prepared;
use crate::shared::Shared;
use crate::start::OpenQuestions;
use crate::topology::Topology;
use crate::{LaneHealth, session};

/// One lane of a route.
pub(crate) struct Lane {
    pub shared: Arc<Shared>,
    pub route: Route,

    pub topology: Mutex<Option<Arc<Topology>>>,
    pub prepared: OnceLock<Prepared>,
    pub open_questions: Mutex<OpenQuestions>,
    pub ledger: LedgerWatch,
    pub waiting: Mutex<Waiting>,
    topics_problem: Mutex<Option<String>>,
    /// One for each thread. To Kafka each is a gate of its own.
    pub pulses: Vec<Mutex<Arc<Pulse>>>,
}

/// How a session thread tells that it is alive, and how it fares. One that was abandoned keeps its own, unread.
pub(crate) struct Pulse {
    pub member_id: String,
    pub last_beat: Mutex<Instant>,
    pub abandoned: AtomicBool,
    pub report: Mutex<Report>,
}

#[derive(Default)]
pub(crate) struct Report {
    pub problem: Option<String>,
    pub lag: BTreeMap<i32, i64>,
    pub held: BTreeMap<i32, String>,
}

impl Pulse {
    pub fn new(member_id: String, problem: &str) -> Arc<Self> {
        let report = Mutex::new(Report { problem: Some(problem.into()), ..Report::default() });
        Arc::new(Self { member_id, last_beat: Mutex::new(Instant::now()), abandoned: AtomicBool::new(false), report })
    }

    pub fn transactional_id(&self, route: &Route) -> String {
        format!("{}.{}", route.group, self.member_id)
    }

    /// Fails once another thread has taken over, whose clients this one must not fence.
    pub fn beat(&self) -> Result<(), BusError> {
        *self.last_beat.lock() = Instant::now();
        if self.abandoned.load(Ordering::SeqCst) {
            Err(BusError::failed("go on", "the session was abandoned"))
        } else {
            Ok(())
        }
    }
}

impl Lane {
    pub fn new(shared: Arc<Shared>, route: Route) -> Self {
        // Each session keeps two more threads busy, which fetch and send.
        let by_cores = || thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
        let is_light = route.is_built_in() || route.is_replay_lane() || !shared.config.backend.is_durable;
        let threads = if is_light { 1 } else { shared.config.threads.unwrap_or_else(by_cores) };
        let member_id = |number| {
            if number == 0 { shared.options.id.clone() } else { format!("{}.thread-{number}", shared.options.id) }
        };
        Self {
            pulses: (0..threads).map(|number| Mutex::new(Pulse::new(member_id(number), session::STARTING))).collect(),
            shared,
            route,
            topology: Mutex::default(),
            prepared: OnceLock::new(),
            open_questions: Mutex::default(),
            ledger: LedgerWatch::default(),
            waiting: Mutex::default(),
            topics_problem: Mutex::default(),
        }
    }

    pub fn is_new(&self) -> bool {
        self.prepared.get().is_some_and(|prepared| prepared.is_new)
    }

    pub fn is_retention_behind(&self) -> bool {
        self.prepared.get().is_some_and(|prepared| prepared.is_retention_behind)
    }

    pub fn health(&self) -> LaneHealth {
        let mut health = LaneHealth { topic: self.route.staging.clone(), ..LaneHealth::default() };
        health.problem = self.topics_problem.lock().clone();
        for pulse in self.pulses.iter().map(|pulse| pulse.lock().clone()) {
            let report = pulse.report.lock();
            health.problem = health.problem.or(report.problem.clone());
            health.lag.extend(&report.lag);
            health.held.extend(report.held.clone());
        }
        health.retention_seconds =
            self.topology.lock().as_ref().and_then(|seen| Some(seen.staging_retention?.as_secs()));
        let waiting = self.waiting.lock();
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
        let problem = outcome.err().map(|error| error.to_string());
        let before = std::mem::replace(&mut *self.topics_problem.lock(), problem.clone());
        if let Some(cause) = problem.filter(|problem| Some(problem) != before.as_ref()) {
            tracing::warn!(route = self.route.name, cause, "waiting for the topics");
        }
    }
}

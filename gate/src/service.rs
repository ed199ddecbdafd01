//! Starting, watching and stopping a gate.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use dropgate_bus::{Admin, BusError, Project};

use crate::health::{Health, RouteHealth};
use crate::metrics::Metrics;
use crate::start::StartFrom;
use crate::supervisor::{RouteState, supervise};
use crate::topics;

/// Why a gate stopped by itself. Each of these needs a person.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GateError {
    #[error("{}", .0.join("\n"))]
    UnsafeTopics(Vec<String>),
    #[error("the gate will not guess where to start:\n  {}\nSay where with --start-from: `resume` (after the last record that was forwarded), `earliest`, `latest`, or TOPIC/PARTITION/OFFSET.", .0.join("\n  "))]
    NeedsStart(Vec<String>),
    #[error("{0}")]
    Internal(String),
}

/// What ends a step of the gate's work.
pub(crate) enum Fault {
    /// The gate tries again.
    Passing(BusError),
    Fatal(GateError),
}

impl From<BusError> for Fault {
    fn from(error: BusError) -> Self {
        Self::Passing(error)
    }
}

pub struct GateOptions {
    /// Unique among the running gates, and the same after a restart.
    pub id: String,
    pub start_from: Vec<StartFrom>,
}

/// Whether the gate has been told to stop, or has a reason to.
#[derive(Default)]
pub(crate) struct Stop {
    outcome: Mutex<Option<Result<(), GateError>>>,
    changed: Condvar,
}

impl Stop {
    pub fn request(&self, outcome: Result<(), GateError>) {
        self.outcome.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(outcome);
        self.changed.notify_all();
    }

    /// Sleeps for `time`, unless a stop is requested. Tells whether one is.
    pub fn wait(&self, time: Duration) -> bool {
        let outcome = self.outcome.lock().unwrap_or_else(PoisonError::into_inner);
        self.changed
            .wait_timeout_while(outcome, time, |outcome| outcome.is_none())
            .unwrap_or_else(PoisonError::into_inner)
            .0
            .is_some()
    }

    pub fn is_requested(&self) -> bool {
        self.outcome.lock().unwrap_or_else(PoisonError::into_inner).is_some()
    }
}

/// What all routes of a gate share.
pub(crate) struct Shared {
    pub project: Arc<Project>,
    pub options: GateOptions,
    pub metrics: Metrics,
    pub stop: Stop,
}

/// A gate's metrics and health, and its stop button.
#[derive(Clone)]
pub struct Monitor {
    shared: Arc<Shared>,
    routes: Vec<Arc<RouteState>>,
}

impl Monitor {
    pub fn health(&self) -> Health {
        let routes: Vec<RouteHealth> = self.routes.iter().map(|route| route.health()).collect();
        let stopping = self.shared.stop.is_requested();
        Health {
            ready: !stopping && routes.iter().all(|route| route.ready),
            stopping,
            gate: self.shared.options.id.clone(),
            routes,
        }
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> String {
        self.shared.metrics.render(&self.health())
    }

    /// Asks the gate to commit what it has in hand and to leave its groups.
    pub fn stop(&self) {
        self.shared.stop.request(Ok(()));
    }
}

pub struct Gate {
    pub monitor: Monitor,
    thread: JoinHandle<()>,
}

impl Gate {
    /// Returns at once. If Kafka is not there yet, the gate waits for it and says so in its health.
    pub fn start(project: Arc<Project>, options: GateOptions) -> Self {
        let shared = Arc::new(Shared { project, options, metrics: Metrics::new(), stop: Stop::default() });
        let routes =
            shared.project.config.routes.iter().map(|route| Arc::new(RouteState::new(shared.clone(), route))).collect();
        let monitor = Monitor { shared, routes };
        let running = monitor.clone();
        Self { monitor, thread: thread::spawn(move || run(&running)) }
    }

    /// Blocks until the gate has stopped.
    pub fn wait(self) -> Result<(), GateError> {
        self.thread.join().map_err(|_| GateError::Internal("the gate panicked".into()))?;
        self.monitor.shared.stop.outcome.lock().unwrap_or_else(PoisonError::into_inner).clone().unwrap_or(Ok(()))
    }
}

fn run(Monitor { shared, routes }: &Monitor) {
    let admin = match Admin::connect(&shared.project.config) {
        Ok(admin) => admin,
        Err(error) => return shared.stop.request(Err(GateError::Internal(error.0))),
    };
    loop {
        match topics::prepare(&admin, &shared.project.config) {
            Ok(()) => break,
            Err(Fault::Fatal(error)) => return shared.stop.request(Err(error)),
            Err(Fault::Passing(error)) => routes.iter().for_each(|route| route.report_topics(Err(error.clone()))),
        }
        if shared.stop.wait(Duration::from_millis(500)) {
            return;
        }
    }
    thread::scope(|scope| {
        for route in routes {
            scope.spawn(|| supervise(route, &admin));
        }
    });
    tracing::info!("stopped");
}

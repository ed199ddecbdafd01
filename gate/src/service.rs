//! Starting, watching and stopping a gate.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use dropgate_bus::{Admin, BusError, Config, Project, Route};

use crate::health::{ContractsHealth, Health, RouteHealth};
use crate::metrics::{Counts, Exposition};
use crate::start::StartFrom;
use crate::supervisor::{RouteState, big_stack, lock, supervise};
use crate::{lookout, reload, topics};

/// Why a gate stopped by itself. Each of these needs a person.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GateError {
    #[error("{}", .0.join("\n"))]
    UnsafeTopics(Vec<String>),
    #[error("the gate will not guess where to start:\n  {}\nSay where with --start-from: `resume` (after the last record that was forwarded, or else observed), `earliest`, `latest`, or TOPIC/PARTITION/OFFSET.", .0.join("\n  "))]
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
    /// Whether to take up changes to the contracts folder.
    pub reloads: bool,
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
    pub config: Config,
    /// Replaced whenever the contracts are reloaded.
    project: Mutex<Arc<Project>>,
    /// Its address, which is cheap enough to look at for each record.
    project_at: AtomicUsize,
    pub contracts: Mutex<ContractsHealth>,
    pub registry_problem: Mutex<Option<String>>,
    pub options: GateOptions,
    counts: Mutex<BTreeMap<String, Counts>>,
    pub stop: Stop,
}

impl Shared {
    pub fn project(&self) -> Arc<Project> {
        lock(&self.project).clone()
    }

    pub fn replace_project(&self, next: Arc<Project>) {
        let mut current = lock(&self.project);
        self.project_at.store(Arc::as_ptr(&next).addr(), Ordering::SeqCst);
        *current = next;
    }

    #[inline]
    pub fn is_current(&self, project: &Arc<Project>) -> bool {
        self.project_at.load(Ordering::SeqCst) == Arc::as_ptr(project).addr()
    }

    pub fn counts(&self) -> MutexGuard<'_, BTreeMap<String, Counts>> {
        lock(&self.counts)
    }
}

/// A gate's metrics and health, and its buttons.
#[derive(Clone)]
pub struct Monitor {
    shared: Arc<Shared>,
    /// A route's lanes follow one another.
    lanes: Vec<Arc<RouteState>>,
    reloads: mpsc::Sender<()>,
}

impl Monitor {
    /// With the contracts that are in use now.
    pub fn project(&self) -> Arc<Project> {
        self.shared.project()
    }

    pub fn health(&self) -> Health {
        let route = |lanes: &[Arc<RouteState>]| {
            let (staging, replays) = (lanes[0].health(), lanes.get(1).map(|lane| lane.health()));
            let ready = replays.iter().chain([&staging]).all(|lane| lane.problem.is_none() && lane.held.is_empty());
            RouteHealth {
                route: lanes[0].route.name.clone(),
                observes: lanes[0].route.observes,
                ready,
                staging,
                replays,
            }
        };
        let routes = Vec::from_iter(self.lanes.chunk_by(|a, b| a.route.name == b.route.name).map(route));
        let stopping = self.shared.stop.is_requested();
        Health {
            ready: !stopping && routes.iter().all(|route| route.ready),
            stopping,
            gate: self.shared.options.id.clone(),
            contracts: lock(&self.shared.contracts).clone(),
            registry_problem: lock(&self.shared.registry_problem).clone(),
            routes,
        }
    }

    /// By route.
    pub fn counts(&self) -> BTreeMap<String, Counts> {
        self.shared.counts().clone()
    }

    pub fn metrics(&self) -> Exposition {
        let (project, mut counts) = (self.project(), self.counts());
        // A series that begins at 0 shows its first increase.
        for route in &project.config.routes {
            let (records, listed) =
                (&mut counts.entry(route.name.clone()).or_default().records, project.contracts_of(route));
            for series in listed.iter().map(|own| (own.name.clone(), Some(own.version))).chain([Default::default()]) {
                records.entry(series).or_default();
            }
        }
        Exposition::of(&self.health(), &counts)
    }

    /// Asks the gate to read the contracts folder now.
    pub fn reload(&self) {
        self.reloads.send(()).unwrap_or_default();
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
        let shared = Arc::new(Shared {
            config: project.config.clone(),
            contracts: ContractsHealth { hash: project.contracts.hash(), problem: None }.into(),
            project_at: Arc::as_ptr(&project).addr().into(),
            project: project.into(),
            registry_problem: Mutex::default(),
            options,
            counts: Mutex::default(),
            stop: Stop::default(),
        });
        let lanes = shared.config.routes.iter().flat_map(Route::lanes);
        let (lanes, (reloads, requests)) =
            (lanes.map(|lane| Arc::new(RouteState::new(shared.clone(), lane))).collect(), mpsc::channel());
        let (reloading, probing) = (shared.clone(), shared.clone());
        if shared.options.reloads && big_stack().spawn(move || reload::watch(&reloading, &requests)).is_err() {
            shared.stop.request(Err(GateError::Internal("cannot start a thread".into())));
        }
        thread::spawn(move || lookout::watch_registry(&probing));
        let monitor = Monitor { shared, lanes, reloads };
        let running = monitor.clone();
        Self { monitor, thread: thread::spawn(move || run(&running)) }
    }

    /// Blocks until the gate has stopped.
    pub fn wait(self) -> Result<(), GateError> {
        self.thread.join().map_err(|_| GateError::Internal("the gate panicked".into()))?;
        self.monitor.shared.stop.outcome.lock().unwrap_or_else(PoisonError::into_inner).clone().unwrap_or(Ok(()))
    }
}

fn run(Monitor { shared, lanes: routes, .. }: &Monitor) {
    let admin = match Admin::connect(&shared.config) {
        Ok(admin) => admin,
        Err(error) => return shared.stop.request(Err(GateError::Internal(error.0))),
    };
    loop {
        match topics::prepare(&admin, &shared.config) {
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
            let watched = route.clone();
            thread::spawn(move || lookout::watch_backlog(&watched));
            scope.spawn(|| supervise(route, &admin));
        }
    });
    tracing::info!("stopped");
}

//! What all threads of a gate share.

use parking_lot::{Condvar, Mutex, MutexGuard};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use dropgate_bus::Project;
use dropgate_config::{Config, Route};

use crate::{ContractsHealth, Counts, GateError, StartFrom};

/// Rules recurse, and so do the walk and the schema parser.
pub(crate) fn big_stack() -> thread::Builder {
    thread::Builder::new().stack_size(16 << 20)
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
        self.outcome.lock().get_or_insert(outcome);
        self.changed.notify_all();
    }

    /// Sleeps for `time`, unless a stop is requested. Tells whether one is.
    pub fn wait(&self, time: Duration) -> bool {
        let mut outcome = self.outcome.lock();
        self.changed.wait_while_for(&mut outcome, |outcome| outcome.is_none(), time);
        outcome.is_some()
    }

    pub fn outcome(&self) -> Result<(), GateError> {
        self.outcome.lock().clone().unwrap_or(Ok(()))
    }

    pub fn is_requested(&self) -> bool {
        self.outcome.lock().is_some()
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
    /// The groups of the lanes that wait for a person.
    stopped_groups: Mutex<BTreeSet<String>>,
}

impl Shared {
    pub fn new(project: Arc<Project>, options: GateOptions) -> Self {
        Self {
            config: project.config.clone(),
            contracts: ContractsHealth { hash: project.contracts.hash(), problem: None }.into(),
            project_at: Arc::as_ptr(&project).addr().into(),
            project: project.into(),
            registry_problem: Mutex::default(),
            options,
            counts: Mutex::default(),
            stop: Stop::default(),
            stopped_groups: Mutex::default(),
        }
    }

    /// Notes that a lane needs a person. The gate ends with this error once none of the user's routes can work.
    pub fn stop_route(&self, lane: &Route, error: GateError) {
        let mut stopped = self.stopped_groups.lock();
        stopped.insert(lane.group.clone());
        if self.config.routes.iter().all(|route| route.is_built_in() || stopped.contains(&route.group)) {
            self.stop.request(Err(error));
        }
    }

    pub fn resume_route(&self, lane: &Route) {
        self.stopped_groups.lock().remove(&lane.group);
    }

    pub fn project(&self) -> Arc<Project> {
        self.project.lock().clone()
    }

    pub fn replace_project(&self, next: Arc<Project>) {
        let mut current = self.project.lock();
        self.project_at.store(Arc::as_ptr(&next).addr(), Ordering::SeqCst);
        *current = next;
    }

    #[inline]
    pub fn is_current(&self, project: &Arc<Project>) -> bool {
        self.project_at.load(Ordering::SeqCst) == Arc::as_ptr(project).addr()
    }

    pub fn counts(&self) -> MutexGuard<'_, BTreeMap<String, Counts>> {
        self.counts.lock()
    }
}

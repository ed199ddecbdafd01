//! What all threads of a gate share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use arc_swap::ArcSwap;
use dropgate_bus::Project;
use dropgate_config::{Config, Route};
use parking_lot::Mutex;

use super::file_versions::FileVersions;
use super::pace::Pace;
use super::publishing::Publishing;
use super::stop::Stop;
use crate::{ContractsHealth, Counts, GateError, StartFrom};

/// Rules recurse, and so do the walk and the schema parser.
const STACK_BYTES: usize = 16 << 20;

pub struct GateOptions {
    /// Unique among the running gates, and the same after a restart.
    pub id: String,
    pub start_from: Vec<StartFrom>,
    pub reloads: Reloads,
}

/// Which changes to the contracts folder a gate takes up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reloads {
    Never,
    /// Those whose contracts are all locked.
    Locked,
    /// Contracts that the lock lacks too. They get their ids in memory, and their shapes may change again.
    Drafts,
}

pub(super) struct Shared {
    pub config: Arc<Config>,
    pub options: GateOptions,
    pub pace: Pace,
    pub stop: Stop,
    /// Replaced whenever the contracts are reloaded, or another gate publishes some that this one lacks.
    pub project: ArcSwap<Project>,
    pub publishing: Publishing,
    pub contracts_health: ArcSwap<ContractsHealth>,
    /// The files as of the last reload. `None` makes the first look load, since they may have changed since the start.
    pub loaded_files: Mutex<Option<FileVersions>>,
    pub registry_problem: ArcSwap<Option<String>>,
    counts: Mutex<BTreeMap<String, Counts>>,
    /// The groups of the lanes that wait for a person.
    stopped_groups: Mutex<BTreeSet<String>>,
}

pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, GateError> {
    let thread = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    thread.spawn(work).map_err(|_| GateError::Thread { name: name.into() })
}

impl Shared {
    pub fn new(project: Arc<Project>, options: GateOptions) -> Self {
        let publishing = Publishing::new(project.clone());
        let mut config = project.config.clone();
        let pace = Pace::of(&config);
        pace.apply_to(&mut config);
        Self {
            config: config.into(),
            pace,
            options,
            stop: Stop::default(),
            contracts_health: ArcSwap::from_pointee(ContractsHealth { hash: project.contracts.hash(), problem: None }),
            project: publishing.project().into(),
            publishing,
            loaded_files: Mutex::default(),
            registry_problem: ArcSwap::default(),
            counts: Mutex::default(),
            stopped_groups: Mutex::default(),
        }
    }

    /// Starts a thread that the gate cannot do without.
    pub fn spawn_or_stop(&self, name: &str, work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
        spawn(name, work).map_err(|error| self.stop.request(Err(error))).ok()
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

    /// The counts by route.
    pub fn counts(&self) -> BTreeMap<String, Counts> {
        self.counts.lock().clone()
    }

    pub fn update_counts(&self, update: impl FnOnce(&mut BTreeMap<String, Counts>)) {
        update(&mut self.counts.lock());
    }
}

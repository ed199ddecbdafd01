//! What a worker carries from one session to the next, and the ways in which a session ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use dropgate_bus::{BusError, Project, Refused};
use dropgate_schemas::Judge;
use parking_lot::Mutex;

use super::action::{Action, Actions, KafkaCall, NotedOffset};
use super::bisection::Bisection;
use super::budgets::Budgets;
use super::contracts::ContractSnapshot;
use super::keys::{KeyMemory, UncommittedKeys};
use super::ledger::Ledger;
use super::reads::Reads;
use super::resolver::SchemaResolver;
use super::sampler::NameSamples;
use super::settings::WorkerSettings;
use super::status::WorkerStatus;
use super::time::Now;
use super::topology::Topology;

/// It holds no position in staging: each session takes those from the group's committed offsets.
pub(super) struct WorkerState {
    pub settings: WorkerSettings,
    pub now: Now,
    /// The actions that the driver has yet to take.
    pub actions: Actions,
    pub is_stop_requested: bool,
    /// The topics as the session knows them. They change only between transactions.
    pub topology: Arc<Topology>,
    pub next_topology: Option<Arc<Topology>>,
    /// The contracts in use. They too change only between transactions.
    pub snapshot: Arc<ContractSnapshot>,
    pub next_project: Option<Arc<Project>>,
    pub judge: Judge,
    pub resolver: SchemaResolver,
    pub ledger: Ledger,
    pub contracts_reads: Reads,
    pub keys: UncommittedKeys,
    pub budgets: Budgets,
    /// The agents and runs of the open transaction.
    pub names: NameSamples,
    pub bisection: Bisection,
    /// By partition. Each stays through the retries, until its partition gets further.
    pub fetch_errors: BTreeMap<i32, String>,
    /// The number of sessions that have ended in a rebalance since the last commit.
    pub rebalances: u32,
    status: WorkerStatus,
}

impl WorkerState {
    pub fn new(
        settings: WorkerSettings,
        project: Arc<Project>,
        topology: Arc<Topology>,
        keys: Arc<Mutex<KeyMemory>>,
        status: WorkerStatus,
        now: Now,
    ) -> Self {
        Self {
            judge: Judge::new(project.config.limits),
            snapshot: ContractSnapshot::new(project, &settings.route),
            budgets: Budgets::new(settings.route.budgets.clone(), settings.budgets.clone()),
            names: NameSamples::default(),
            settings,
            now,
            actions: Actions::new(),
            is_stop_requested: false,
            topology,
            next_topology: None,
            next_project: None,
            resolver: SchemaResolver::new(now.instant),
            ledger: Ledger::default(),
            contracts_reads: Reads::default(),
            keys: UncommittedKeys::new(keys),
            bisection: Bisection::default(),
            fetch_errors: BTreeMap::new(),
            rebalances: 0,
            status,
        }
    }

    #[inline]
    pub fn push(&mut self, action: impl Into<Action>) {
        self.actions.push_back(action.into());
    }

    /// Asks for a new producer, unless the route only observes.
    pub fn open_producer(&mut self) {
        if let Some(destinations) = &self.topology.destinations {
            self.push(KafkaCall::OpenProducer {
                batch_bytes: destinations.batch_bytes(),
                with_keys_topic: destinations.keys.is_some(),
            });
        }
    }

    /// Drops the calls that were to follow one which has failed.
    pub fn cancel_kafka_calls(&mut self) {
        self.actions.retain(|action| !matches!(action, Action::Kafka(_)));
    }

    /// Takes up the contracts that have been reloaded. No transaction may be open.
    pub fn follow_contracts(&mut self) {
        if let Some(project) = self.next_project.take() {
            self.snapshot = ContractSnapshot::new(project, &self.settings.route);
            self.resolver.follow_contracts(&self.snapshot);
        }
    }

    pub fn status(&self) -> &WorkerStatus {
        &self.status
    }

    pub fn set_status(&mut self, status: WorkerStatus) {
        if status != self.status {
            self.status = status.clone();
            self.push(Action::Report(status));
        }
    }

    pub fn set_problem(&mut self, problem: String) {
        self.set_status(WorkerStatus { problem: Some(problem), ..self.status.clone() });
    }

    pub fn clear_problem(&mut self) {
        if self.status.problem.is_some() {
            tracing::info!(route = self.settings.route.name, "serving");
            self.set_status(WorkerStatus { problem: None, ..self.status.clone() });
        }
    }
}

pub(super) enum SessionEnd {
    /// The gate was told to stop.
    Stopped,
    /// A new session is due although nothing has just failed: a fetch is to be retried, or what the session knows is
    /// out of date.
    Restart,
    Failed(BusError),
    /// A broker has refused a record that was not sent alone.
    Refused(Refused),
    /// Another transaction has claimed one of this one's keys first.
    KeyContested,
    /// Only an operator can say where these partitions start.
    NeedsStart(Vec<Question>),
}

impl From<BusError> for SessionEnd {
    fn from(error: BusError) -> Self {
        Self::Failed(error)
    }
}

pub(super) struct Question {
    pub partition: i32,
    /// The group's offset that cannot be used.
    pub committed: Option<NotedOffset>,
    pub text: String,
}

//! A gate's process: the model of the driver, with the faults that strike it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use dropgate_bus::{BusError, Project, SendError};
use dropgate_schemas::SchemaId;
use rand::prelude::*;

use super::budget;
use super::cluster::Cluster;
use super::group::SESSION_TIMEOUT;
use super::kafka_calls::{Clients, can_fail};
use super::key_log::KeyReaders;
use super::plan::Millis;
use super::record::SimRecord;
use super::transactions::GateId;
use crate::core::{
    Action, Event, Generation, KafkaCall, NotedOffset, OpenQuestions, Topology, Watchdog, Worker, WorkerSettings,
    WorkerStatus,
};
use crate::{GateError, StartFrom};

const SUPERVISOR_INTERVAL: Millis = 2000;
/// The time after which a gate hears unasked of the contracts that another has published.
const RELOAD_LAG: Millis = 3000;
/// An idle fetch may take longer than it was told to, which spares the simulation most of its steps.
const MAX_IDLE_FETCH: Millis = 900;

/// An action that has been taken from the worker, and has not yet taken effect.
struct Call {
    action: Action,
    started_at: Millis,
}

struct Thread {
    worker: Worker<SimRecord>,
    generation: Generation,
    clients: Clients,
    wakes_at: Millis,
    call: Option<Call>,
    /// The background reads under way, each with the time of its answer.
    lookups: Vec<(Millis, SchemaId)>,
    ledger_read: Option<(Millis, Event<SimRecord>)>,
    ledger_position: usize,
    contracts_read: Option<Millis>,
    project: Arc<Project>,
    topology: Arc<Topology>,
}

pub(super) struct Process {
    pub id: GateId,
    pub status: WorkerStatus,
    pub is_asking: bool,
    settings: WorkerSettings,
    keys: KeyReaders,
    questions: OpenQuestions,
    topology: Arc<Topology>,
    watchdog: Watchdog,
    supervisor_wakes_at: Millis,
    /// The current worker, and those that the watchdog has replaced.
    threads: Vec<Thread>,
    is_stopping: bool,
    /// Whether a hang or a freeze has given the watchdog reason to fire.
    has_stalled: bool,
}

/// The process has crashed or stopped.
pub(super) struct Ended;

pub(super) fn settled_offsets(cluster: &Cluster) -> Vec<Option<NotedOffset>> {
    (0..cluster.staging.len() as i32)
        .map(|number| cluster.transactions.committed_offsets.get(&number).cloned())
        .collect()
}

impl Process {
    pub fn start(id: GateId, start_from: Vec<StartFrom>, cluster: &mut Cluster) -> Self {
        cluster.trace(format_args!("gate {id} starts with {start_from:?}"));
        let settings = WorkerSettings {
            route: budget::route(cluster),
            gate_id: id.to_string(),
            start_from,
            is_new_route: false,
            is_retention_behind: false,
            idle_wait: WorkerSettings::MIN_IDLE_WAIT,
            budgets: Default::default(),
        };
        let keys = KeyReaders::new(cluster);
        let stored = cluster.staging.iter().map(|log| log.low..log.end);
        let mut process = Self {
            id,
            status: WorkerStatus::with_problem("starting"),
            is_asking: false,
            settings,
            keys,
            questions: OpenQuestions::find(stored.zip(settled_offsets(cluster)), cluster.topic_ids()),
            topology: cluster.topology(),
            watchdog: Watchdog::new(cluster.clock().instant),
            supervisor_wakes_at: cluster.now + SUPERVISOR_INTERVAL,
            threads: Vec::new(),
            is_stopping: false,
            has_stalled: false,
        };
        process.start_worker(Generation::default(), cluster);
        process
    }

    fn start_worker(&mut self, generation: Generation, cluster: &Cluster) {
        let project = cluster.project().clone();
        let topology = self.topology.clone();
        let status = self.status.clone();
        self.threads.push(Thread {
            worker: Worker::new(
                self.settings.clone(),
                project.clone(),
                topology.clone(),
                self.keys.memory.clone(),
                status,
                cluster.clock(),
            ),
            generation,
            clients: Clients::new(self.id),
            wakes_at: cluster.now,
            call: None,
            lookups: Vec::new(),
            ledger_read: None,
            ledger_position: 0,
            contracts_read: None,
            project,
            topology,
        });
    }

    pub fn stop_heartbeats(&self, cluster: &mut Cluster) {
        for thread in &self.threads {
            thread.clients.stop_heartbeats(cluster);
        }
    }

    pub fn wakes_at(&self) -> Millis {
        self.threads.iter().map(|thread| thread.wakes_at).fold(self.supervisor_wakes_at, Millis::min)
    }

    /// Runs the thread that is due.
    pub fn step(&mut self, cluster: &mut Cluster) -> Result<(), Ended> {
        let Some(index) = self.threads.iter().position(|thread| thread.wakes_at <= cluster.now) else {
            self.supervise(cluster);
            return Ok(());
        };
        match self.threads[index].call.take() {
            Some(call) => self.finish_call(index, call, cluster),
            None => self.start_call(index, cluster)?,
        }
        Ok(())
    }

    fn supervise(&mut self, cluster: &mut Cluster) {
        self.supervisor_wakes_at = cluster.now + SUPERVISOR_INTERVAL;
        self.topology = cluster.topology();
        if let Some(generation) = self.watchdog.replace_if_silent(cluster.clock().instant) {
            assert!(self.has_stalled, "the watchdog replaces a worker that is well");
            cluster.trace(format_args!("gate {} replaces its worker", self.id));
            cluster.coverage.replaced_workers += 1;
            self.status = WorkerStatus::with_problem("a call hangs");
            self.start_worker(generation, cluster);
        }
    }

    fn start_call(&mut self, index: usize, cluster: &mut Cluster) -> Result<(), Ended> {
        let thread = &mut self.threads[index];
        let now = cluster.clock().instant;
        let mut steps = 0;
        let action = loop {
            if let Some(action) = thread.worker.next_action(now) {
                break action;
            }
            if cluster.plan.has_costly_records && cluster.strikes(0.3) {
                thread.wakes_at = cluster.now + 70;
                return Ok(());
            }
            steps += 1;
            assert!(steps < 10_000, "the worker spins");
        };
        if !self.watchdog.beat(thread.generation, now) {
            self.threads.remove(index).clients.stop_heartbeats(cluster);
            return Ok(());
        }
        let duration = match &action {
            Action::Exit => return Err(Ended),
            Action::Wait(time) if !self.is_stopping => millis(*time),
            Action::Kafka(KafkaCall::Fetch { wait }) if !wait.is_zero() && !thread.clients.has_items(cluster) => {
                cluster.rng.random_range(millis(*wait)..MAX_IDLE_FETCH)
            }
            Action::Kafka(_) => cluster.rng.random_range(1..20),
            _ => 0,
        };
        let is_kafka_call = matches!(action, Action::Kafka(_));
        thread.wakes_at = cluster.now + duration;
        thread.call = Some(Call { action, started_at: cluster.now });
        if is_kafka_call { self.strike(index, cluster) } else { Ok(()) }
    }

    /// Lets a fault come between the start of a call and its effect.
    fn strike(&mut self, index: usize, cluster: &mut Cluster) -> Result<(), Ended> {
        let rates = cluster.plan.rates;
        if cluster.strikes(rates.crash) {
            cluster.trace(format_args!("gate {} crashes", self.id));
            return Err(Ended);
        }
        self.is_stopping |= cluster.strikes(rates.stop);
        if cluster.strikes(rates.rebalance) {
            cluster.group.rebalance();
        }
        if cluster.strikes(rates.hang) {
            let duration =
                if cluster.rng.random() { cluster.rng.random_range(15_000..25_000) } else { Millis::MAX / 2 };
            cluster.trace(format_args!("gate {} hangs for {duration} ms", self.id));
            self.threads[index].wakes_at = cluster.now + duration;
            self.has_stalled = true;
        }
        if cluster.strikes(rates.freeze) {
            let duration = cluster.rng.random_range(0..18_000);
            cluster.trace(format_args!("gate {} freezes for {duration} ms", self.id));
            if duration >= SESSION_TIMEOUT {
                self.stop_heartbeats(cluster);
            }
            self.supervisor_wakes_at += duration;
            for thread in &mut self.threads {
                thread.wakes_at += duration;
            }
            self.has_stalled = true;
        }
        Ok(())
    }

    fn finish_call(&mut self, index: usize, call: Call, cluster: &mut Cluster) {
        self.keys.advance(cluster);
        if let Action::AwaitKeys { wait, timeout } = call.action
            && let memory = self.keys.memory.lock()
            && !memory.is_over(wait)
            && memory.problem().is_none()
            && cluster.now - call.started_at < millis(timeout)
        {
            self.threads[index].wakes_at = cluster.now + 40;
            self.threads[index].call = Some(call);
            return;
        }
        if let Action::Kafka(kafka_call) = &call.action
            && Clients::is_blocked(kafka_call, cluster.now - call.started_at, cluster)
        {
            self.threads[index].wakes_at = cluster.now + 500;
            self.threads[index].call = Some(call);
            return;
        }
        cluster.trace(format_args!("gate {} {:?}", self.id, call.action));
        let answer = self.perform(index, call.action, cluster);
        self.deliver_news(index, cluster);
        if let Some(answer) = answer {
            self.threads[index].worker.handle(answer, cluster.clock());
        }
    }

    fn perform(&mut self, index: usize, action: Action, cluster: &mut Cluster) -> Option<Event<SimRecord>> {
        let thread = &mut self.threads[index];
        match action {
            Action::Kafka(call) => return thread.call_kafka(call, &self.questions, cluster),
            Action::ReadSettledOffsets => return Some(Event::SettledOffsets(Some(settled_offsets(cluster)))),
            Action::LookUpSchema { id, delay } => {
                let latency = if cluster.rng.random() { 0 } else { cluster.rng.random_range(1..300) };
                thread.lookups.push((cluster.now + millis(delay) + latency, id));
            }
            Action::ReadLedger => thread.read_ledger(cluster),
            Action::ReadContracts => {
                let latency = if cluster.rng.random() { 0 } else { cluster.rng.random_range(1..300) };
                thread.contracts_read = Some(cluster.now + latency);
            }
            Action::AwaitKeys { wait, .. } => {
                cluster.coverage.lost_claims += u64::from(self.keys.memory.lock().has_lost(wait));
                return Some(Event::KeysAwaited);
            }
            Action::Count(tally) => {
                let mut routes = BTreeMap::new();
                tally.add_to(&mut routes);
                let total = routes["drops"].total();
                cluster.counted += total.accepted + total.refused;
            }
            Action::Report(status) if thread.generation == self.watchdog.current() => {
                cluster.coverage.problems += u64::from(self.status.problem.is_none() && status.problem.is_some());
                self.status = status;
            }
            Action::CloseQuestions(partitions) => self.questions.close(&partitions),
            Action::StopRoute(error) => {
                let GateError::NeedsStart(questions) = &error else { panic!("the route stops: {error}") };
                assert!(cluster.plan.loss.is_some(), "the gate asks although nothing is lost: {error}");
                cluster.asked_about.extend(questions.keys());
                cluster.coverage.questions += 1;
                self.is_asking = true;
            }
            Action::ResumeRoute => self.is_asking = false,
            Action::Report(_) | Action::Wait(_) | Action::Exit => {}
        }
        None
    }

    fn deliver_news(&mut self, index: usize, cluster: &Cluster) {
        let thread = &mut self.threads[index];
        let mut news = Vec::new();
        if self.is_stopping {
            news.push(Event::StopRequested);
        }
        let has_read_contracts = thread.contracts_read.take_if(|time| *time <= cluster.now).is_some();
        let has_heard =
            has_read_contracts || cluster.plan.reload_at.is_some_and(|time| time + RELOAD_LAG <= cluster.now);
        if has_heard && !Arc::ptr_eq(cluster.project(), &thread.project) {
            thread.project = cluster.project().clone();
            news.push(Event::ContractsReloaded(thread.project.clone()));
        }
        if has_read_contracts {
            news.push(Event::ContractsRead(Ok(())));
        }
        if !Arc::ptr_eq(&self.topology, &thread.topology) {
            thread.topology = self.topology.clone();
            news.push(Event::TopologyChanged(thread.topology.clone()));
        }
        for (time, id) in thread.lookups.extract_if(.., |(time, _)| *time <= cluster.now) {
            news.push(Event::SchemaResolved { id, answer: cluster.registry.look_up(id, time, &cluster.plan) });
        }
        if let Some((_, answer)) = thread.ledger_read.take_if(|(time, _)| *time <= cluster.now) {
            news.push(answer);
        }
        for event in news {
            thread.worker.handle(event, cluster.clock());
        }
    }
}

impl Thread {
    fn call_kafka(
        &mut self,
        call: KafkaCall,
        questions: &OpenQuestions,
        cluster: &mut Cluster,
    ) -> Option<Event<SimRecord>> {
        let rates = cluster.plan.rates;
        let can_fail = can_fail(&call);
        let cause = if can_fail && cluster.strikes(rates.failure) {
            BusError::failed("reach Kafka", "the connection is cut")
        } else {
            match self.clients.perform(call, &self.worker, questions, cluster) {
                _ if can_fail && cluster.strikes(rates.lost_answer) => {
                    BusError::failed("reach Kafka", "the answer is lost")
                }
                Ok(answer) => return answer,
                Err(SendError::Refused(refused)) => {
                    cluster.trace(format_args!("    {refused}"));
                    return Some(Event::Refused(refused));
                }
                Err(SendError::Broken(cause)) => cause,
            }
        };
        cluster.trace(format_args!("    {cause}"));
        Some(Event::Failed(cause))
    }

    fn read_ledger(&mut self, cluster: &mut Cluster) {
        assert!(self.ledger_read.is_none(), "two reads of the ledger are under way");
        let entries = if cluster.strikes(0.1) {
            Err(BusError::failed("reach Kafka", "the connection is cut"))
        } else {
            let first = std::mem::replace(&mut self.ledger_position, cluster.ledger.len());
            Ok(cluster.ledger[first..].to_vec())
        };
        self.ledger_read = Some((cluster.now + cluster.rng.random_range(1..300), Event::LedgerRead(entries)));
    }
}

fn millis(duration: Duration) -> Millis {
    duration.as_nanos().div_ceil(1_000_000) as Millis
}

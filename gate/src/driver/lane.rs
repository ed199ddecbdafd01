//! What the threads that serve one staging topic share.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use arc_swap::{ArcSwap, ArcSwapOption};
use dropgate_bus::now_millis;
use dropgate_config::Route;
use parking_lot::Mutex;

use super::key_store::KeyStore;
use super::shared::Shared;
use super::slot::WorkerSlot;
use crate::LaneHealth;
use crate::core::{OpenQuestions, Topology};

/// A route's staging topic or its replay topic, with the consumer group that reads it.
pub(super) struct Lane {
    pub shared: Arc<Shared>,
    pub route: Route,
    /// One for each worker thread. To Kafka each is a gate of its own.
    pub slots: Vec<WorkerSlot>,
    /// The supervisor keeps this up to date.
    pub topology: ArcSwapOption<Topology>,
    /// The lag monitor keeps this up to date.
    pub lag: ArcSwap<GroupLag>,
    /// The route's lanes share it.
    pub keys: Arc<KeyStore>,
    last_commit: Mutex<Instant>,
    open_questions: Mutex<OpenQuestions>,
    topics_problem: Mutex<Option<String>>,
}

/// The lag of the whole group, as seen from outside it.
#[derive(Clone, Default)]
pub(super) struct GroupLag {
    /// False before the first look, and after one that has failed.
    pub is_current: bool,
    /// By partition: the offsets that wait to be judged.
    pub waiting: BTreeMap<i32, Range<i64>>,
    /// The timestamp of the oldest record that was waiting at the look before, too.
    pub oldest_millis: Option<i64>,
}

fn worker_count(shared: &Shared, route: &Route) -> usize {
    if route.is_built_in() || route.is_replay_lane() || !shared.config.backend.has_group_rebalancing {
        return 1;
    }
    // Each worker keeps two more threads busy, which fetch and send.
    let by_cores = || thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
    shared.config.threads.unwrap_or_else(by_cores)
}

impl Lane {
    pub fn new(shared: Arc<Shared>, route: Route, keys: Arc<KeyStore>) -> Self {
        let id = &shared.options.id;
        let member_id = |number| if number == 0 { id.clone() } else { format!("{id}.thread-{number}") };
        Self {
            slots: (0..worker_count(&shared, &route)).map(member_id).map(WorkerSlot::new).collect(),
            shared,
            route,
            topology: ArcSwapOption::empty(),
            lag: ArcSwap::default(),
            keys,
            last_commit: Instant::now().into(),
            open_questions: Mutex::default(),
            topics_problem: Mutex::default(),
        }
    }

    pub fn note_commit(&self) {
        *self.last_commit.lock() = Instant::now();
    }

    /// Whether nothing has been committed since then, and nothing is wrong.
    pub fn is_idle_since(&self, then: Instant) -> bool {
        let health = self.health();
        *self.last_commit.lock() < then && health.problem.is_none() && health.held.is_empty()
    }

    pub fn open_questions(&self) -> OpenQuestions {
        self.open_questions.lock().clone()
    }

    pub fn update_open_questions(&self, update: impl FnOnce(&mut OpenQuestions)) {
        update(&mut self.open_questions.lock());
    }

    /// Sets or clears the fault that keeps the topics from being surveyed.
    pub fn report_topics(&self, problem: Option<String>) {
        let mut reported = self.topics_problem.lock();
        if let Some(cause) = &problem
            && *reported != problem
        {
            tracing::warn!(route = self.route.name, cause, "waiting for the topics");
        }
        *reported = problem;
    }

    pub fn health(&self) -> LaneHealth {
        let group_lag = self.lag.load();
        let oldest_age = group_lag.oldest_millis.map_or(0, |time| now_millis().saturating_sub(time).max(0));
        let topology = self.topology.load_full();
        let retention = topology.as_ref().and_then(|topology| topology.staging_retention);
        let mut health = LaneHealth {
            topic: self.route.staging.clone(),
            problem: self.topics_problem.lock().clone(),
            lag_seconds: oldest_age as f64 / 1000.0,
            retention_seconds: retention.map(|retention| retention.as_secs()),
            ..LaneHealth::default()
        };
        let mut unfetched = BTreeSet::new();
        for status in self.slots.iter().map(WorkerSlot::status) {
            health.problem = health.problem.or(status.problem);
            health.lag.extend(status.lag);
            health.held.extend(status.held);
            unfetched.extend(status.unfetched);
        }
        // A worker knows a partition's end only from its fetches.
        let is_fetched = |partition| {
            health.problem.is_none() && !health.held.contains_key(&partition) && !unfetched.contains(&partition)
        };
        let from_outside = |partition| group_lag.waiting.get(&partition).map(|waiting| waiting.end - waiting.start);
        let known_lag = |partition| {
            let own = health.lag.get(&partition).copied().filter(|_| is_fetched(partition));
            own.or_else(|| from_outside(partition).filter(|_| group_lag.is_current))
        };
        health.total_lag = topology.and_then(|topology| (0..topology.staging_partitions as i32).map(known_lag).sum());
        for (&partition, lag) in health.lag.iter_mut().filter(|(partition, _)| !is_fetched(**partition)) {
            *lag = from_outside(partition).unwrap_or(0).max(*lag);
        }
        health
    }
}

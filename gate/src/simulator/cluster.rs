//! Everything outside the gates: the clock, the topics, the group, the registry and the ledger.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{Project, TopicLayout, TopicSettings};
use dropgate_records::{LedgerEntry, TopicId, TopicIds};
use rand::prelude::*;
use rand::rngs::SmallRng;

use super::fixtures::FIXTURES;
use super::group::Group;
use super::plan::{CALM_AT, Millis, Plan};
use super::record::SimRecord;
use super::registry::RegistryModel;
use super::transactions::{Log, Transactions};
use crate::core::{Destination, Destinations, KeysTopic, Now, Topology};

const UNIX_MILLIS_AT_START: i64 = 1_800_000_000_000;
pub(super) const DEAD_PARTITIONS: usize = 2;
const VERDICTS_PARTITIONS: usize = 2;
/// Room for two keys, so that a transaction may have several batches.
const KEY_BATCH_BYTES: usize = 130;
const SMALL_LIMIT: usize = 1 << 20;
const LARGE_LIMIT: usize = 64 << 20;

#[derive(Default)]
pub(super) struct StagingPartition {
    pub records: Vec<SimRecord>,
    pub low: i64,
    /// Markers take offsets too, so it may lie further on than the last record.
    pub end: i64,
}

/// Where a staged record belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Expected {
    Sink,
    Dead(&'static str),
    /// Its schema was registered after it was staged, so either is right.
    SinkOrUnknownSchema,
    /// A valid keyed drop. That depends on which record of its `drop_id` is judged first.
    Keyed {
        drop: u8,
        body: u8,
    },
}

pub(super) struct Staged {
    pub record: SimRecord,
    pub expected: Expected,
    pub is_genuine_replay: bool,
    /// Whether staging has deleted it.
    pub is_deleted: bool,
}

/// How often the rare paths were taken. Tests check these, so that they cannot pass by missing their subject.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Coverage {
    pub refused_batches: u64,
    pub truncated_letters: u64,
    pub stale_commits: u64,
    pub fenced_calls: u64,
    pub lost_markers: u64,
    pub copies_found: u64,
    pub replaced_workers: u64,
    pub questions: u64,
    pub rejoins: u64,
    pub duplicates: u64,
    pub reused_keys: u64,
    pub over_budget: u64,
    pub passed_beyond_budget: u64,
    /// Transactions that were aborted because another had claimed one of their keys.
    pub lost_claims: u64,
    /// Reports of a problem by a worker that had been serving.
    pub problems: u64,
}

pub(super) struct Cluster {
    pub plan: Plan,
    pub rng: SmallRng,
    pub now: Millis,
    start: Instant,
    pub staging: Vec<StagingPartition>,
    pub staging_id: i64,
    /// Every record that was ever staged, by its number.
    pub staged: Vec<Staged>,
    pub transactions: Transactions,
    pub group: Group,
    pub registry: RegistryModel,
    pub ledger: Vec<LedgerEntry>,
    /// The partitions that a gate has asked an operator about.
    pub asked_about: Vec<i32>,
    /// The records that the gates' metrics have counted.
    pub counted: u64,
    pub coverage: Coverage,
    pub is_traced: bool,
}

impl Cluster {
    pub fn new(plan: Plan, rng: SmallRng) -> Self {
        let mut cluster = Self {
            rng,
            now: 0,
            start: Instant::now(),
            staging: Vec::new(),
            staging_id: 10,
            staged: Vec::new(),
            transactions: Transactions::default(),
            group: Group::default(),
            registry: RegistryModel::default(),
            ledger: Vec::new(),
            asked_about: Vec::new(),
            counted: 0,
            coverage: Coverage::default(),
            is_traced: false,
            plan,
        };
        for _ in 0..cluster.plan.partitions {
            cluster.add_partition();
        }
        cluster
    }

    pub fn add_partition(&mut self) {
        self.staging.push(StagingPartition::default());
        self.group.partitions = self.staging.len();
    }

    pub fn clock(&self) -> Now {
        Now { instant: self.start + Duration::from_millis(self.now), unix_millis: unix_millis(self.now) }
    }

    /// Whether a fault with this chance happens now.
    pub fn strikes(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.now < CALM_AT && self.rng.random_bool(chance)
    }

    pub fn trace(&self, message: std::fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{:>7} {message}", self.now);
        }
    }

    pub fn project(&self) -> &'static Arc<Project> {
        let is_reloaded = self.plan.reload_at.is_some_and(|time| time <= self.now);
        if is_reloaded { &FIXTURES.reloaded_project } else { &FIXTURES.project }
    }

    pub fn topic_ids(&self) -> TopicIds {
        let id = |number| Some(TopicId::from_halves(number, 0));
        TopicIds { staging: id(self.staging_id), sink: id(1), dead: id(2), ledger: id(3) }
    }

    pub fn has_leader(&self, log: Log) -> bool {
        match log {
            Log::Sink(0) => !self.plan.sink_outage.contains(&self.now),
            Log::Verdicts(0) => !self.plan.verdicts_outage.contains(&self.now),
            Log::Keys(0) => !self.plan.keys_outage.contains(&self.now),
            _ => true,
        }
    }

    /// The size of the largest record that the partition takes.
    pub fn limit(&self, log: Log) -> usize {
        match log {
            Log::Sink(_) if self.plan.is_sink_small => SMALL_LIMIT,
            Log::Dead(_) if self.plan.is_dead_topic_small => SMALL_LIMIT,
            _ => LARGE_LIMIT,
        }
    }

    /// What a survey would find now.
    pub fn topology(&self) -> Arc<Topology> {
        let destination = |log: fn(i32) -> Log, partitions: usize| {
            let has_leader = (0..partitions as i32).map(|partition| self.has_leader(log(partition))).collect();
            let max_bytes = if self.plan.are_limits_visible { self.limit(log(0)) } else { LARGE_LIMIT };
            let settings = TopicSettings { max_bytes, ..TopicSettings::default() };
            Destination { layout: TopicLayout { has_leader, replicas: 1 }, settings }
        };
        let destinations = Destinations {
            sink: destination(Log::Sink, self.staging.len()),
            dead: destination(Log::Dead, DEAD_PARTITIONS),
            verdicts: destination(Log::Verdicts, VERDICTS_PARTITIONS),
            keys: Some(KeysTopic {
                id: Some(TopicId::from_halves(4, 0)),
                has_leader: self.has_leader(Log::Keys(0)),
                max_value_bytes: KEY_BATCH_BYTES,
            }),
            sink_too_narrow: None,
        };
        Arc::new(Topology {
            ids: self.topic_ids(),
            staging_partitions: self.staging.len(),
            staging_retention: None,
            destinations: Some(destinations),
        })
    }
}

pub(super) fn unix_millis(time: Millis) -> i64 {
    UNIX_MILLIS_AT_START + time as i64
}

//! One process: an engine, with a driver and handlers that take random steps.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use dropgate_schemas::Code;
use rand::prelude::*;

use super::cluster::{Cluster, Nature, SimDrop, SimOutput};
use super::coverage::Coverage;
use crate::recent::Identity;
use crate::stage::core::{
    Arrival, Bounds, Commit, Content, Engine, Failure, Flow, HandlerEnding, Position, Settings, Source, TaskId, Time,
};

struct Handler {
    drop: SimDrop,
    ends_at: Time,
}

/// A handler has ended the process.
pub struct Crashed;

pub struct Member {
    pub engine: Engine<SimDrop, SimOutput>,
    concurrency: usize,
    /// That of its assignment, while it has one.
    pub generation: Option<u64>,
    /// By partition: the next offset to fetch, unless it is paused.
    cursors: BTreeMap<i32, Option<i64>>,
    next_requeued: Option<i64>,
    handlers: BTreeMap<TaskId, Handler>,
    has_run: HashSet<(i32, i64)>,
    open_commit: Option<Commit<SimDrop, SimOutput>>,
}

impl Member {
    pub fn new(settings: Settings, bounds: Bounds) -> Self {
        Self {
            engine: Engine::new(settings, bounds),
            concurrency: settings.concurrency,
            generation: None,
            cursors: BTreeMap::new(),
            next_requeued: None,
            handlers: BTreeMap::new(),
            has_run: HashSet::new(),
            open_commit: None,
        }
    }

    pub fn assign(&mut self, cluster: &Cluster, partitions: &[i32]) {
        let starts = self.engine.assign(cluster.assignment(partitions));
        self.cursors = starts.into_iter().map(|(partition, start)| (partition, Some(start.fetch_from))).collect();
        self.next_requeued = self.engine.next_requeued();
        self.generation = Some(cluster.generation);
    }

    pub fn lose_session(&mut self) {
        self.engine.suspend();
        self.generation = None;
        self.open_commit = None;
    }

    /// Answers a revocation with a last commit.
    pub fn release(&mut self, cluster: &mut Cluster, now: Time) {
        if self.open_commit.is_none() && self.generation == Some(cluster.generation) {
            self.engine.begin_release();
            if let Some(commit) = self.engine.plan_commit(now) {
                cluster.apply(&commit);
                self.engine.committed(now);
            }
        }
        self.lose_session();
    }

    /// One step of the driver. Handlers go on between a commit's plan and its end.
    pub fn drive(&mut self, cluster: &mut Cluster, rng: &mut StdRng, has_faults: bool, now: Time, seen: &mut Coverage) {
        if let Some(commit) = self.open_commit.take() {
            return self.end_commit(
                &commit,
                cluster,
                if has_faults { rng.random_range(0..30) } else { u32::MAX },
                now,
                seen,
            );
        }
        if !self.engine.is_assigned() {
            return;
        }
        while let Some(change) = self.engine.next_flow_change() {
            seen.pauses += 1;
            match change {
                Flow::Pause { partition } => self.cursors.insert(partition, None),
                Flow::Resume { partition, offset } => self.cursors.insert(partition, Some(offset)),
            };
        }
        self.fetch(cluster, rng);
        if self.engine.commit_due_at() <= now {
            self.open_commit = self.engine.plan_commit(now);
        }
    }

    fn end_commit(
        &mut self,
        commit: &Commit<SimDrop, SimOutput>,
        cluster: &mut Cluster,
        fault: u32,
        now: Time,
        seen: &mut Coverage,
    ) {
        if self.generation != Some(cluster.generation) {
            seen.fenced_commits += 1;
            return self.lose_session();
        }
        match fault {
            0 => self.lose_session(),
            1 => {
                seen.commits_in_doubt += 1;
                cluster.apply(commit);
                self.lose_session();
            }
            2 => self.engine.postpone(now),
            _ => {
                cluster.apply(commit);
                self.engine.committed(now);
            }
        }
    }

    fn fetch(&mut self, cluster: &Cluster, rng: &mut StdRng) {
        while self.engine.wants_requeued()
            && let Some(offset) = self.next_requeued
            && let Some(drop) = cluster.requeued.get(offset as usize)
        {
            self.engine
                .arrive(arrival(*drop, Position { partition: drop.partition, source: Source::Requeued, offset }));
            self.engine.reach_in_requeued(offset + 1);
            self.next_requeued = Some(offset + 1);
        }
        let Some((&partition, Some(next))) = self.cursors.iter_mut().choose(rng) else { return };
        if !self.engine.wants_records() {
            return;
        }
        let drops = &cluster.sink[partition as usize];
        let unread = &drops[drops.partition_point(|drop| drop.offset < *next)..];
        if unread.is_empty() {
            self.engine.reach_in_sink(partition, cluster.end(partition));
        }
        for drop in unread.iter().take(rng.random_range(1..12)) {
            self.engine.arrive(arrival(*drop, Position { partition, source: Source::Sink, offset: drop.offset }));
            *next = drop.offset + 1;
        }
    }

    /// One step of the face.
    pub fn handle(&mut self, rng: &mut StdRng, is_model_down: bool, now: Time) -> Result<(), Crashed> {
        self.engine.tick(now);
        for id in self.engine.take_cancelled() {
            // A handler on a thread cannot be cancelled, and may end well.
            if self.handlers.remove(&id).is_some() {
                self.engine.finish(id, done(rng), now);
            }
        }
        for (id, Handler { drop, .. }) in self.handlers.extract_if(.., |_, handler| handler.ends_at <= now) {
            let is_first_run = self.has_run.insert((drop.partition, drop.offset));
            let failed = HandlerEnding::Failed(Failure::new(Code::HandlerFailed, ""));
            let ending = match drop.nature {
                _ if is_model_down => failed,
                Nature::EndsProcess => return Err(Crashed),
                Nature::Throws => failed,
                Nature::FailsOnce if is_first_run => failed,
                Nature::DefersOnce if is_first_run => HandlerEnding::RetryLater(Duration::from_millis(300)),
                _ => done(rng),
            };
            self.engine.finish(id, ending, now);
        }
        while let Some(task) = self.engine.next_task(now) {
            let drop = *task.input;
            let has_same_key = |other: &Handler| (other.drop.partition, other.drop.key) == (drop.partition, drop.key);
            assert!(
                drop.key.is_none() || !self.handlers.values().any(has_same_key),
                "two drops of one key run at once"
            );
            let millis =
                if drop.nature == Nature::Hangs { 1_000_000 } else { *[0, 5, 10, 20, 150].choose(rng).unwrap() };
            self.handlers.insert(task.id, Handler { drop, ends_at: now + Duration::from_millis(millis) });
            assert!(self.handlers.len() <= self.concurrency);
        }
        Ok(())
    }
}

fn arrival(drop: SimDrop, position: Position) -> Arrival<SimDrop> {
    let input = Arc::new(drop);
    let content = match drop.nature {
        Nature::OtherContract => Content::Other,
        Nature::Unreadable => Content::Unreadable { input, failure: Failure::new(Code::Unreadable, "") },
        _ => Content::Drop { input, key: drop.key },
    };
    Arrival { position, size: 100, identity: Some(Identity::of("", "", drop.identity as u64)), content }
}

/// Each run gives other outputs.
fn done(rng: &mut StdRng) -> HandlerEnding<SimOutput> {
    let (run, count) = (rng.random(), rng.random_range(1..4));
    HandlerEnding::Done {
        outputs: (0..count).map(|index| SimOutput { run, index, count }).collect(),
        bytes: 100 * count,
    }
}

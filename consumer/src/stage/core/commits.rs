//! When to commit, and what.

use std::time::Duration;

use dropgate_records::stage::{Checkpoint, Running};

use super::Time;
use super::engine::{Engine, Membership};
use super::entry::{Finished, Position, Source};
use super::log::Log;

/// The time between commits when nothing else is left to do, when more outcomes are coming, and when there are none.
const PROMPT_INTERVAL: Duration = Duration::from_millis(2);
const BUSY_INTERVAL: Duration = Duration::from_millis(50);
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

/// One transaction: the outputs and letters of some drops, with the checkpoints that have those drops as finished.
pub struct Commit<I, O> {
    pub finished: Vec<Finished<I, O>>,
    pub checkpoints: Vec<(i32, Checkpoint)>,
}

impl<I, O> Engine<I, O> {
    fn wanted_mark(&self, partition: i32, source: Source, log: &Log<I, O>) -> Option<Running> {
        if self.is_closing() || self.membership == Membership::Releasing {
            return None;
        }
        match self.lone_position() {
            Some(lone) => (lone.partition == partition && lone.source == source).then_some(Running::Alone(lone.offset)),
            None => Some(log.window(self.settings.concurrency)),
        }
    }

    pub fn has_outcomes(&self) -> bool {
        self.logs().any(|log| log.finished > 0)
    }

    /// The time of the next commit, as things stand.
    pub fn commit_due_at(&mut self) -> Time {
        for partition in self.partitions.values_mut() {
            partition.sink.review_suspicion();
            partition.requeued.review_suspicion();
        }
        let needs_mark = self.partitions.iter().any(|(number, partition)| {
            Source::ALL.into_iter().any(|source| {
                let log = partition.log(source);
                log.needs_mark(self.wanted_mark(*number, source, log))
            })
        });
        let has_outcomes = self.has_outcomes();
        let interval = if self.is_postponed {
            BUSY_INTERVAL
        } else if needs_mark || has_outcomes && (self.is_idle() || self.output_bytes >= self.bounds.output_bytes / 4) {
            PROMPT_INTERVAL
        } else if has_outcomes {
            BUSY_INTERVAL
        } else {
            IDLE_INTERVAL
        };
        self.last_commit + interval
    }

    /// `None` if there is nothing to commit. Otherwise, follow with [`committed`](Self::committed),
    /// [`postpone`](Self::postpone) or [`suspend`](Self::suspend).
    pub fn plan_commit(&mut self, now: Time) -> Option<Commit<I, O>> {
        if self.membership == Membership::Suspended {
            return None;
        }
        let marks = Vec::from_iter(self.partitions.iter().map(|(number, partition)| {
            Source::ALL.map(|source| self.wanted_mark(*number, source, partition.log(source)))
        }));
        let mut commit = Commit { finished: Vec::new(), checkpoints: Vec::new() };
        for ((number, partition), marks) in self.partitions.iter_mut().zip(marks) {
            if let Some(checkpoint) = partition.plan(marks, self.bounds.pending_digits, &mut commit.finished) {
                commit.checkpoints.push((*number, checkpoint));
            }
        }
        if commit.checkpoints.is_empty() {
            self.committed(now);
            return None;
        }
        Some(commit)
    }

    pub fn committed(&mut self, now: Time) {
        for partition in self.partitions.values_mut() {
            partition.apply_plan(&mut self.counts);
        }
        self.last_commit = now;
        self.after_commit();
    }

    /// For drops of the last commit that were planned as done, and were written as letters.
    pub fn recount_as_set_aside(&mut self, drops: u64) {
        self.counts.done -= drops;
        self.counts.set_aside += drops;
    }

    /// Gives the plan up before anything was written. No handler starts until a commit succeeds.
    pub fn postpone(&mut self, now: Time) {
        for partition in self.partitions.values_mut() {
            partition.abandon_plan();
        }
        self.last_commit = now;
        self.is_postponed = true;
    }

    pub(super) fn after_commit(&mut self) {
        self.is_postponed = false;
        self.output_bytes = self.logs().map(|log| log.output_bytes).sum();
        for (&number, partition) in &mut self.partitions {
            for source in Source::ALL {
                while let Some(offset) = partition.log_mut(source).unpark() {
                    self.queues.fresh.push_back(Position { partition: number, source, offset });
                }
            }
        }
    }
}

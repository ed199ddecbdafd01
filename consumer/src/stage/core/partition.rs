//! A member's state for one partition of the sink, and its checkpoint.

use std::ops::Range;

use dropgate_records::TopicId;
use dropgate_records::stage::{Checkpoint, LogProgress, RequeuedProgress, Running, StageCounts, StageProgress};

use super::entry::{Entry, Finished, Outcome, Source};
use super::log::Log;
use crate::position::{StartPosition, requeued_start};
use crate::recent::Recent;

/// The topics as they are at an assignment.
#[derive(Clone, Debug, Default)]
pub struct Topics {
    pub sink_id: Option<TopicId>,
    pub requeued_id: Option<TopicId>,
    /// The offsets that the requeued topic holds.
    pub requeued: Range<i64>,
}

pub struct AssignedPartition {
    pub partition: i32,
    pub committed: Option<Checkpoint>,
    /// The offsets that the sink holds.
    pub stored: Range<i64>,
}

pub(super) struct Partition<I, O> {
    pub sink: Log<I, O>,
    pub requeued: Log<I, O>,
    pub recent: Recent,
    pub is_paused: bool,
    /// What Kafka has, and what it may have after the commit that is under way.
    committed: Option<Checkpoint>,
    planned: Option<Checkpoint>,
    topics: Topics,
    /// These four are as in the last checkpoint.
    window_start: i64,
    epoch: i64,
    since: i64,
    without_output: u64,
}

impl<I, O> Partition<I, O> {
    /// `epoch` counts only if the stage is new to the partition. The last of the `deleted` offsets is left unfinished,
    /// for a letter that tells of them.
    pub fn take_over(assigned: AssignedPartition, topics: &Topics, epoch: i64) -> (Self, StartPosition) {
        let AssignedPartition { committed, stored, .. } = assigned;
        let start = StartPosition::new(committed.as_ref(), stored.clone(), topics.sink_id);
        let own = committed.as_ref().filter(|checkpoint| checkpoint.is_of_sink(topics.sink_id, stored.end));
        let new =
            StageProgress { epoch, since: start.resume_at, without_output: 0, log: LogProgress::at(start.resume_at) };
        let StageProgress { epoch, since, without_output, mut log } =
            own.and_then(|own| own.stage.clone()).unwrap_or(new);

        let mut next = start.fetch_from;
        if !start.deleted.is_empty() {
            next = start.deleted.end - 1;
            log.skip_to(start.deleted.end);
            log.pending.0.insert(0, next);
        }
        let requeued = committed.as_ref().and_then(|checkpoint| checkpoint.requeued.as_ref());
        let requeued = requeued_start(requeued, topics.requeued_id, &topics.requeued);
        let first_requeued = requeued.first_unfinished();
        let partition = Self {
            sink: Log::take_over(log, next, stored.end),
            requeued: Log::take_over(requeued, first_requeued, topics.requeued.end),
            recent: Recent::default(),
            is_paused: false,
            committed,
            planned: None,
            topics: topics.clone(),
            window_start: start.fetch_from,
            epoch,
            since,
            without_output,
        };
        (partition, start)
    }

    /// Goes on after a rebalance or a fault, with the handlers that are running and the outcomes that are not committed.
    ///
    /// That is safe only if Kafka has this member's own checkpoint, since nobody else has then finished anything.
    pub fn resume(&mut self, assigned: &AssignedPartition, topics: &Topics, counts: &mut StageCounts) -> bool {
        if self.planned.is_some() && self.planned == assigned.committed {
            self.apply_plan(counts);
        }
        self.abandon_plan();
        self.is_paused = false;
        self.sink.end = assigned.stored.end;
        self.requeued.end = topics.requeued.end;
        let goes_on_in = |log: &Log<I, O>, stored: &Range<i64>| (stored.start..=stored.end).contains(&log.next);
        self.committed == assigned.committed
            && !TopicId::differ(self.topics.sink_id, topics.sink_id)
            && !TopicId::differ(self.topics.requeued_id, topics.requeued_id)
            && goes_on_in(&self.sink, &assigned.stored)
            && goes_on_in(&self.requeued, &topics.requeued)
    }

    pub fn log(&self, source: Source) -> &Log<I, O> {
        match source {
            Source::Sink => &self.sink,
            Source::Requeued => &self.requeued,
        }
    }

    pub fn log_mut(&mut self, source: Source) -> &mut Log<I, O> {
        match source {
            Source::Sink => &mut self.sink,
            Source::Requeued => &mut self.requeued,
        }
    }

    pub fn committed(&self) -> Option<&Checkpoint> {
        self.committed.as_ref()
    }

    /// Plans a commit, and adds its outcomes to `finished`. `None` if it would change nothing.
    pub fn plan(
        &mut self,
        [sink_running, requeued_running]: [Option<Running>; 2],
        max_digits: usize,
        finished: &mut Vec<Finished<I, O>>,
    ) -> Option<Checkpoint> {
        let epoch = self.epoch;
        let mut plan = |log: &mut Log<I, O>, running, max_digits| {
            let plan = log.plan(running, max_digits);
            let (progress, offsets) = (plan.progress.clone(), plan.offsets.clone());
            let mut without_output = 0;
            for Entry { input, outcome, .. } in offsets.iter().map(|offset| &log.entries[offset]) {
                let outcome = outcome.clone().expect("only outcomes are planned");
                without_output += u64::from(matches!(&*outcome, Outcome::Done(outputs) if outputs.is_empty()));
                finished.push(Finished { input: input.clone(), outcome, epoch });
            }
            (progress, without_output)
        };
        let (log, without_output) = plan(&mut self.sink, sink_running, max_digits);
        let (requeued, _) = plan(&mut self.requeued, requeued_running, max_digits / 10);

        let offset = log.first_unfinished();
        let without_output = self.without_output + without_output;
        let checkpoint = Checkpoint {
            offset,
            window_start: self.window_start_at(offset).min(offset),
            sink_id: self.topics.sink_id,
            stage: Some(StageProgress { epoch, since: self.since, without_output, log }),
            requeued: Some(RequeuedProgress { topic_id: self.topics.requeued_id, log: requeued }),
        };
        self.planned = Some(checkpoint);
        self.planned.clone().filter(|_| self.planned != self.committed)
    }

    fn window_start_at(&self, offset: i64) -> i64 {
        match self.sink.entries.get(&offset) {
            Some(entry) => entry.window_start,
            None if self.sink.next < offset => self.window_start,
            None => self.recent.first_offset().unwrap_or(offset),
        }
    }

    pub fn abandon_plan(&mut self) {
        self.planned = None;
        self.sink.abandon_plan();
        self.requeued.abandon_plan();
    }

    pub fn apply_plan(&mut self, counts: &mut StageCounts) {
        let Some(checkpoint) = self.planned.take() else { return };
        for source in Source::ALL {
            self.log_mut(source).apply_plan(|entry| match entry.outcome.as_deref() {
                Some(Outcome::SetAside { .. }) => counts.set_aside += 1,
                _ => counts.done += 1,
            });
        }
        self.window_start = checkpoint.window_start;
        self.without_output = checkpoint.stage.as_ref().map_or(0, |stage| stage.without_output);
        self.committed = Some(checkpoint);
    }
}

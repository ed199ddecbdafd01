//! The engine's state, its partitions, and the records that it takes in.

use std::collections::BTreeMap;
use std::sync::Arc;

use dropgate_records::stage::{Checkpoint, StageCounts};
use dropgate_schemas::Code;

use super::Time;
use super::crashes::LONE_CRASHES;
use super::entry::{Arrival, Content, Entry, Failure, History, Outcome, Position, Source};
use super::log::Log;
use super::outage::OutageDetector;
use super::partition::{AssignedPartition, Partition, Topics};
use super::queues::Queues;
use super::settings::{Bounds, Settings};
use super::task::{RunningTask, TaskId};
use crate::position::StartPosition;

/// The most replayed letters that are held for one partition.
const MAX_REQUEUED: usize = 256;

pub struct Engine<I, O> {
    pub(super) settings: Settings,
    pub(super) bounds: Bounds,
    pub(super) partitions: BTreeMap<i32, Partition<I, O>>,
    pub(super) membership: Membership,
    pub(super) queues: Queues,
    /// Ids grow, so the first is also the next to time out.
    pub(super) running: BTreeMap<TaskId, RunningTask>,
    pub(super) next_task: TaskId,
    pub(super) cancelled: Vec<TaskId>,
    pub(super) outage: OutageDetector,
    pub(super) counts: StageCounts,
    pub(super) output_bytes: usize,
    pub(super) last_commit: Time,
    /// Whether the last commit could not even be tried.
    pub(super) is_postponed: bool,
    /// The end of the grace, once the stage is told to stop.
    pub(super) stop_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Membership {
    Assigned,
    /// The group has revoked the partitions, and waits for this member's last commit.
    Releasing,
    /// The partitions' state is kept in case they come back. Handlers go on, and none starts.
    Suspended,
}

pub struct Assignment {
    pub partitions: Vec<AssignedPartition>,
    pub topics: Topics,
    /// The time of day in milliseconds.
    pub epoch: i64,
}

/// A change to the fetching of one of the sink's partitions.
#[derive(Debug, PartialEq, Eq)]
pub enum Flow {
    Pause { partition: i32 },
    Resume { partition: i32, offset: i64 },
}

impl<I, O> Engine<I, O> {
    pub fn new(settings: Settings, bounds: Bounds) -> Self {
        Self {
            settings,
            bounds,
            partitions: BTreeMap::new(),
            membership: Membership::Suspended,
            queues: Queues::default(),
            running: BTreeMap::new(),
            next_task: 0,
            cancelled: Vec::new(),
            outage: OutageDetector::default(),
            counts: StageCounts::default(),
            output_bytes: 0,
            last_commit: Time::ZERO,
            is_postponed: false,
            stop_at: None,
        }
    }

    /// Takes exactly these partitions, and tells where to read each.
    pub fn assign(&mut self, Assignment { partitions, topics, epoch }: Assignment) -> Vec<(i32, StartPosition)> {
        let mut before = std::mem::take(&mut self.partitions);
        let mut starts = Vec::new();
        for assigned in partitions {
            let number = assigned.partition;
            let mut kept = before.remove(&number);
            if let Some(kept) = kept.take_if(|kept| kept.resume(&assigned, &topics, &mut self.counts)) {
                let resume_at = kept.committed().map_or(0, |checkpoint| checkpoint.offset);
                starts.push((number, StartPosition { fetch_from: kept.sink.next, resume_at, deleted: 0..0 }));
                self.partitions.insert(number, kept);
            } else {
                self.forget(number);
                let (partition, start) = Partition::take_over(assigned, &topics, epoch);
                starts.push((number, start));
                self.partitions.insert(number, partition);
            }
        }
        for number in before.into_keys() {
            self.forget(number);
        }
        self.membership = Membership::Assigned;
        self.after_commit();
        starts
    }

    fn forget(&mut self, partition: i32) {
        self.queues.forget(partition);
        let lost = self.running.extract_if(.., |_, task| task.position.partition == partition);
        self.cancelled.extend(lost.map(|(id, _)| id));
    }

    /// Makes the next commit say that no handler runs, so that the next owner does not suspect a crash.
    pub fn begin_release(&mut self) {
        if self.membership == Membership::Assigned {
            self.membership = Membership::Releasing;
        }
    }

    /// Notes that the member has no partitions now. The next assignment shows whether an open commit went through.
    pub fn suspend(&mut self) {
        self.membership = Membership::Suspended;
    }

    pub fn is_assigned(&self) -> bool {
        self.membership == Membership::Assigned
    }

    pub fn arrive(&mut self, Arrival { position, size, identity, content }: Arrival<I>) {
        let Some(partition) = self.partitions.get_mut(&position.partition) else { return };
        let Position { offset, source, .. } = position;
        // A partition that is resumed is fetched again from where the engine was.
        if offset < partition.log(source).next {
            return;
        }
        let window_start = partition.recent.first_offset().unwrap_or(offset);
        let is_retry = source == Source::Sink && partition.recent.push(offset, size, identity);
        let log = partition.log_mut(source);
        log.next = offset + 1;
        if !log.is_unfinished(offset) {
            return;
        }
        let set_aside = |failure, attempts| Some(Outcome::SetAside { failure: Arc::new(failure), attempts });
        let (input, key, outcome) = match content {
            Content::Other => return,
            Content::Unreadable { input, failure } => (input, None, set_aside(failure, 0)),
            Content::Drop { input, .. } if is_retry => (input, None, Some(Outcome::Done(Vec::new()))),
            Content::Drop { input, .. } if log.lone_crashes_of(offset) >= LONE_CRASHES => {
                let failure =
                    Failure::new(Code::HandlerCrashed, "the process ends whenever it handles this drop, even alone");
                (input, None, set_aside(failure, LONE_CRASHES))
            }
            Content::Drop { input, key } => (input, key, None),
        };
        let is_finished = outcome.is_some();
        let is_isolated = log.must_isolate(offset);
        let entry = Entry { key, outcome: outcome.map(Arc::new), is_isolated, ..Entry::new(input, size, window_start) };
        log.bytes += entry.bytes;
        log.finished += usize::from(is_finished);
        log.entries.insert(offset, entry);
        if !is_finished && self.queues.join_key(position, key) {
            let queue = if is_isolated { &mut self.queues.isolated } else { &mut self.queues.fresh };
            queue.push_back(position);
        }
    }

    /// Notes that a partition of the sink has no record before `offset` that has not arrived.
    pub fn reach_in_sink(&mut self, partition: i32, offset: i64) {
        if let Some(partition) = self.partitions.get_mut(&partition) {
            partition.sink.next = partition.sink.next.max(offset);
        }
    }

    /// The same for the requeued topic, which all partitions share.
    pub fn reach_in_requeued(&mut self, offset: i64) {
        for partition in self.partitions.values_mut() {
            partition.requeued.next = partition.requeued.next.max(offset);
        }
    }

    /// The offset from which to read the requeued topic. `None` for a member without partitions.
    pub fn next_requeued(&self) -> Option<i64> {
        self.partitions.values().map(|partition| partition.requeued.next).min()
    }

    fn is_reading(&self) -> bool {
        self.is_assigned() && self.stop_at.is_none()
    }

    pub fn wants_records(&self) -> bool {
        let ready = self.queues.ready();
        let held: usize = self.logs().map(|log| log.bytes).sum();
        let has_room = ready < self.bounds.ready_drops && held < self.bounds.held_bytes / 2;
        self.is_reading() && (has_room || ready < self.settings.concurrency)
    }

    pub fn wants_requeued(&self) -> bool {
        let has_room = |log: &Log<I, O>| log.entries.len() < MAX_REQUEUED && !self.is_full(log, 1);
        self.is_reading() && self.partitions.values().all(|partition| has_room(&partition.requeued))
    }

    /// Whether the log has `1 / divisor` of its share of the memory, and of the handlers.
    fn is_full(&self, log: &Log<I, O>, divisor: usize) -> bool {
        let shares = self.partitions.len() * divisor;
        log.bytes >= self.bounds.held_bytes / shares && log.entries.len() > self.settings.concurrency / shares
    }

    /// Pauses a partition whose drops cannot start, such as behind a slow key, so that the others are still read.
    pub fn next_flow_change(&mut self) -> Option<Flow> {
        let must_change = |partition: &Partition<I, O>| {
            if partition.is_paused { !self.is_full(&partition.sink, 2) } else { self.is_full(&partition.sink, 1) }
        };
        let (&number, _) =
            self.partitions.iter().find(|(_, partition)| self.is_assigned() && must_change(partition))?;
        let partition = self.partitions.get_mut(&number)?;
        partition.is_paused = !partition.is_paused;
        Some(if partition.is_paused {
            Flow::Pause { partition: number }
        } else {
            Flow::Resume { partition: number, offset: partition.sink.next }
        })
    }

    /// Whether all that the partitions held at their assignment is committed, and nothing else is held.
    pub fn is_drained(&self) -> bool {
        self.is_assigned() && self.logs().all(Log::is_drained)
    }

    pub fn counts(&self) -> StageCounts {
        StageCounts { running: self.running.len(), ..self.counts }
    }

    pub fn is_in_outage(&self) -> bool {
        self.outage.is_in_outage()
    }

    /// The last checkpoint of each partition for which there is one.
    pub fn checkpoints(&self) -> impl Iterator<Item = (i32, &Checkpoint)> {
        self.partitions.iter().filter_map(|(number, partition)| Some((*number, partition.committed()?)))
    }

    pub(super) fn logs(&self) -> impl Iterator<Item = &Log<I, O>> {
        self.partitions.values().flat_map(|partition| [&partition.sink, &partition.requeued])
    }
}

pub(super) fn log_at<I, O>(partitions: &mut BTreeMap<i32, Partition<I, O>>, position: Position) -> &mut Log<I, O> {
    let partition = partitions.get_mut(&position.partition).expect("the queues forget a partition with its state");
    partition.log_mut(position.source)
}

pub(super) fn entry_at<I, O>(partitions: &mut BTreeMap<i32, Partition<I, O>>, position: Position) -> &mut Entry<I, O> {
    log_at(partitions, position).entries.get_mut(&position.offset).expect("a queued drop is not committed")
}

/// A replayed letter has failed before, so its failures say nothing of an outage.
pub(super) fn history_of<I, O>(entry: &mut Entry<I, O>, source: Source) -> &mut History {
    let history = entry.history.get_or_insert_default();
    history.record.is_known_bad = source == Source::Requeued;
    history
}

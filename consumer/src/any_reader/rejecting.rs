//! Setting a reader's item aside, and getting it back when an operator replays its letter.
//!
//! A reader follows the requeued topic only for partitions that have had a letter, so one that never rejects needs
//! no permission for it.

use dropgate_bus::{BusError, Scan};
use dropgate_records::OwnedRecord;
use dropgate_records::stage::{LogProgress, RequeuedProgress};

use super::rejection_writer::RejectionWriter;
use super::{AnyReader, Blocking, ItemSource, Unfinished};
use crate::error::ReadError;
use crate::letter::LetterSource;
use crate::position::requeued_start;
use crate::progress::PartitionProgress;
use crate::requeued::{Requeued, RequeuedTail};

impl AnyReader {
    /// Makes a dead letter of the item that [`next`](Self::next) gave, waits for the broker, and finishes the item.
    pub fn reject(&mut self, reason: &str) -> Result<(), ReadError> {
        let Some(Unfinished { item, source }) = self.unfinished.front() else { return Ok(()) };
        let (partition, version) = (item.place.partition, item.place.version);
        let record = match source {
            ItemSource::Sink { record, .. } => OwnedRecord::copy_of(record),
            ItemSource::Requeued { record, .. } => record.clone(),
            ItemSource::Deleted { last } => OwnedRecord { partition, offset: *last, ..OwnedRecord::default() },
        };
        let writer = match self.rejecting.writer.take() {
            Some(writer) => writer,
            None => RejectionWriter::open(&self.project.config, &self.route, self.letter_source())?,
        };
        if self.partitions.get(&partition).is_some_and(|progress| progress.next_requeued().is_none()) {
            self.follow_requeued(|number, _| number == partition)?;
        }
        writer.write(&record, version, reason)?;
        self.rejecting.writer = Some(writer);
        self.finish()
    }

    fn letter_source(&self) -> LetterSource {
        LetterSource {
            name: self.name.clone(),
            group: self.group.clone(),
            member: gethostname::gethostname().to_string_lossy().into(),
            sink: self.route.sink.clone(),
            contract: self.versions.contract.name.clone(),
        }
    }

    /// Follows the requeued topic for the partitions of a new assignment that have had letters.
    pub(super) fn resume_requeued(&mut self) -> Result<(), BusError> {
        let has_had_letters = |progress: &PartitionProgress| progress.next_requeued().is_some();
        if self.partitions.values().any(has_had_letters) {
            self.follow_requeued(|_, progress| has_had_letters(progress))?;
        }
        Ok(())
    }

    fn follow_requeued(&mut self, is_chosen: impl Fn(i32, &PartitionProgress) -> bool) -> Result<(), BusError> {
        let config = &self.project.config;
        let (topic_id, extent) = Scan::identified_extent(config, &self.route.stage_topics.requeued)?;
        let stored = extent.get(&0).cloned().unwrap_or_default();
        let mut starts = Vec::new();
        for (number, progress) in self.partitions.iter().filter(|(number, progress)| is_chosen(**number, progress)) {
            starts.push((*number, requeued_start(progress.requeued(), topic_id, &stored).first_unfinished()));
        }
        // A partition that is added to an open tail starts at the topic's end, which the tail has not passed.
        if self.rejecting.tail.is_none()
            && let Some(first) = starts.iter().map(|(_, start)| *start).min()
        {
            self.rejecting.tail = Some(RequeuedTail::open(config, &self.route, &self.group, first)?);
        }
        for (number, start) in starts {
            if let Some(progress) = self.partitions.get_mut(&number) {
                progress.follow_requeued(RequeuedProgress { topic_id, log: LogProgress::at(start) });
            }
        }
        Ok(())
    }

    /// Whether the reader has advanced. `None` if the requeued topic has nothing new.
    pub(super) fn step_in_requeued(&mut self, blocking: Blocking) -> Result<Option<bool>, BusError> {
        let Some(tail) = &mut self.rejecting.tail else { return Ok(None) };
        let step = match self.rejecting.awaiting_schema.take() {
            Some(step) => Some(step),
            None => tail.next()?,
        };
        let Some(Requeued { next, record }) = step else { return Ok(None) };
        let is_unfinished = |record: &OwnedRecord| {
            let progress = self.partitions.get(&record.partition);
            progress.and_then(PartitionProgress::next_requeued).is_some_and(|first| first < next)
        };
        let Some(record) = record.filter(is_unfinished) else {
            self.reach_in_requeued(next);
            return Ok(Some(true));
        };
        if !matches!(blocking, Blocking::Never) || !self.versions.needs_registry(&record) {
            match self.versions.select_or_wait(&record, |_, _| {}) {
                Ok(item) => {
                    self.schema_failure = None;
                    match item {
                        Some(item) => self
                            .unfinished
                            .push_back(Unfinished { item, source: ItemSource::Requeued { next, record } }),
                        None => self.reach_in_requeued(next),
                    }
                    return Ok(Some(true));
                }
                Err(cause) => self.note_schema_failure(cause),
            }
        }
        self.rejecting.awaiting_schema = Some(Requeued { next, record: Some(record) });
        Ok(Some(false))
    }

    fn reach_in_requeued(&mut self, next: i64) {
        for progress in self.partitions.values_mut() {
            progress.reach_in_requeued(next);
        }
    }

    pub(super) fn finish_requeued(&mut self, partition: i32, next: i64) -> Result<(), BusError> {
        self.reach_in_requeued(next);
        match (&self.consumer, self.partitions.get(&partition)) {
            (Some(consumer), Some(progress)) => consumer.mark_metadata(partition, &progress.to_commit()),
            _ => Ok(()),
        }
    }
}

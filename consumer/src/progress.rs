//! A reader's progress in one partition: which records it hands out, and what it commits.

use dropgate_bus::OffsetAndMetadata;
use dropgate_records::stage::{Checkpoint, LogProgress, RequeuedProgress};

use crate::recent::{Identity, Recent};

/// The facts about a record that its partition's progress depends on.
#[derive(Clone, Copy)]
pub(crate) struct RecordSummary {
    pub offset: i64,
    pub size: usize,
    pub identity: Option<Identity>,
}

pub(crate) struct PartitionProgress {
    /// The records before this offset were finished by an earlier reader, and are read only to fill `recent`.
    resume_at: i64,
    checkpoint: Checkpoint,
    recent: Recent,
}

impl PartitionProgress {
    pub fn new(checkpoint: Checkpoint) -> Self {
        Self { resume_at: checkpoint.offset, checkpoint, recent: Recent::default() }
    }

    /// `None` if nothing of this partition was ever set aside.
    pub fn requeued(&self) -> Option<&RequeuedProgress> {
        self.checkpoint.requeued.as_ref()
    }

    /// The first offset of the requeued topic that is not finished.
    pub fn next_requeued(&self) -> Option<i64> {
        self.requeued().map(|requeued| requeued.log.until)
    }

    /// From here on, replayed letters may come for this partition.
    pub fn follow_requeued(&mut self, progress: RequeuedProgress) {
        self.checkpoint.requeued = Some(progress);
    }

    /// Moves on in the requeued topic.
    pub fn reach_in_requeued(&mut self, next: i64) {
        if let Some(requeued) = &mut self.checkpoint.requeued {
            requeued.log = LogProgress::at(next.max(requeued.log.until));
        }
    }

    pub fn to_commit(&self) -> OffsetAndMetadata {
        (&self.checkpoint).into()
    }

    pub fn is_unfinished(&self, offset: i64) -> bool {
        offset >= self.resume_at
    }

    pub fn should_hand_out(&self, record: RecordSummary) -> bool {
        self.is_unfinished(record.offset) && !self.recent.contains(record.identity)
    }

    /// Moves past a record that was finished or skipped, and gives the offset to commit if that has advanced.
    pub fn advance_past(&mut self, record: RecordSummary) -> Option<OffsetAndMetadata> {
        self.recent.push(record.offset, record.size, record.identity);
        if !self.is_unfinished(record.offset) {
            return None;
        }
        self.checkpoint.offset = record.offset + 1;
        self.checkpoint.window_start = self.recent.first_offset().unwrap_or(self.checkpoint.offset);
        Some(self.to_commit())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(offset: i64, drop_id: &str) -> RecordSummary {
        RecordSummary { offset, size: 1, identity: Some(Identity::of("c", drop_id, 0)) }
    }

    #[test]
    fn the_window_is_refilled_without_handing_out_or_committing_anything() {
        let mut progress = PartitionProgress::new(Checkpoint::parse(5, ""));
        assert!(!progress.should_hand_out(record(4, "a")));
        assert!(progress.advance_past(record(4, "a")).is_none());
        assert!(!progress.should_hand_out(record(5, "a")), "it is a retry of what an earlier reader finished");
        assert!(progress.should_hand_out(record(5, "b")));
    }

    #[test]
    fn a_commit_has_the_next_offset_and_the_start_of_the_window() {
        let mut progress = PartitionProgress::new(Checkpoint::parse(5, ""));
        progress.advance_past(record(3, "a"));
        let commit = progress.advance_past(record(5, "b")).unwrap();
        assert_eq!(commit.offset, 6);
        assert_eq!(commit.metadata, "dropgate.window=3");
    }
}

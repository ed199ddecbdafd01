//! Where a reader or a stage starts in a partition, given its group's checkpoint.

use std::ops::Range;

use dropgate_records::TopicId;
use dropgate_records::stage::{Checkpoint, LogProgress, RequeuedProgress};

/// The place where a reader takes a partition over.
#[derive(Debug, PartialEq, Eq)]
pub struct StartPosition {
    /// The first offset to fetch. The records from here to `resume_at` only refill the retry window.
    pub fetch_from: i64,
    /// The first offset that no reader has finished.
    pub resume_at: i64,
    /// The unfinished offsets that the sink no longer has.
    pub deleted: Range<i64>,
}

impl StartPosition {
    /// `stored` is the range between the partition's watermarks.
    pub fn new(committed: Option<&Checkpoint>, stored: Range<i64>, sink_id: Option<TopicId>) -> Self {
        let committed = committed.filter(|committed| committed.is_of_sink(sink_id, stored.end));
        let resume_at = committed.map_or(stored.start, |committed| committed.offset);
        Self {
            fetch_from: committed.map_or(resume_at, |committed| committed.window_start).max(stored.start),
            resume_at,
            deleted: resume_at..stored.start.max(resume_at),
        }
    }
}

/// The progress with which to go on in the requeued topic, which holds `stored`.
pub fn requeued_start(committed: Option<&RequeuedProgress>, id: Option<TopicId>, stored: &Range<i64>) -> LogProgress {
    let mut progress = match committed {
        // No letter of this partition can have been replayed yet.
        None => LogProgress::at(stored.end),
        Some(committed) if committed.log.until > stored.end || TopicId::differ(committed.topic_id, id) => {
            LogProgress::at(stored.start)
        }
        Some(committed) => committed.log.clone(),
    };
    progress.skip_to(stored.start);
    progress
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topic(id: i64) -> Option<TopicId> {
        Some(TopicId::from_halves(0, id))
    }

    fn start(fetch_from: i64, resume_at: i64) -> StartPosition {
        StartPosition { fetch_from, resume_at, deleted: resume_at..resume_at }
    }

    fn checkpoint(offset: i64, window_start: i64, sink_id: Option<TopicId>) -> Checkpoint {
        Checkpoint { offset, window_start, sink_id, ..Checkpoint::default() }
    }

    #[test]
    fn the_stored_form_of_the_metadata_is_fixed() {
        assert_eq!(checkpoint(50, 20, topic(7)).metadata(), "dropgate.window=20 topic=7");
        assert_eq!(checkpoint(50, 20, None).metadata(), "dropgate.window=20");
    }

    #[test]
    fn a_new_group_starts_at_the_first_stored_record() {
        assert_eq!(StartPosition::new(None, 10..100, topic(7)), start(10, 10));
    }

    #[test]
    fn a_reader_fetches_what_is_left_of_the_window_again() {
        let committed = checkpoint(50, 20, topic(7));
        assert_eq!(StartPosition::new(Some(&committed), 0..100, topic(7)), start(20, 50));
        assert_eq!(StartPosition::new(Some(&committed), 30..50, topic(7)), start(30, 50));
        assert_eq!(StartPosition::new(Some(&committed), 0..100, None), start(20, 50));
    }

    #[test]
    fn an_offset_that_another_program_has_set_has_no_window() {
        for metadata in ["", "reset by hand", "dropgate.window=x", "dropgate.window=70"] {
            let committed = Checkpoint::parse(50, metadata);
            assert_eq!(StartPosition::new(Some(&committed), 0..100, topic(7)), start(50, 50), "{metadata}");
        }
    }

    #[test]
    fn an_offset_of_an_earlier_topic_is_ignored() {
        assert_eq!(StartPosition::new(Some(&checkpoint(50, 20, topic(6))), 0..100, topic(7)), start(0, 0));
        assert_eq!(StartPosition::new(Some(&checkpoint(50, 20, None)), 0..49, None), start(0, 0));
    }

    #[test]
    fn unfinished_records_that_were_deleted_are_named() {
        let position = StartPosition::new(Some(&checkpoint(50, 20, None)), 60..100, None);
        assert_eq!(position, StartPosition { fetch_from: 60, resume_at: 50, deleted: 50..60 });
    }

    #[test]
    fn a_requeued_topic_that_was_created_again_is_read_from_its_start() {
        let committed = RequeuedProgress { topic_id: topic(7), log: LogProgress::at(5) };
        assert_eq!(requeued_start(Some(&committed), topic(7), &(0..9)).until, 5);
        assert_eq!(requeued_start(Some(&committed), topic(8), &(0..9)).until, 0);
        assert_eq!(requeued_start(Some(&committed), None, &(0..4)).until, 0);
        assert_eq!(requeued_start(None, topic(7), &(0..9)).until, 9);
    }
}

//! What a reader commits with each offset, and where it starts from that.

use std::ops::Range;
use std::str::FromStr;

use dropgate_bus::OffsetAndMetadata;
use dropgate_records::TopicId;

/// The keys in an offset's metadata, which reads `dropgate.window=OFFSET topic=ID`.
const WINDOW_KEY: &str = "dropgate.window=";
const TOPIC_KEY: &str = "topic=";

/// The offset to commit. Its metadata has the first offset of the retry window, and the sink's id if that is known.
pub(crate) fn offset_to_commit(offset: i64, window_start: i64, sink_id: Option<TopicId>) -> OffsetAndMetadata {
    let metadata = match sink_id {
        Some(id) => format!("{WINDOW_KEY}{window_start} {TOPIC_KEY}{id}"),
        None => format!("{WINDOW_KEY}{window_start}"),
    };
    OffsetAndMetadata { offset, metadata }
}

/// `None` also for an offset that another program has set, with metadata of its own.
fn metadata_value<T: FromStr>(committed: &OffsetAndMetadata, key: &str) -> Option<T> {
    committed.metadata.split(' ').find_map(|word| word.strip_prefix(key))?.parse().ok()
}

/// The place where a reader takes a partition over.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct StartPosition {
    /// The first offset to fetch. The records from here to `resume_at` only refill the retry window.
    pub fetch_from: i64,
    /// The first offset that no reader has finished.
    pub resume_at: i64,
    /// The unfinished offsets that the sink no longer has.
    pub deleted: Range<i64>,
}

impl StartPosition {
    /// `stored` is the range between the partition's watermarks.
    pub fn new(committed: Option<OffsetAndMetadata>, stored: Range<i64>, sink_id: Option<TopicId>) -> Self {
        // An offset that fails either test was committed for an earlier topic of this name.
        let committed = committed.filter(|committed| {
            committed.offset <= stored.end && !TopicId::differ(metadata_value(committed, TOPIC_KEY), sink_id)
        });
        let resume_at = committed.as_ref().map_or(stored.start, |committed| committed.offset);
        let window_start = committed.and_then(|committed| metadata_value(&committed, WINDOW_KEY));
        Self {
            fetch_from: window_start.unwrap_or(resume_at).min(resume_at).max(stored.start),
            resume_at,
            deleted: resume_at..stored.start.max(resume_at),
        }
    }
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

    #[test]
    fn the_stored_form_of_the_metadata_is_fixed() {
        assert_eq!(offset_to_commit(50, 20, topic(7)).metadata, "dropgate.window=20 topic=7");
        assert_eq!(offset_to_commit(50, 20, None).metadata, "dropgate.window=20");
    }

    #[test]
    fn a_new_group_starts_at_the_first_stored_record() {
        assert_eq!(StartPosition::new(None, 10..100, topic(7)), start(10, 10));
    }

    #[test]
    fn a_reader_fetches_what_is_left_of_the_window_again() {
        let committed = || Some(offset_to_commit(50, 20, topic(7)));
        assert_eq!(StartPosition::new(committed(), 0..100, topic(7)), start(20, 50));
        assert_eq!(StartPosition::new(committed(), 30..50, topic(7)), start(30, 50));
        assert_eq!(StartPosition::new(committed(), 0..100, None), start(20, 50));
    }

    #[test]
    fn an_offset_that_another_program_has_set_has_no_window() {
        for metadata in ["", "reset by hand", "dropgate.window=x", "dropgate.window=70"] {
            let committed = OffsetAndMetadata { offset: 50, metadata: metadata.into() };
            assert_eq!(StartPosition::new(Some(committed), 0..100, topic(7)), start(50, 50), "{metadata}");
        }
    }

    #[test]
    fn an_offset_of_an_earlier_topic_is_ignored() {
        assert_eq!(StartPosition::new(Some(offset_to_commit(50, 20, topic(6))), 0..100, topic(7)), start(0, 0));
        assert_eq!(StartPosition::new(Some(offset_to_commit(50, 20, None)), 0..49, None), start(0, 0));
    }

    #[test]
    fn unfinished_records_that_were_deleted_are_named() {
        let position = StartPosition::new(Some(offset_to_commit(50, 20, None)), 60..100, None);
        assert_eq!(position, StartPosition { fetch_from: 60, resume_at: 50, deleted: 50..60 });
    }
}

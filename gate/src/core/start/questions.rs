//! The partitions that `--start-from` answers for.

use std::collections::BTreeMap;
use std::ops::Range;

use dropgate_records::{TopicId, TopicIds};

use crate::core::action::NotedOffset;

/// Whether the offset was committed for an earlier staging topic of the same name.
pub(super) fn is_of_earlier_topic(committed: &NotedOffset, ids: TopicIds) -> bool {
    TopicId::differ(committed.note.ids.staging, ids.staging)
}

/// Whether a partition that holds the offsets `stored` can go on from the committed one.
pub(super) fn is_usable(committed: &NotedOffset, stored: &Range<i64>, ids: TopicIds) -> bool {
    (stored.start..=stored.end).contains(&committed.offset) && !is_of_earlier_topic(committed, ids)
}

/// By partition: the group's unusable offset when the gate started. What the operator said then does not answer a later
/// question.
#[derive(Clone, Default)]
pub(crate) struct OpenQuestions(BTreeMap<i32, Option<i64>>);

impl OpenQuestions {
    /// `partitions` gives, in their order, the offsets that each holds and the group's offset.
    pub fn find(partitions: impl IntoIterator<Item = (Range<i64>, Option<NotedOffset>)>, ids: TopicIds) -> Self {
        let mut open = BTreeMap::new();
        for (partition, (stored, committed)) in (0..).zip(partitions) {
            if !committed.as_ref().is_some_and(|committed| is_usable(committed, &stored, ids)) {
                open.insert(partition, committed.map(|committed| committed.offset));
            }
        }
        Self(open)
    }

    pub(super) fn contains(&self, partition: i32, committed: Option<i64>) -> bool {
        self.0.get(&partition) == Some(&committed)
    }

    pub fn close(&mut self, partitions: &[i32]) {
        self.0.retain(|partition, _| !partitions.contains(partition));
    }

    /// Closes those that another gate has answered, given the group's offsets by partition.
    pub fn close_moved(&mut self, offsets: &[Option<i64>]) {
        self.0.retain(|partition, at_start| offsets.get(*partition as usize) == Some(at_start));
    }
}

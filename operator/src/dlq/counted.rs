//! The letters that a dry run counted, so that the action which follows takes no others.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// A set of letters, by their places in the dead-letter topic.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counted {
    /// By partition: the first and the last offset of each unbroken range, in order.
    ranges: BTreeMap<i32, Vec<[i64; 2]>>,
    /// The time at which the last of them was staged. It tells them from the letters of a later topic of the same name.
    staged_until: Option<DateTime<Utc>>,
}

impl Counted {
    /// A partition's letters must come in the order of their offsets.
    pub(super) fn push(&mut self, partition: i32, offset: i64, staged_at: DateTime<Utc>) {
        let ranges = self.ranges.entry(partition).or_default();
        match ranges.last_mut() {
            Some([_, last]) if *last + 1 == offset => *last = offset,
            _ => ranges.push([offset, offset]),
        }
        self.staged_until = self.staged_until.max(Some(staged_at));
    }

    pub(super) fn contains(&self, partition: i32, offset: i64, staged_at: DateTime<Utc>) -> bool {
        let Some(ranges) = self.ranges.get(&partition) else { return false };
        let range = ranges.get(ranges.partition_point(|[_, last]| *last < offset));
        range.is_some_and(|[first, _]| *first <= offset) && Some(staged_at) <= self.staged_until
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn it_holds_exactly_the_letters_that_were_counted_after_a_trip_through_json() {
        let staged_at = DateTime::UNIX_EPOCH;
        let offsets = [1, 2, 3, 5, 8, 9];
        let mut counted = Counted::default();
        for offset in offsets {
            counted.push(4, offset, staged_at);
        }
        assert_eq!(counted.ranges[&4].len(), 3);

        let counted: Counted = serde_json::from_str(&serde_json::to_string(&counted).unwrap()).unwrap();
        assert_eq!(Vec::from_iter((0..12).filter(|offset| counted.contains(4, *offset, staged_at))), offsets);
        assert!(!counted.contains(0, 1, staged_at));
        assert!(!counted.contains(4, 1, staged_at + TimeDelta::milliseconds(1)));
    }
}

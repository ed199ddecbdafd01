//! A route's ledger in memory, in 16 bytes for each letter that it has closed. It does no I/O.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use dropgate_bus::{Extent, OffsetAndMetadata};
use dropgate_records::{AcceptedTopic, Action, LedgerAction, LedgerEntry, OffsetNote, Origin, TopicId};
use foldhash::HashMap;

use crate::LedgerLoss;

/// An entry has a partition that is not `TOPIC/NUMBER`, or not a number.
#[derive(Debug)]
pub(crate) struct InvalidPartition;

#[derive(Clone)]
struct Entry {
    action: Arc<LedgerAction>,
    /// The period in which its letters were staged.
    staged: RangeInclusive<DateTime<Utc>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ClosedOffset {
    offset: i64,
    /// The index of the entry that closed it.
    entry: usize,
}

/// The last letter that a purge deleted, by offset and by time.
#[derive(Clone, Copy)]
struct PurgeMark {
    offset: i64,
    staged_at: DateTime<Utc>,
}

/// The ledger's knowledge of the ids in one staging partition.
#[derive(Clone, Default)]
struct Partition {
    /// Sorted.
    closed: Vec<ClosedOffset>,
    purges: Vec<PurgeMark>,
}

impl Partition {
    fn closed_within(&self, offsets: &RangeInclusive<i64>) -> &[ClosedOffset] {
        let from_start = &self.closed[self.closed.partition_point(|closed| closed.offset < *offsets.start())..];
        &from_start[..from_start.partition_point(|closed| closed.offset <= *offsets.end())]
    }
}

#[derive(Clone, Default)]
pub(crate) struct Ledger {
    topic_id: Option<TopicId>,
    /// The offsets of its topic that have been read, by partition.
    pub read: Extent,
    entries: Vec<Entry>,
    /// By staging topic and partition.
    partitions: HashMap<String, HashMap<i32, Partition>>,
    /// By partition of the dead-letter topic: the first offset that purges have kept.
    pub cuts: BTreeMap<i32, i64>,
    accepted_topics: Vec<AcceptedTopic>,
    /// The index of the last entry that has reopened letters.
    pub last_reopening: Option<usize>,
}

impl Ledger {
    pub fn new(topic_id: Option<TopicId>) -> Self {
        Self { topic_id, ..Self::default() }
    }

    /// Adds the next entry. Call [`sort`](Self::sort) after the last.
    pub fn add(&mut self, entry: LedgerEntry) -> Result<(), InvalidPartition> {
        let index = self.entries.len();
        for (name, offsets) in entry.letters {
            let closed = offsets.into_iter().map(|offset| ClosedOffset { offset, entry: index });
            self.partition_mut(&name)?.closed.extend(closed);
        }
        for (name, offset) in entry.purged_through {
            self.partition_mut(&name)?.purges.push(PurgeMark { offset, staged_at: entry.staged_until });
        }
        for (partition, offset) in entry.cut {
            self.cuts.insert(partition.parse().map_err(|_| InvalidPartition)?, offset);
        }
        self.accepted_topics.extend(entry.topic);
        if entry.action.action == Action::Reopened {
            self.last_reopening = Some(index);
        }
        let staged = entry.staged_from.unwrap_or(DateTime::<Utc>::MIN_UTC)..=entry.staged_until;
        self.entries.push(Entry { action: Arc::new(entry.action), staged });
        Ok(())
    }

    pub fn sort(&mut self) {
        for partition in self.partitions.values_mut().flat_map(HashMap::values_mut) {
            partition.closed.sort_unstable();
        }
    }

    fn partition_mut(&mut self, name: &str) -> Result<&mut Partition, InvalidPartition> {
        let (topic, number) = name.split_once('/').ok_or(InvalidPartition)?;
        let number = number.parse().map_err(|_| InvalidPartition)?;
        Ok(self.partitions.entry(topic.into()).or_default().entry(number).or_default())
    }

    fn partition(&self, topic: &str, partition: i32) -> Option<&Partition> {
        self.partitions.get(topic)?.get(&partition)
    }

    fn closed_within(&self, topic: &str, partition: i32, offsets: &RangeInclusive<i64>) -> &[ClosedOffset] {
        self.partition(topic, partition).map_or(&[], |partition| partition.closed_within(offsets))
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The action that has closed a letter. Its time tells it from the letters of other topics of the same name.
    pub fn closed_by(&self, id: &Origin, staged_at: DateTime<Utc>) -> Option<&Arc<LedgerAction>> {
        let closed = self.closed_within(&id.topic, id.partition, &(id.offset..=id.offset));
        let mut entries = closed.iter().map(|closed| &self.entries[closed.entry]);
        let last = entries.rfind(|entry| entry.staged.contains(&staged_at))?;
        Some(&last.action).filter(|last| last.action != Action::Reopened)
    }

    pub fn mentions(&self, id: &Origin) -> bool {
        self.closes_any(&id.topic, id.partition, &(id.offset..=id.offset), 0)
    }

    /// Whether an entry, from `first_entry` on, names one of these offsets.
    pub fn closes_any(&self, topic: &str, partition: i32, offsets: &RangeInclusive<i64>, first_entry: usize) -> bool {
        self.closed_within(topic, partition, offsets).iter().any(|closed| closed.entry >= first_entry)
    }

    /// Whether a staged record became a letter that a purge has deleted.
    pub fn is_purged(&self, topic: &str, partition: i32, offset: i64, staged_at: i64) -> bool {
        let covers = |mark: &PurgeMark| offset <= mark.offset && staged_at <= mark.staged_at.timestamp_millis();
        self.partition(topic, partition).is_some_and(|partition| {
            partition.purges.iter().any(covers) && !partition.closed_within(&(offset..=offset)).is_empty()
        })
    }

    /// Whether it has read exactly what this topic holds.
    pub fn is_current(&self, topic_id: Option<TopicId>, stored: &Extent) -> bool {
        topic_id == self.topic_id && *stored == self.read
    }

    /// Whether this topic still holds all that has been read, so that only its new entries need reading.
    pub fn is_prefix_of(&self, topic_id: Option<TopicId>, stored: &Extent) -> bool {
        topic_id == self.topic_id
            && !self.read.is_empty()
            && self.read.iter().all(|(partition, read)| {
                stored.get(partition).is_some_and(|stored| stored.start == read.start && stored.end >= read.end)
            })
    }

    /// The loss of entries that no operator has accepted. `committed` are the offsets of the route's group.
    pub fn loss(&self, committed: &[Option<OffsetAndMetadata>]) -> Option<LedgerLoss> {
        let accepted = self.accepted_topics.iter().rfind(|topic| Some(topic.id) == self.topic_id);
        let first_offset = self.read.get(&0).map_or(0, |stored| stored.start);
        if first_offset > accepted.map_or(0, |topic| topic.first_offset) {
            return Some(LedgerLoss::Trimmed);
        }
        let used_another_topic = |commit: &OffsetAndMetadata| {
            commit.offset > 0 && TopicId::differ(OffsetNote::parse(&commit.metadata).ids.ledger, self.topic_id)
        };
        (accepted.is_none() && committed.iter().flatten().any(used_another_topic)).then_some(LedgerLoss::Replaced)
    }
}

#[cfg(test)]
mod tests {
    use dropgate_records::{Action, TopicIds};

    use super::*;
    use crate::testing::{STAGING, entry, origin, time};

    fn topic_id(number: i64) -> TopicId {
        TopicId::from_halves(0, number)
    }

    fn ledger(entries: impl IntoIterator<Item = LedgerEntry>) -> Ledger {
        let mut ledger = Ledger::new(Some(topic_id(1)));
        ledger.read = [(0, 0..10)].into();
        for entry in entries {
            ledger.add(entry).unwrap();
        }
        ledger.sort();
        ledger
    }

    #[test]
    fn the_last_entry_for_a_letter_decides_its_state() {
        let ledger = ledger([entry(Action::Discarded, &[7, 3], 100), entry(Action::Replayed, &[3], 100)]);
        let action = |offset| ledger.closed_by(&origin(offset), time(50)).map(|found| found.action);
        assert_eq!([3, 5, 7].map(action), [Some(Action::Replayed), None, Some(Action::Discarded)]);
        assert!(ledger.closes_any(STAGING, 0, &(4..=7), 0));
        assert!(!ledger.closes_any(STAGING, 0, &(4..=7), 1));
    }

    #[test]
    fn an_entry_does_not_close_the_same_offset_of_an_earlier_or_later_topic() {
        let ledger = ledger([LedgerEntry { staged_from: Some(time(50)), ..entry(Action::Replayed, &[3], 100) }]);
        let is_closed = |millis| ledger.closed_by(&origin(3), time(millis)).is_some();
        assert_eq!([49, 50, 100, 101].map(is_closed), [false, true, true, false]);
        assert!(ledger.mentions(&origin(3)));
    }

    #[test]
    fn only_closed_letters_up_to_a_purges_mark_are_purged() {
        let purge = LedgerEntry { purged_through: [(origin(0).log(), 5)].into(), ..entry(Action::Purged, &[], 100) };
        let ledger = ledger([entry(Action::Discarded, &[3, 5, 8], 100), purge]);
        assert_eq!([3, 4, 5, 8].map(|offset| ledger.is_purged(STAGING, 0, offset, 100)), [true, false, true, false]);
        assert!(!ledger.is_purged(STAGING, 0, 3, 101));
    }

    #[test]
    fn an_entry_with_an_invalid_partition_is_refused() {
        let entry = LedgerEntry { letters: [("topic".into(), vec![1])].into(), ..entry(Action::Replayed, &[], 0) };
        assert!(Ledger::default().add(entry).is_err());
    }

    #[test]
    fn a_trimmed_or_replaced_topic_is_a_loss_until_it_is_accepted() {
        let committed = |ledger_id| {
            let ids = TopicIds { ledger: Some(topic_id(ledger_id)), ..TopicIds::default() };
            [Some(OffsetAndMetadata { offset: 1, metadata: OffsetNote { ids, ..OffsetNote::default() }.to_json() })]
        };
        let mut ledger = ledger([]);
        assert_eq!(ledger.loss(&committed(1)), None);
        assert_eq!(ledger.loss(&committed(2)), Some(LedgerLoss::Replaced));
        ledger.read = [(0, 4..10)].into();
        assert_eq!(ledger.loss(&committed(1)), Some(LedgerLoss::Trimmed));

        let topic = Some(AcceptedTopic { name: "drops.ledger".into(), id: topic_id(1), first_offset: 4 });
        ledger.add(LedgerEntry { topic, ..entry(Action::AcceptedTopic, &[], 0) }).unwrap();
        assert_eq!(ledger.loss(&committed(2)), None);
        ledger.read = [(0, 5..10)].into();
        assert_eq!(ledger.loss(&committed(2)), Some(LedgerLoss::Trimmed));
    }

    #[test]
    fn only_the_same_topic_with_more_entries_extends_what_was_read() {
        let extends = |id, offsets| ledger([]).is_prefix_of(Some(topic_id(id)), &[(0, offsets)].into());
        assert!(extends(1, 0..12));
        assert!(!extends(2, 0..12));
        assert!(!extends(1, 1..12));
        assert!(!extends(1, 0..9));
    }

    #[test]
    fn a_reopened_letter_is_open_until_it_is_closed_again() {
        let actions = [(Action::Discarded, &[3, 4]), (Action::Reopened, &[3, 4]), (Action::Replayed, &[4, 5])];
        let ledger = ledger(actions.map(|(action, offsets)| entry(action, offsets, 100)));
        let action = |offset| ledger.closed_by(&origin(offset), time(100)).map(|closed| closed.action);
        assert_eq!([3, 4].map(action), [None, Some(Action::Replayed)]);
    }
}

//! Tells the records that a compacted sink has removed from those that are lost.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use dropgate_bus::Extent;
use dropgate_config::Route;
use dropgate_records::RecordView;
use foldhash::HashMap;

use super::snapshot::Position;
use crate::AdminError;
use crate::context::RouteContext;

/// Those of the `absent` staged records that are a tombstone, or whose key has a later record.
pub(super) fn superseded(
    context: &RouteContext,
    lane: &Route,
    absent: &BTreeSet<Position>,
) -> Result<BTreeSet<Position>, AdminError> {
    let mut from_first_absent = Extent::new();
    for position in absent {
        from_first_absent.entry(position.partition).or_insert(position.offset..i64::MAX);
    }
    let mut search = Search::new(lane, absent);
    let mut staging = context.read_within(&lane.staging, Some(&from_first_absent))?;
    while let Some(record) = staging.next()? {
        search.add_staged(&record);
    }
    let mut sink = context.read(&lane.sink)?;
    while let Some(record) = sink.next()? {
        search.add_sink_record(&record);
    }
    Ok(search.superseded)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PartitionKey {
    partition: i32,
    key_hash: u64,
}

struct Search<'a> {
    lane: &'a Route,
    absent: &'a BTreeSet<Position>,
    /// The absent offsets that nothing has superseded yet, in order.
    unexplained: HashMap<PartitionKey, Vec<i64>>,
    superseded: BTreeSet<Position>,
    hasher: RandomState,
}

impl<'a> Search<'a> {
    fn new(lane: &'a Route, absent: &'a BTreeSet<Position>) -> Self {
        Self { lane, absent, unexplained: HashMap::default(), superseded: BTreeSet::new(), hasher: RandomState::new() }
    }

    fn key_of(&self, record: &impl RecordView) -> Option<PartitionKey> {
        Some(PartitionKey { partition: record.partition(), key_hash: self.hasher.hash_one(record.key()?) })
    }

    fn add_staged(&mut self, record: &impl RecordView) {
        let Some(key) = self.key_of(record) else { return };
        if self.absent.contains(&Position::of(record)) {
            self.unexplained.entry(key).or_default().push(record.offset());
        }
        // The sink removes a tombstone too, after a while.
        if self.lane.forward_tombstones && record.value().is_none() {
            self.supersede_before(key, record.offset() + 1);
        }
    }

    fn add_sink_record(&mut self, record: &impl RecordView) {
        let Some(key) = self.key_of(record).filter(|key| self.unexplained.contains_key(key)) else { return };
        // Another lane's record has no place among these offsets, so it may be later than any.
        let origin = record.origin().filter(|origin| origin.topic == self.lane.staging);
        self.supersede_before(key, origin.map_or(i64::MAX, |origin| origin.offset));
    }

    fn supersede_before(&mut self, key: PartitionKey, end: i64) {
        let Some(offsets) = self.unexplained.get_mut(&key) else { return };
        let count = offsets.partition_point(|offset| *offset < end);
        self.superseded.extend(offsets.drain(..count).map(|offset| Position { partition: key.partition, offset }));
    }
}

#[cfg(test)]
mod tests {
    use dropgate_config::Config;
    use dropgate_records::{OwnedRecord, header};

    use super::*;
    use crate::testing::origin;

    fn record(offset: i64, key: &str) -> OwnedRecord {
        OwnedRecord { offset, key: Some(key.into()), value: Some(Vec::new()), ..OwnedRecord::default() }
    }

    #[test]
    fn only_a_later_record_or_tombstone_with_the_same_key_supersedes() {
        let mut lane = Config::default().routes.remove(0);
        lane.forward_tombstones = true;
        let absent = [0, 2, 3, 4, 5].map(|offset| Position { partition: 0, offset }).into();
        let mut search = Search::new(&lane, &absent);
        for (offset, key) in (0..).zip(["kept", "kept", "kept", "lost", "deleted"]) {
            search.add_staged(&record(offset, key));
        }
        search.add_staged(&OwnedRecord { value: None, ..record(5, "deleted") });
        search.add_sink_record(&record(0, "kept").with_header(header::ORIGIN, origin(1).to_string()));
        assert_eq!(Vec::from_iter(search.superseded.iter().map(|position| position.offset)), [0, 4, 5]);
    }
}

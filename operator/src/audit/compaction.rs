//! Tells the records that a compacted sink has removed from those that are lost.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use dropgate_bus::Extent;
use dropgate_config::Route;
use dropgate_consumer::recent::Identity;
use dropgate_records::RecordView;
use foldhash::{HashMap, HashSet};

use super::duplicates::Horizon;
use super::report::Explanation;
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

struct AbsentKeyed {
    origin: Position,
    identity: Identity,
    staged_at: i64,
}

/// The search for duplicates of drops that compaction has removed, of which only staging still has the first.
pub(super) struct CompactedRetries {
    /// It must be given every staged record.
    pub horizon: Horizon,
    key_window: Duration,
    absent: Vec<AbsentKeyed>,
}

impl CompactedRetries {
    pub fn new(cut_partitions: impl Iterator<Item = i32>, key_window: Duration) -> Self {
        Self { horizon: Horizon::new(cut_partitions), key_window, absent: Vec::new() }
    }

    pub fn add_absent(&mut self, origin: Position, identity: Identity, staged_at: i64) {
        self.absent.push(AbsentKeyed { origin, identity, staged_at });
    }

    /// The absent keyed records that are neither `compacted` themselves nor lost.
    pub fn explain(self, compacted: &BTreeSet<Position>) -> Vec<(Position, Explanation)> {
        let (removed, others): (Vec<_>, Vec<_>) =
            self.absent.into_iter().partition(|record| compacted.contains(&record.origin));
        let removed: HashSet<Identity> = removed.into_iter().map(|record| record.identity).collect();
        let mut explained = Vec::new();
        for record in others {
            if removed.contains(&record.identity) {
                explained.push((record.origin, Explanation::Duplicate));
            } else if self.horizon.may_hide_first(record.staged_at, self.key_window) {
                explained.push((record.origin, Explanation::Unverifiable));
            }
        }
        explained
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
    fn a_retry_of_a_compacted_drop_is_a_duplicate_and_another_absent_drop_stays_lost() {
        let at = |offset| Position { partition: 0, offset };
        let explain = |cut_partitions: &[i32]| {
            let mut retries = CompactedRetries::new(cut_partitions.iter().copied(), Duration::from_secs(1));
            for (offset, body) in [(0, 1), (2, 1), (3, 2)] {
                retries.add_absent(at(offset), Identity::of("note", "id", body), 0);
            }
            retries.explain(&[at(0)].into())
        };
        assert_eq!(explain(&[]), [(at(2), Explanation::Duplicate)]);
        assert_eq!(explain(&[0]), [(at(2), Explanation::Duplicate), (at(3), Explanation::Unverifiable)]);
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

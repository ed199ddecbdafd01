//! The state of a lane when an audit began, which decides what each record counts as. It does no I/O.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::ops::Range;

use dropgate_bus::Extent;
use dropgate_config::Route;
use dropgate_records::{CopiesFrom, Origin, RecordView};

use super::report::{Audit, Discrepancy, Flaw};
use crate::dlq::ledger::Ledger;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Staging,
    Sink,
    Dead,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Position {
    pub partition: i32,
    pub offset: i64,
}

impl Position {
    pub fn of(record: &impl RecordView) -> Self {
        Self { partition: record.partition(), offset: record.offset() }
    }

    /// `TOPIC/PARTITION/OFFSET`.
    pub fn in_topic(self, topic: &str) -> String {
        Origin { topic: topic.into(), partition: self.partition, offset: self.offset }.to_string()
    }
}

/// A staged record, or a copy of one.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub side: Side,
    /// Its position in staging.
    pub origin: Position,
    /// Its position in its own topic.
    pub at: Position,
    pub hash: u64,
}

pub(super) struct StagingPartition {
    stored: Range<i64>,
    /// The first offset that the audit covers.
    pub start: i64,
    /// The group's offset when the audit began. Where it has none, the last copy stands in for it.
    judged_before: Option<i64>,
    /// The group's offset once the topics' extents were known.
    judged_after: Option<i64>,
    pub copies_from: Option<CopiesFrom>,
    /// The first offset of which the audit cannot see a true copy.
    horizon: i64,
    /// The staging offsets of the copies that have been read.
    last_copy: Option<i64>,
    first_in_sink: Option<i64>,
    first_dead_letter: Option<i64>,
}

impl StagingPartition {
    pub fn new(
        stored: Range<i64>,
        judged_before: Option<i64>,
        judged_after: Option<i64>,
        has_transactions: bool,
    ) -> Self {
        Self {
            start: 0,
            // A first commit that came meanwhile shows that nothing had been judged before.
            judged_before: judged_before.or(judged_after.map(|_| stored.start)),
            judged_after,
            copies_from: None,
            // Without transactions, copies are visible before their offsets are committed.
            horizon: judged_after.filter(|_| has_transactions).unwrap_or(stored.end),
            last_copy: None,
            first_in_sink: None,
            first_dead_letter: None,
            stored,
        }
    }

    fn after_last_copy(&self) -> i64 {
        self.last_copy.map_or(0, |last| last + 1)
    }
}

pub(super) struct AuditSnapshot<'a> {
    all_routes: &'a [Route],
    lane: &'a Route,
    partitions: BTreeMap<i32, StagingPartition>,
    pub sink: Extent,
    pub dead: Extent,
    pub is_sink_compacted: bool,
    ledger: Ledger,
    /// The origins of the letters that lack their record.
    truncated: HashSet<Position>,
    hasher: RandomState,
}

impl<'a> AuditSnapshot<'a> {
    pub fn new(
        all_routes: &'a [Route],
        lane: &'a Route,
        partitions: BTreeMap<i32, StagingPartition>,
        ledger: Ledger,
    ) -> Self {
        Self {
            all_routes,
            lane,
            partitions,
            sink: Extent::new(),
            dead: Extent::new(),
            is_sink_compacted: false,
            ledger,
            truncated: HashSet::new(),
            hasher: RandomState::new(),
        }
    }

    pub fn staged_offsets(&self) -> i64 {
        self.partitions.values().map(|partition| partition.stored.end - partition.stored.start).sum()
    }

    /// The partitions whose first records staging has deleted, or the audit leaves out.
    pub fn cut_partitions(&self) -> impl Iterator<Item = i32> {
        let cut = self.partitions.iter().filter(|(_, partition)| partition.stored.start > 0 || partition.start > 0);
        cut.map(|(number, _)| *number)
    }

    pub fn location(&self, side: Side, at: Position) -> String {
        at.in_topic(match side {
            Side::Staging => &self.lane.staging,
            Side::Sink => &self.lane.sink,
            Side::Dead => &self.lane.dead,
        })
    }

    /// The offset from which no copy of this partition's records can have expired. Call it after the first pass.
    pub fn complete_from(&self, number: i32) -> i64 {
        let Some(partition) = self.partitions.get(&number) else { return 0 };
        let mut from = 0;
        if self.sink.get(&number).is_some_and(|stored| stored.start > 0) {
            from = partition.first_in_sink.unwrap_or(i64::MAX);
        }
        let dead_partition = number % self.dead.len().max(1) as i32;
        let purged_until = self.ledger.cuts.get(&dead_partition).copied().unwrap_or(0);
        if self.dead.get(&dead_partition).is_some_and(|stored| stored.start > purged_until) {
            from = from.max(partition.first_dead_letter.unwrap_or(i64::MAX));
        }
        from
    }

    /// Counts a staged record, and returns its entry if it must have a copy. All copies must have been added.
    pub fn add_staged(&self, record: &impl RecordView, audit: &mut Audit) -> Option<Entry> {
        let at = Position::of(record);
        let partition = self.partitions.get(&at.partition).filter(|partition| at.offset >= partition.start)?;
        if at.offset >= partition.judged_before.unwrap_or(partition.after_last_copy()) {
            audit.unjudged += 1;
            return None;
        }
        audit.staged += 1;
        if self.ledger.is_purged(&self.lane.staging, at.partition, at.offset, record.timestamp()) {
            audit.purged += 1;
            return None;
        }
        Some(Entry { side: Side::Staging, origin: at, at, hash: self.hash(record, at) })
    }

    /// Counts a sink record or a dead letter, and returns its entry if it must match a staged record.
    pub fn add_copy(&mut self, side: Side, record: &impl RecordView, audit: &mut Audit) -> Option<Entry> {
        let at = Position::of(record);
        let extent = if side == Side::Sink { &self.sink } else { &self.dead };
        if !extent.get(&at.partition)?.contains(&at.offset) {
            return None;
        }
        let origin = self.own_origin(side, record, audit)?;

        let partition =
            self.partitions.get_mut(&origin.partition).filter(|partition| origin.offset >= partition.start)?;
        partition.last_copy = partition.last_copy.max(Some(origin.offset));
        if side == Side::Sink {
            partition.first_in_sink.get_or_insert(origin.offset);
        } else {
            partition.first_dead_letter.get_or_insert(origin.offset);
        }
        if origin.offset < partition.stored.start {
            audit.add_unverifiable(origin.partition, origin.offset..origin.offset + 1, 1);
            return None;
        }
        if partition.judged_before.is_some_and(|judged| origin.offset >= judged) {
            return None;
        }

        if side == Side::Sink {
            audit.in_sink += 1;
        } else {
            if let Some(refusal) = record.refusal() {
                let staged_at = refusal.staged_at.timestamp_millis();
                // A purge that was cut short has its entry, but has deleted nothing.
                if self.ledger.is_purged(&self.lane.staging, origin.partition, origin.offset, staged_at) {
                    return None;
                }
                if refusal.truncated {
                    self.truncated.insert(origin);
                    audit.truncated += 1;
                }
            }
            audit.dead_letters += 1;
        }
        // A sink record keeps its partition's number, so one that has moved must not match.
        let has_moved = side == Side::Sink && at.partition != origin.partition;
        Some(Entry { side, origin, at, hash: self.hash(record, origin) ^ u64::from(has_moved) })
    }

    /// The copy's position in this lane's staging topic, if it has one. A copy that no gate wrote is reported.
    fn own_origin(&self, side: Side, record: &impl RecordView, audit: &mut Audit) -> Option<Position> {
        let origin = record.origin();
        match &origin {
            Some(origin) if origin.topic == self.lane.staging => {
                if let Some(partition) = self.partitions.get(&origin.partition) {
                    if partition.copies_from.is_some_and(|from| !from.includes(record, side == Side::Dead)) {
                        return None;
                    }
                    if origin.offset < partition.horizon {
                        return Some(Position { partition: origin.partition, offset: origin.offset });
                    }
                }
            }
            Some(origin) if self.is_of_another_lane(side, &origin.topic) => return None,
            // The first lane reports the records that belong to none.
            _ if self.lane.is_replay_lane() => return None,
            _ => {}
        }
        audit.add_discrepancy(Discrepancy {
            flaw: Flaw::Bypass,
            origin: origin.map(|origin| origin.to_string()),
            at: vec![self.location(side, Position::of(record))],
        });
        None
    }

    fn is_of_another_lane(&self, side: Side, staging: &str) -> bool {
        let shares_sink = |other: &Route| other.reads(staging) && other.sink == self.lane.sink;
        self.lane.reads(staging) || side == Side::Sink && self.all_routes.iter().any(shares_sink)
    }

    /// Reports the offsets that staging has deleted. All copies must have been added.
    pub fn report_expired_staging(&self, audit: &mut Audit) {
        for (&number, partition) in &self.partitions {
            let first_stored = partition.stored.start;
            if first_stored <= partition.start {
                continue;
            }
            let judged = partition.judged_after.unwrap_or(partition.after_last_copy());
            let first_unjudged = judged.clamp(partition.start, first_stored);
            if partition.start < first_unjudged {
                audit.add_unverifiable(number, partition.start..first_unjudged, 0);
            }
            if first_unjudged < first_stored {
                let offsets = first_unjudged..first_stored;
                audit.add_discrepancy(Discrepancy::in_range(Flaw::Expired, &self.lane.staging, number, offsets));
            }
        }
    }

    fn hash(&self, record: &impl RecordView, origin: Position) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        origin.hash(&mut hasher);
        if !self.truncated.contains(&origin) {
            record.key().hash(&mut hasher);
            record.value().hash(&mut hasher);
            for header in record.users_headers() {
                header.hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}

#[cfg(test)]
mod tests {
    use dropgate_config::Config;
    use dropgate_records::{OwnedRecord, Refusal, header};

    use super::*;
    use crate::testing::{origin, refusal};

    /// A lane whose staging partition holds `stored`, and has been judged up to `judged`.
    fn snapshot(config: &Config, stored: Range<i64>, judged: i64) -> AuditSnapshot<'_> {
        let partitions = [(0, StagingPartition::new(stored, Some(judged), Some(judged), true))].into();
        let mut snapshot = AuditSnapshot::new(&config.routes, &config.routes[0], partitions, Ledger::default());
        snapshot.sink = [(0, 0..100), (1, 0..100)].into();
        snapshot.dead = [(0, 0..100)].into();
        snapshot
    }

    fn staged(offset: i64) -> OwnedRecord {
        OwnedRecord { offset, value: Some(b"value".into()), ..OwnedRecord::default() }
    }

    fn copy(offset: i64) -> OwnedRecord {
        staged(offset).with_header(header::ORIGIN, origin(offset).to_string())
    }

    #[test]
    fn only_an_unchanged_copy_in_the_same_partition_has_its_originals_hash() {
        let config = Config::default();
        let mut snapshot = snapshot(&config, 0..10, 10);
        let mut audit = Audit::default();
        let original = snapshot.add_staged(&staged(3), &mut audit).unwrap().hash;
        let mut hash = |record: OwnedRecord| snapshot.add_copy(Side::Sink, &record, &mut audit).unwrap().hash;
        assert_eq!(hash(copy(3)), original);
        assert_ne!(hash(OwnedRecord { partition: 1, ..copy(3) }), original);
        assert_ne!(hash(OwnedRecord { value: None, ..copy(3) }), original);
        assert_ne!(hash(copy(3).with_header("added", "")), original);
    }

    #[test]
    fn a_truncated_letter_matches_by_its_origin_alone() {
        let config = Config::default();
        let mut snapshot = snapshot(&config, 0..10, 10);
        let mut audit = Audit::default();
        let refusal = serde_json::to_vec(&Refusal { truncated: true, ..refusal(3) }).unwrap();
        let letter = OwnedRecord { value: None, ..copy(3) }.with_header(header::REFUSAL, refusal);
        let letter = snapshot.add_copy(Side::Dead, &letter, &mut audit).unwrap();
        assert_eq!(snapshot.add_staged(&staged(3), &mut audit).unwrap().hash, letter.hash);
        assert_eq!(audit.truncated, 1);
    }

    #[test]
    fn a_copy_without_an_origin_or_of_an_unjudged_record_is_a_bypass() {
        let config = Config::default();
        let mut snapshot = snapshot(&config, 0..10, 5);
        let mut audit = Audit::default();
        for record in [staged(1), copy(5)] {
            assert!(snapshot.add_copy(Side::Sink, &record, &mut audit).is_none());
        }
        assert_eq!(audit.flaws, [(Flaw::Bypass, 2)].into());
        assert!(snapshot.add_staged(&staged(5), &mut audit).is_none());
        assert_eq!(audit.unjudged, 1);
    }

    #[test]
    fn deleted_offsets_are_a_flaw_only_where_they_were_not_judged() {
        let config = Config::default();
        let mut audit = Audit::default();
        snapshot(&config, 8..10, 5).report_expired_staging(&mut audit);
        assert_eq!(audit.unverifiable[&0].last, 4);
        assert_eq!(audit.discrepancies, [Discrepancy::in_range(Flaw::Expired, "drops.staging", 0, 5..8)]);
    }

    #[test]
    fn a_trimmed_sink_is_complete_from_its_first_copy() {
        let config = Config::default();
        let mut snapshot = snapshot(&config, 0..10, 10);
        assert_eq!(snapshot.complete_from(0), 0);
        snapshot.sink = [(0, 4..10)].into();
        assert_eq!(snapshot.complete_from(0), i64::MAX);
        snapshot.add_copy(Side::Sink, &copy(6), &mut Audit::default());
        assert_eq!(snapshot.complete_from(0), 6);
    }
}

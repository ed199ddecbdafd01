//! The three topics, as they stood at one moment of a gate that may be running.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::ops::Range;

use dropgate_bus::{Admin, Record, await_transactions, judged_until, last_settled};
use dropgate_config::Route;
use dropgate_records::RecordView;
use dropgate_records::{CopiesFrom, OffsetNote, Origin, Refusal};

use super::{Audit, Discrepancy, Flaw};
use crate::admin::TopicReader;
use crate::dlq::ledger::Ledger;
use crate::{AdminError, RouteAdmin};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Staging,
    Sink,
    Dead,
}

/// A staged record, or a copy of one.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub side: Side,
    /// In staging.
    pub partition: i32,
    pub offset: i64,
    pub hash: u64,
    /// In its own topic.
    at: (i32, i64),
}

/// One partition of staging.
struct Partition {
    stored: Range<i64>,
    /// What lies before it is left out.
    start: i64,
    /// What lies before it had been judged when the audit began. Where the group has no offset, the copies tell.
    judged: Option<i64>,
    /// The group's offset once the topics' extents were known.
    judged_later: Option<i64>,
    copies_from: Option<CopiesFrom>,
    /// No copy that the audit sees can come from here on.
    horizon: i64,
    last_copy: Option<i64>,
    /// The first origins in the sink and among the dead letters.
    first_copies: [Option<i64>; 2],
}

pub(super) struct AuditSnapshot<'a> {
    admin: &'a RouteAdmin,
    /// One lane of the admin's.
    pub route: &'a Route,
    partitions: BTreeMap<i32, Partition>,
    /// The passes that fixed the moment, until they have been read.
    first_passes: Option<[TopicReader<'a>; 3]>,
    sink: BTreeMap<i32, Range<i64>>,
    dead: BTreeMap<i32, Range<i64>>,
    pub is_sink_compacted: bool,
    ledger: Ledger,
    truncated: HashSet<(i32, i64)>,
    hasher: RandomState,
}

impl<'a> AuditSnapshot<'a> {
    pub fn open(admin: &'a RouteAdmin, route: &'a Route, starts: &[Origin]) -> Result<Self, AdminError> {
        let config = &admin.project.config;
        // The order matters: copies become visible a moment before or after their offsets are committed.
        let judged = judged_until(config, route)?;
        [&route.sink, &route.dead].into_iter().try_for_each(|topic| await_transactions(config, topic))?;
        let [dead, sink, staging] = Self::passes(admin, route)?;
        let (later, ledger) = (judged_until(config, route)?, Ledger::read(admin)?);
        let bookmarks = last_settled(config, route)?;
        let is_sink_compacted = Admin::connect(config)?.settings(&route.sink)?.compacted;
        let partitions = staging.scan.stored.iter().map(|(&number, stored)| {
            let [judged, later] = [&judged, &later].map(|offsets| offsets.get(number as usize).copied().flatten());
            // A first commit that came meanwhile shows that nothing had been judged before.
            let judged = judged.or(later.map(|_| stored.start));
            // The embedded broker shows records before they are committed.
            let horizon = later.filter(|_| config.backend.has_transactions).unwrap_or(stored.end);
            let start =
                starts.iter().find(|at| at.topic == route.staging && at.partition == number).map_or(0, |at| at.offset);
            let bookmark = bookmarks.get(number as usize).and_then(Option::as_ref);
            let partition = Partition {
                stored: stored.clone(),
                start,
                judged,
                judged_later: later,
                copies_from: bookmark.and_then(|bookmark| OffsetNote::parse(&bookmark.metadata).copies_from),
                horizon,
                last_copy: None,
                first_copies: [None; 2],
            };
            (number, partition)
        });
        Ok(Self {
            partitions: partitions.collect(),
            sink: sink.scan.stored.clone(),
            dead: dead.scan.stored.clone(),
            first_passes: Some([dead, sink, staging]),
            truncated: HashSet::new(),
            hasher: RandomState::new(),
            admin,
            route,
            is_sink_compacted,
            ledger,
        })
    }

    fn passes(admin: &'a RouteAdmin, route: &'a Route) -> Result<[TopicReader<'a>; 3], AdminError> {
        Ok([admin.pass(&route.dead)?, admin.pass(&route.sink)?, admin.pass(&route.staging)?])
    }

    pub fn offsets(&self) -> i64 {
        self.partitions.values().map(|partition| partition.stored.end - partition.stored.start).sum()
    }

    pub fn place_of(&self, copy: &Entry) -> String {
        let topic = if copy.side == Side::Sink { &self.route.sink } else { &self.route.dead };
        format!("{topic}/{}/{}", copy.at.0, copy.at.1)
    }

    /// The offset from which no copy of this partition's records can have expired. Call it after the first pass.
    pub fn complete_from(&self, number: i32) -> i64 {
        let Some(partition) = self.partitions.get(&number) else { return 0 };
        let sink_has_expired = self.sink.get(&number).is_some_and(|stored| stored.start > 0);
        let dead = number % self.dead.len().max(1) as i32;
        let dead_have_expired =
            self.dead.get(&dead).is_some_and(|stored| stored.start > self.ledger.cuts.get(&dead).copied().unwrap_or(0));
        let firsts = [sink_has_expired, dead_have_expired].into_iter().zip(partition.first_copies);
        firsts.filter(|(has_expired, _)| *has_expired).map(|(_, first)| first.unwrap_or(i64::MAX)).max().unwrap_or(0)
    }

    /// Visits the same entries each time. The first time, `audit` gets the counts and what needs no comparison.
    pub fn read(&mut self, audit: Option<&mut Audit>, mut visit: impl FnMut(Entry)) -> Result<(), AdminError> {
        let mut unused = Audit::default();
        let audit = audit.unwrap_or(&mut unused);
        let [dead, sink, mut staging] =
            self.first_passes.take().map_or_else(|| Self::passes(self.admin, self.route), Ok)?;
        for (side, mut pass) in [(Side::Dead, dead), (Side::Sink, sink)] {
            while let Some(record) = pass.next()? {
                self.copy(side, &record, audit).into_iter().for_each(&mut visit);
            }
        }
        while let Some(record) = staging.next()? {
            let (number, offset) = (record.partition(), record.offset());
            let Some(partition) = self.partitions.get(&number).filter(|own| offset >= own.start) else { continue };
            if offset >= partition.judged.or(partition.last_copy.map(|last| last + 1)).unwrap_or(0) {
                audit.unjudged += 1;
                continue;
            }
            audit.staged += 1;
            if self.ledger.is_purged(&self.route.staging, number, offset, record.timestamp()) {
                audit.purged += 1;
            } else {
                visit(Entry {
                    side: Side::Staging,
                    partition: number,
                    offset,
                    hash: self.hash(&record, number, offset),
                    at: (number, offset),
                });
            }
        }
        for (&number, partition) in
            self.partitions.iter().filter(|(_, partition)| partition.stored.start > partition.start)
        {
            let judged = partition.judged_later.or(partition.last_copy.map(|last| last + 1)).unwrap_or(0);
            let first_unjudged = judged.clamp(partition.start, partition.stored.start);
            if partition.start < first_unjudged {
                audit.cannot_verify(number, partition.start..first_unjudged, 0);
            }
            if first_unjudged < partition.stored.start {
                let offsets = first_unjudged..partition.stored.start;
                audit.found(Discrepancy::in_range(Flaw::Expired, &self.route.staging, number, offsets));
            }
        }
        Ok(())
    }

    fn copy(&mut self, side: Side, record: &Record, audit: &mut Audit) -> Option<Entry> {
        let (route, at) = (self.route, (record.partition(), record.offset()));
        let is_stored = if side == Side::Sink { &self.sink } else { &self.dead }.get(&at.0)?.contains(&at.1);
        if !is_stored {
            return None;
        }
        let origin = record.origin();
        let mut entry = Entry { side, partition: 0, offset: 0, hash: 0, at };
        let is_another_lanes = |topic: &str| {
            let shares_sink = |other: &Route| other.reads(topic) && other.sink == route.sink;
            route.reads(topic) || side == Side::Sink && self.admin.project.config.routes.iter().any(shares_sink)
        };
        let known = origin.as_ref().filter(|origin| origin.topic == route.staging);
        let copies_from = known.and_then(|origin| self.partitions.get(&origin.partition)?.copies_from);
        if copies_from.is_some_and(|from| !from.includes(record, side == Side::Dead)) {
            return None;
        }
        let Some(origin) = known
            .filter(|origin| self.partitions.get(&origin.partition).is_some_and(|own| origin.offset < own.horizon))
        else {
            // The first lane names the records that belong to none.
            if known.is_some()
                || !route.is_replay_lane() && !origin.as_ref().is_some_and(|origin| is_another_lanes(&origin.topic))
            {
                audit.found(Discrepancy {
                    flaw: Flaw::Bypass,
                    origin: origin.map(|origin| origin.to_string()),
                    at: vec![self.place_of(&entry)],
                });
            }
            return None;
        };
        (entry.partition, entry.offset) = (origin.partition, origin.offset);
        let partition = self.partitions.get_mut(&origin.partition).filter(|own| origin.offset >= own.start)?;
        partition.last_copy = partition.last_copy.max(Some(origin.offset));
        partition.first_copies[usize::from(side == Side::Dead)].get_or_insert(origin.offset);
        if origin.offset < partition.stored.start {
            audit.cannot_verify(origin.partition, origin.offset..origin.offset + 1, 1);
            return None;
        }
        if partition.judged.is_some_and(|judged| origin.offset >= judged) {
            return None;
        }
        match record.refusal().filter(|_| side == Side::Dead) {
            // A purge that was cut short has its entry, but has deleted nothing.
            Some(refusal)
                if self.ledger.is_purged(
                    &origin.topic,
                    origin.partition,
                    origin.offset,
                    refusal.staged_at.timestamp_millis(),
                ) =>
            {
                return None;
            }
            Some(Refusal { truncated: true, .. }) => {
                self.truncated.insert((origin.partition, origin.offset));
                audit.truncated += 1;
            }
            _ => {}
        }
        *if side == Side::Sink { &mut audit.in_sink } else { &mut audit.dead_letters } += 1;
        // A sink record keeps its partition's number.
        entry.hash = self.hash(record, origin.partition, origin.offset)
            ^ u64::from(side == Side::Sink && at.0 != origin.partition);
        Some(entry)
    }

    fn hash(&self, record: &Record, partition: i32, offset: i64) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        (partition, offset).hash(&mut hasher);
        if !self.truncated.contains(&(partition, offset)) {
            (record.key(), record.value()).hash(&mut hasher);
            record.users_headers().for_each(|header| header.hash(&mut hasher));
        }
        hasher.finish()
    }
}

//! The result of an audit.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

/// The most discrepancies of one flaw that are listed. More are only counted.
const MAX_LISTED: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    /// Judged, and in neither topic.
    Lost,
    /// A range of offsets that staging deleted, and that no gate is known to have judged.
    Expired,
    Duplicated,
    /// Its copy has another key, value or headers, or lies in another partition of the sink.
    Altered,
    /// A record that did not come through the gate.
    Bypass,
    /// A range of offsets that does not balance, past those that one audit looks into.
    Unbalanced,
    /// A schema id that the project and the route give to different shapes.
    IdConflict,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Discrepancy {
    pub flaw: Flaw,
    /// The place in staging, or the one that the record claims.
    pub origin: Option<String>,
    /// The places of its copies. For an id conflict, what conflicts.
    pub at: Vec<String>,
}

impl Discrepancy {
    pub(super) fn in_range(flaw: Flaw, staging: &str, partition: i32, offsets: Range<i64>) -> Self {
        Self {
            flaw,
            origin: Some(format!("{staging}/{partition}/{}-{}", offsets.start, offsets.end - 1)),
            at: Vec::new(),
        }
    }
}

/// Why a keyed record need not have a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Explanation {
    Duplicate,
    /// The drop that it may repeat may have been deleted, or its contract is unknown here.
    Unverifiable,
}

/// Offsets of one staging partition among which records or their copies have expired.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Unverifiable {
    pub first: i64,
    pub last: i64,
    /// The number of records, as far as they can still be counted.
    pub records: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Audit {
    /// The records in staging that had been judged, and their copies.
    pub staged: u64,
    pub in_sink: u64,
    pub dead_letters: u64,
    /// Retries of a drop in the sink, which the gate has not forwarded again.
    pub duplicates: u64,
    pub purged: u64,
    /// Records that a compacted sink has removed, for a later one with their key.
    pub compacted: u64,
    /// Dead letters without their record, so that only their presence was checked.
    pub truncated: u64,
    /// Staged records that no gate had got to.
    pub unjudged: u64,
    /// By staging partition.
    pub unverifiable: BTreeMap<i32, Unverifiable>,
    /// The same for the replay topic.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unverifiable_replays: BTreeMap<i32, Unverifiable>,
    pub flaws: BTreeMap<Flaw, u64>,
    #[serde(skip)]
    pub discrepancies: Vec<Discrepancy>,
}

impl Audit {
    pub fn balances(&self) -> bool {
        self.flaws.is_empty()
    }

    pub(super) fn add_discrepancy(&mut self, discrepancy: Discrepancy) {
        let count = self.flaws.entry(discrepancy.flaw).or_default();
        *count += 1;
        if *count <= MAX_LISTED {
            self.discrepancies.push(discrepancy);
        }
    }

    pub(super) fn add_unverifiable(&mut self, partition: i32, offsets: Range<i64>, records: u64) {
        let known =
            self.unverifiable.entry(partition).or_insert(Unverifiable { first: offsets.start, last: 0, records: 0 });
        known.first = known.first.min(offsets.start);
        known.last = known.last.max(offsets.end - 1);
        known.records += records;
    }

    /// Counts a keyed record that need not have a copy.
    pub(super) fn add_explained(&mut self, partition: i32, offset: i64, explanation: Explanation) {
        match explanation {
            Explanation::Duplicate => self.duplicates += 1,
            Explanation::Unverifiable => self.add_unverifiable(partition, offset..offset + 1, 1),
        }
    }

    /// Adds the audit of the route's replay lane.
    pub(super) fn add_replays(&mut self, replays: Self) {
        self.staged += replays.staged;
        self.in_sink += replays.in_sink;
        self.dead_letters += replays.dead_letters;
        self.duplicates += replays.duplicates;
        self.purged += replays.purged;
        self.compacted += replays.compacted;
        self.truncated += replays.truncated;
        self.unjudged += replays.unjudged;
        self.unverifiable_replays = replays.unverifiable;
        for (flaw, count) in replays.flaws {
            *self.flaws.entry(flaw).or_default() += count;
        }
        self.discrepancies.extend(replays.discrepancies);
    }
}

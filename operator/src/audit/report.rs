use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

/// More are only counted.
const MOST_LISTED: usize = 1000;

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
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Discrepancy {
    pub flaw: Flaw,
    /// The place in staging, or the one that the record claims.
    pub origin: Option<String>,
    /// Where its copies are.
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

/// Offsets of one staging partition among which records or their copies have expired.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Unverifiable {
    pub first: i64,
    pub last: i64,
    /// As far as they can still be counted.
    pub records: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Audit {
    /// The records in staging that had been judged, and their copies.
    pub staged: u64,
    pub in_sink: u64,
    pub dead_letters: u64,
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

    pub(super) fn found(&mut self, discrepancy: Discrepancy) {
        let count = self.flaws.entry(discrepancy.flaw).or_default();
        *count += 1;
        self.discrepancies.extend((*count <= MOST_LISTED as u64).then_some(discrepancy));
    }

    pub(super) fn cannot_verify(&mut self, partition: i32, offsets: Range<i64>, records: u64) {
        let known =
            self.unverifiable.entry(partition).or_insert(Unverifiable { first: offsets.start, last: 0, records: 0 });
        *known = Unverifiable {
            first: known.first.min(offsets.start),
            last: known.last.max(offsets.end - 1),
            records: known.records + records,
        };
    }

    pub(super) fn with_replays(mut self, replays: Self) -> Self {
        replays.flaws.into_iter().for_each(|(flaw, count)| *self.flaws.entry(flaw).or_default() += count);
        self.discrepancies.extend(replays.discrepancies);
        Self {
            staged: self.staged + replays.staged,
            in_sink: self.in_sink + replays.in_sink,
            dead_letters: self.dead_letters + replays.dead_letters,
            purged: self.purged + replays.purged,
            compacted: self.compacted + replays.compacted,
            truncated: self.truncated + replays.truncated,
            unjudged: self.unjudged + replays.unjudged,
            unverifiable_replays: replays.unverifiable,
            ..self.sorted()
        }
    }

    pub(super) fn sorted(mut self) -> Self {
        self.discrepancies.sort_by_key(|discrepancy| discrepancy.flaw);
        self
    }
}

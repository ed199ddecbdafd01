//! Compares staged records with their copies: by ranges of offsets, and one by one.

use std::ops::Range;

use foldhash::HashMap;

use super::report::Flaw;
use super::snapshot::{Entry, Position, Side};

const MAX_RANGES: i64 = 1 << 16;
const MIN_RANGE_WIDTH: i64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct RangeId {
    pub partition: i32,
    number: i64,
}

/// The sums over a range's staged records, less those over their copies.
#[derive(Clone, Copy, Default, PartialEq)]
struct Balance {
    hashes: u64,
    records: i64,
}

pub(super) struct Balances {
    /// The number of offsets in a range.
    pub width: i64,
    by_range: HashMap<RangeId, Balance>,
}

/// A range whose staged records and copies differ.
pub(super) struct UnevenRange {
    pub id: RangeId,
    pub offsets: Range<i64>,
    /// Negative if there are more copies than staged records.
    pub missing_copies: i64,
    /// Whether retention explains the missing copies.
    pub has_expired_copies: bool,
}

impl Balances {
    pub fn for_offsets(offsets: i64) -> Self {
        Self { width: (offsets / MAX_RANGES).max(MIN_RANGE_WIDTH), by_range: HashMap::default() }
    }

    pub fn range_of(&self, origin: Position) -> RangeId {
        RangeId { partition: origin.partition, number: origin.offset / self.width }
    }

    pub fn add(&mut self, entry: &Entry) {
        let balance = self.by_range.entry(self.range_of(entry.origin)).or_default();
        if entry.side == Side::Staging {
            balance.hashes = balance.hashes.wrapping_add(entry.hash);
            balance.records += 1;
        } else {
            balance.hashes = balance.hashes.wrapping_sub(entry.hash);
            balance.records -= 1;
        }
    }

    /// Takes back a staged record that needs no copy.
    pub fn excuse(&mut self, staged: &Entry) {
        self.add(&Entry { side: Side::Sink, ..*staged });
    }

    /// The uneven ranges, those that retention explains last. `complete_from` is the snapshot's, by partition.
    pub fn uneven_ranges(&self, complete_from: impl Fn(i32) -> i64) -> Vec<UnevenRange> {
        let mut uneven = Vec::new();
        for (&id, balance) in self.by_range.iter().filter(|(_, balance)| **balance != Balance::default()) {
            let offsets = id.number * self.width..(id.number + 1) * self.width;
            let has_expired_copies = balance.records > 0 && offsets.end <= complete_from(id.partition);
            uneven.push(UnevenRange { id, offsets, missing_copies: balance.records, has_expired_copies });
        }
        uneven.sort_by_key(|range| (range.has_expired_copies, range.id));
        uneven
    }
}

/// All that was found for one offset of staging.
#[derive(Default)]
pub(super) struct Detail {
    staged_hash: Option<u64>,
    /// At most two, which is enough to show a duplicate.
    pub copies: Vec<Entry>,
}

impl Detail {
    pub fn add(&mut self, entry: Entry) {
        if entry.side == Side::Staging {
            self.staged_hash = Some(entry.hash);
        } else if self.copies.len() < 2 {
            self.copies.push(entry);
        }
    }

    pub fn flaw(&self) -> Option<Flaw> {
        let Some(staged_hash) = self.staged_hash else { return Some(Flaw::Bypass) };
        match &self.copies[..] {
            [] => Some(Flaw::Lost),
            [copy] if copy.hash == staged_hash => None,
            [_] => Some(Flaw::Altered),
            _ => Some(Flaw::Duplicated),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(side: Side, offset: i64, hash: u64) -> Entry {
        let position = Position { partition: 0, offset };
        Entry { side, origin: position, at: position, hash }
    }

    #[test]
    fn only_ranges_that_differ_are_uneven_and_expired_ones_come_last() {
        let mut balances = Balances::for_offsets(1000);
        let expired = [entry(Side::Staging, 0, 1)];
        let intact = [entry(Side::Staging, 300, u64::MAX), entry(Side::Dead, 300, u64::MAX)];
        let altered = [entry(Side::Staging, 600, 3), entry(Side::Sink, 600, 4)];
        for entry in expired.iter().chain(&intact).chain(&altered) {
            balances.add(entry);
        }
        let uneven = balances.uneven_ranges(|_| 256);
        let found: Vec<_> = uneven.into_iter().map(|range| (range.offsets, range.has_expired_copies)).collect();
        assert_eq!(found, [(512..768, false), (0..256, true)]);
    }

    #[test]
    fn each_way_of_copying_a_record_has_its_flaw() {
        let staged = entry(Side::Staging, 0, 1);
        let copy = entry(Side::Sink, 0, 1);
        for (entries, expected) in [
            (vec![staged, copy], None),
            (vec![staged], Some(Flaw::Lost)),
            (vec![staged, entry(Side::Sink, 0, 2)], Some(Flaw::Altered)),
            (vec![staged, copy, entry(Side::Dead, 0, 1)], Some(Flaw::Duplicated)),
            (vec![copy], Some(Flaw::Bypass)),
        ] {
            let mut detail = Detail::default();
            for entry in entries {
                detail.add(entry);
            }
            assert_eq!(detail.flaw(), expected);
        }
    }
}

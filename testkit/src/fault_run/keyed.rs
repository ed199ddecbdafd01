//! Keyed drops with retries and conflicts in other partitions, and the check that each is in the sink once.

use std::collections::HashMap;

use rand::prelude::*;

use crate::drops::{self, GOOD};
use crate::{Flaws, Record};

/// Keyed drops are numbered from here, far from all others.
const FIRST_NUMBER: usize = 500_000_000_000;
/// It passes too, and makes another body.
const OTHER_CONFIDENCE: f64 = 0.25;
/// A retry is of one of this many drops, all of which the gates remember.
const MAX_RETRY_AGE: usize = 50_000;

/// A version of `step_drop`. Each adds an optional field to the one before.
#[derive(Clone, Copy)]
pub(super) struct Version {
    pub number: usize,
    pub schema_id: u32,
}

pub(super) struct KeyedDrops {
    rng: StdRng,
    sent: usize,
}

impl KeyedDrops {
    pub fn new(seed: u64) -> Self {
        Self { rng: StdRng::seed_from_u64(seed), sent: 0 }
    }

    /// A new drop, or else a retry of an earlier one or another body under its id. It goes to any partition.
    pub fn next(&mut self, version: Version, partitions: i32) -> Record {
        let mut index = self.sent;
        let mut confidence = GOOD;
        if self.sent > 0 && self.rng.random_bool(0.25) {
            index -= self.rng.random_range(1..=self.sent.min(MAX_RETRY_AGE));
            if self.rng.random_bool(0.1) {
                confidence = OTHER_CONFIDENCE;
            }
        } else {
            self.sent += 1;
        }
        drops::with_optional_fields(version.number - 1, version.schema_id, FIRST_NUMBER + index, "keyed", confidence)
            .with_header("dropgate.idempotent", None)
            .on(self.rng.random_range(0..partitions))
    }
}

pub(super) fn is_keyed(record: &Record) -> bool {
    drops::read(record).0 >= FIRST_NUMBER
}

#[derive(Debug, Default)]
pub struct KeyedTotals {
    pub drops: usize,
    pub duplicates: usize,
    /// The duplicates that were written with another version of the contract than the drop in the sink.
    pub duplicates_across_versions: usize,
    pub conflicts: usize,
}

struct Sent {
    number: usize,
    confidence: f64,
    schema_id: u32,
    copies: usize,
}

/// Takes staging first, then the sink, then the dead letters.
#[derive(Default)]
pub(super) struct KeyedCheck {
    /// By partition and offset.
    staged: HashMap<(i32, i64), Sent>,
    /// By number: the origin of the drop in the sink.
    accepted: HashMap<usize, (i32, i64)>,
    flaws: Flaws,
}

impl KeyedCheck {
    pub fn staged(&mut self, record: &Record) {
        let (number, confidence) = drops::read(record);
        let schema_id = u32::from_be_bytes(record.value.as_deref().unwrap()[1..5].try_into().unwrap());
        self.staged.insert((record.partition, record.offset), Sent { number, confidence, schema_id, copies: 0 });
        if record.header("dropgate.replay").is_some() {
            self.flaws.add("a replay of a drop that the sink has", (record.partition, record.offset));
        }
    }

    pub fn copied(&mut self, record: &Record, is_sink: bool) {
        let (_, partition, offset) = record.origin();
        let origin = (partition, offset);
        let Some(sent) = self.staged.get_mut(&origin) else { return self.flaws.add("keyed and never staged", origin) };
        sent.copies += 1;
        if drops::read(record) != (sent.number, sent.confidence) {
            self.flaws.add("keyed and changed", origin);
        }
        if is_sink && self.accepted.insert(sent.number, origin).is_some() {
            self.flaws.add("keyed and in the sink twice", origin);
        }
        if !is_sink && record.reason() != "key_reused" {
            self.flaws.add("keyed and refused although it is valid", origin);
        }
    }

    pub fn close(mut self) -> (KeyedTotals, Flaws) {
        let mut totals = KeyedTotals { drops: self.accepted.len(), ..KeyedTotals::default() };
        for (origin, sent) in &self.staged {
            let Some(first_origin) = self.accepted.get(&sent.number) else {
                self.flaws.add("keyed and lost", *origin);
                continue;
            };
            let first = &self.staged[first_origin];
            let is_conflict = sent.confidence != first.confidence;
            let is_duplicate = origin != first_origin && !is_conflict;
            totals.conflicts += usize::from(is_conflict);
            totals.duplicates += usize::from(is_duplicate);
            totals.duplicates_across_versions += usize::from(is_duplicate && sent.schema_id != first.schema_id);
            if sent.copies != usize::from(!is_duplicate) {
                self.flaws.add("keyed and with the wrong number of copies", *origin);
            }
        }
        (totals, self.flaws)
    }
}

//! The check that nothing is lost, doubled, changed, reordered or misplaced.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

use crate::Record;
use crate::record::place;

#[derive(Clone, Copy)]
struct Staged {
    content: u64,
    timestamp: Option<i64>,
    is_bad: bool,
    is_copied: bool,
}

/// Takes staging first, and then the other topics, each partition in its order. It keeps 32 bytes for each record.
#[derive(Default)]
pub struct Checker {
    hasher: RandomState,
    /// By partition and offset.
    staged: BTreeMap<i32, Vec<Option<Staged>>>,
    /// The tokens of the records that wait for a verdict.
    waiting: HashMap<(i32, i64), Vec<u8>>,
    /// By whether it is the sink, the copy's partition, and its origin's.
    last_offsets: HashMap<(bool, i32, i32), i64>,
    flaws: Flaws,
}

/// By kind: how many there are, and the first.
#[derive(Debug, Default)]
pub struct Flaws(pub BTreeMap<&'static str, (usize, String)>);

impl Flaws {
    pub fn add(&mut self, kind: &'static str, (partition, offset): (i32, i64)) {
        self.0.entry(kind).or_insert_with(|| (0, format!("{partition}/{offset} is {kind}"))).0 += 1;
    }

    pub fn count(&self, kind: &str) -> usize {
        self.0.get(kind).map_or(0, |(count, _)| *count)
    }
}

impl Checker {
    fn content(&self, record: &Record) -> u64 {
        self.hasher.hash_one((&record.key, &record.value, record.copy_users_headers()))
    }

    fn find(&mut self, (partition, offset): (i32, i64)) -> Option<&mut Staged> {
        self.staged.get_mut(&partition)?.get_mut(offset as usize)?.as_mut()
    }

    pub fn staged(&mut self, record: &Record, is_bad: bool) {
        let staged = Staged { content: self.content(record), timestamp: record.timestamp, is_bad, is_copied: false };
        let partition = self.staged.entry(record.partition).or_default();
        partition.resize(record.offset as usize, None);
        partition.push(Some(staged));
        let token = record.headers.iter().rfind(|(name, _)| name == b"dropgate.wait");
        self.waiting.extend(token.and_then(|(_, token)| Some(((record.partition, record.offset), token.clone()?))));
    }

    /// A record of the sink, or else of the dead letters.
    pub fn copied(&mut self, record: &Record, is_sink: bool) {
        let (_, partition, offset) = record.origin();
        let content = self.content(record);
        let last = self.last_offsets.insert((is_sink, record.partition, partition), offset);
        let Some(staged) = self.find((partition, offset)) else {
            return self.flaws.add("never staged", (partition, offset));
        };
        let flaws = [
            (std::mem::replace(&mut staged.is_copied, true), "doubled"),
            (last.is_some_and(|last| last > offset), "out of order"),
            (staged.is_bad == is_sink, "in the wrong topic"),
            (staged.content != content, "changed"),
            (
                is_sink && (record.partition, record.timestamp) != (partition, staged.timestamp),
                "moved to another partition or time",
            ),
        ];
        flaws.iter().filter(|(found, _)| *found).for_each(|(_, kind)| self.flaws.add(kind, (partition, offset)));
    }

    pub fn verdict(&mut self, record: &Record) {
        let verdict: Value = serde_json::from_slice(record.value.as_deref().unwrap()).unwrap();
        let origin = place(verdict["origin"].as_str().unwrap());
        if self.waiting.remove(&origin) != record.key {
            self.flaws.add("given a second verdict, or one under another token", origin);
        }
        if self.find(origin).is_none_or(|staged| verdict["accepted"] == staged.is_bad) {
            self.flaws.add("given the wrong verdict", origin);
        }
    }

    /// Call this after the last verdict.
    pub fn end_of_verdicts(&mut self) {
        self.waiting.drain().for_each(|(origin, _)| self.flaws.add("without its verdict", origin));
    }

    pub fn close(mut self) -> Flaws {
        for (partition, records) in self.staged {
            let lost = (0..).zip(records).filter(|(_, staged)| staged.is_some_and(|staged| !staged.is_copied));
            lost.for_each(|(offset, _)| self.flaws.add("lost", (partition, offset)));
        }
        self.flaws
    }
}

/// Compares what a `read_committed` reader finds in the three topics. `is_bad` tells which records must be dead letters.
pub fn check_exactly_once(
    staging: &[Record],
    sink: &[Record],
    dead: &[Record],
    is_bad: impl Fn(&Record) -> bool,
) -> Result<(), String> {
    let mut checker = Checker::default();
    for record in staging {
        checker.staged(record, is_bad(record));
    }
    for record in sink {
        checker.copied(record, true);
    }
    for record in dead {
        checker.copied(record, false);
    }
    checker.close().0.into_values().next().map_or(Ok(()), |(_, first)| Err(first))
}

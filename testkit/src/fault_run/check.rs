//! The check of a fault run, with what its producers were told and what its replays did.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::keyed::{KeyedCheck, KeyedTotals, is_keyed};
use super::traffic::{Told, confidence};
use crate::drops::{self, BAD, GOOD};
use crate::record::place;
use crate::{Checker, Flaws, Record, Site};

#[derive(Debug, Default)]
pub struct Totals {
    pub staged: usize,
    pub dead_letters: usize,
    pub replayed: usize,
    pub verdicts: usize,
    /// How many drops `dropgate send` reported as accepted or refused, and how many as anything else.
    pub told: [usize; 2],
    pub keyed: KeyedTotals,
}

type Place = (i32, i64);

/// What staging holds, as against what was sent to it.
#[derive(Default)]
struct Intake {
    numbers: HashSet<usize>,
    /// The bad records that have not been replayed yet.
    bad: HashMap<Place, Record>,
    replays: Vec<Record>,
    flaws: Flaws,
}

impl Intake {
    fn add(&mut self, record: Record, told: &Told) {
        let (number, found) = drops::read(&record);
        let at = (record.partition, record.offset);
        if record.header("dropgate.replay").is_some() {
            return self.replays.push(record);
        }
        if !self.numbers.insert(number) || found != confidence(number) {
            self.flaws.add("staged twice, or not as it was sent", at);
        }
        if let Some(outcome) = told.get(&number) {
            let true_word = if found == BAD { "refused" } else { "accepted" };
            let is_true = [true_word, "pending", "unknown"].iter().any(|word| outcome["outcome"] == *word);
            if !is_true || outcome["origin"].as_str().is_some_and(|origin| place(origin) != at) {
                self.flaws.add("not what its producer was told", at);
            }
        }
        if found == BAD {
            self.bad.insert(at, record);
        }
    }

    /// Each bad record is staged again once, mended, on its partition, and is in the ledger once.
    fn check_replays(&mut self, mut ledger: HashMap<Place, usize>) {
        for replay in &self.replays {
            let lineage: Value = serde_json::from_str(replay.header("dropgate.replay").unwrap()).unwrap();
            let first = place(lineage["first_origin"].as_str().unwrap());
            let Some(mut original) = self.bad.remove(&first) else {
                self.flaws.add("replayed twice", first);
                continue;
            };
            let value = original.value.as_mut().unwrap();
            value.splice(value.len() - 9..value.len() - 1, GOOD.to_le_bytes());
            let kept = |of: &Record| {
                (
                    of.partition,
                    of.key.clone(),
                    of.value.as_ref().unwrap()[5..].to_vec(),
                    format!("{:?}", of.copy_users_headers()),
                )
            };
            if kept(&original) != kept(replay) {
                self.flaws.add("changed by its replay", first);
            }
            if ledger.remove(&first) != Some(1) {
                self.flaws.add("not in the ledger once", first);
            }
        }
        self.bad.keys().for_each(|at| self.flaws.add("never replayed", *at));
    }
}

pub(super) fn check(site: &Site, records: usize, told: &Told, isolation: &str) -> (Totals, Flaws) {
    let mut totals = Totals::default();
    let mut checker = Checker::default();
    let mut intake = Intake::default();
    let mut keyed = KeyedCheck::default();
    let visit = |role: &str, visit: &mut dyn FnMut(Record)| site.kafka.visit(&site.topic(role), isolation, visit);
    // The gates read staging as committed, whatever the reader of their output does.
    site.kafka.visit(&site.topic("staging"), "read_committed", |record| {
        totals.staged += 1;
        if is_keyed(&record) {
            return keyed.staged(&record);
        }
        checker.staged(&record, drops::read(&record).1 == BAD);
        intake.add(record, told);
    });
    for (role, is_sink) in [("sink", true), ("dead", false)] {
        visit(role, &mut |record| {
            totals.dead_letters += usize::from(!is_sink);
            if is_keyed(&record) { keyed.copied(&record, is_sink) } else { checker.copied(&record, is_sink) }
        });
    }
    visit("verdicts", &mut |record| {
        totals.verdicts += 1;
        checker.verdict(&record);
    });
    checker.end_of_verdicts();
    let mut ledger = HashMap::new();
    visit("ledger", &mut |record| {
        let entry: Value = serde_json::from_slice(&record.value.unwrap()).unwrap();
        for (partition, offsets) in entry["letters"].as_object().unwrap() {
            let ids = offsets.as_array().unwrap().iter().map(|offset| place(&format!("{partition}/{offset}")));
            ids.for_each(|id| *ledger.entry(id).or_default() += 1);
        }
    });
    intake.check_replays(ledger);
    let with_origin = told.iter().filter(|(_, outcome)| outcome["origin"].is_string()).map(|(number, _)| *number);
    for number in (0..records).chain(with_origin).filter(|number| !intake.numbers.contains(number)) {
        intake.flaws.add("acknowledged, but not in staging", (-1, number as i64));
    }
    let decided = told.values().filter(|told| told["outcome"] == "accepted" || told["outcome"] == "refused").count();
    totals.replayed = intake.replays.len();
    totals.told = [decided, told.len() - decided];
    let mut flaws = checker.close();
    flaws.0.extend(intake.flaws.0);
    let (keyed_totals, keyed_flaws) = keyed.close();
    totals.keyed = keyed_totals;
    flaws.0.extend(keyed_flaws.0);
    (totals, flaws)
}

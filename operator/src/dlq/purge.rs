//! Deletes old letters that are closed. Kafka deletes only the start of a partition, so an open letter stops it.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use dropgate_bus::Admin;
use dropgate_records::{Action, LedgerAction, LedgerEntry, Origin, RecordView};
use serde::Serialize;

use super::ledger_writer::LedgerWriter;
use super::letter::Letter;
use super::letter_reader::LetterReader;
use super::sink_search::open_letters;
use super::{Filter, State, discard};
use crate::context::RouteContext;
use crate::{AdminError, RequestError};

const MAX_OPEN_IDS: usize = 20;

/// The effect of a purge on one partition of the dead-letter topic.
#[derive(Debug, Default, Serialize)]
pub struct Purge {
    pub partition: i32,
    pub purged: u64,
    /// Letters that are old enough and closed, but lie behind an open one.
    pub held_back: u64,
    /// The number of open letters that are old enough, and the first of them.
    pub open: u64,
    pub open_ids: Vec<Origin>,
}

pub(crate) fn dry_run(context: &RouteContext, before: DateTime<Utc>) -> Result<Vec<Purge>, AdminError> {
    let everything = Filter::default();
    Ok(PurgePlan::read(open_letters(context, &everything)?, before)?.into_results())
}

pub(crate) fn purge(context: &RouteContext, before: DateTime<Utc>, who: &str) -> Result<Vec<Purge>, AdminError> {
    if !context.config().backend.has_admin_api {
        return Err(RequestError::CannotDelete("records").into());
    }
    let writer = LedgerWriter::take_over(context)?;
    // The audit accounts for a purged letter by its entry in the ledger, which a superseded one lacks.
    let superseded = Filter { states: vec![State::Superseded], until: Some(before), ..Filter::default() };
    let why = Some("it was superseded".into());
    let action = LedgerAction { why, ..LedgerAction::new(Action::Discarded, who, Utc::now()) };
    discard::close_open_letters(&writer, &action, open_letters(context, &superseded)?)?;

    let everything = Filter::default();
    let plan = PurgePlan::read(LetterReader::open_by_ledger(context, &everything)?, before)?;
    if plan.cuts().next().is_some() {
        // The cut is in the ledger first, so that no crash leaves a gap that nothing explains.
        let mut entry = plan.ledger_entry(LedgerAction::new(Action::Purged, who, Utc::now()));
        if context.is_for_stages {
            // `cut` is read as offsets of the gates' topic. The ids of these letters are their offsets.
            entry.cut.clear();
        }
        writer.write(&[entry])?;
        Admin::connect(context.config())?.delete_before(context.letters_topic(), plan.cuts())?;
    }
    Ok(plan.into_results())
}

#[derive(Default)]
struct PartitionPlan {
    result: Purge,
    /// The first offset to keep, if any letter is deleted.
    cut: Option<i64>,
    /// Whether a letter has come that must stay.
    has_stopped: bool,
}

#[derive(Default)]
struct PurgePlan {
    before: DateTime<Utc>,
    partitions: BTreeMap<i32, PartitionPlan>,
    /// These two are as in [`LedgerEntry`].
    purged_through: BTreeMap<String, i64>,
    staged_until: DateTime<Utc>,
}

impl PurgePlan {
    fn read(letters: LetterReader<'_>, before: DateTime<Utc>) -> Result<Self, AdminError> {
        let mut plan = Self { before, ..Self::default() };
        let mut letters = letters.without_originals();
        while let Some(letter) = letters.next()? {
            plan.add(&letter);
        }
        Ok(plan)
    }

    /// A partition's letters must come in the order of their offsets.
    fn add(&mut self, letter: &Letter<impl RecordView>) {
        let partition = self.partitions.entry(letter.record.partition()).or_default();
        let result = &mut partition.result;
        if letter.staged_at() >= self.before {
            partition.has_stopped = true;
        } else if letter.state() == State::Open {
            partition.has_stopped = true;
            result.open += 1;
            if result.open_ids.len() < MAX_OPEN_IDS {
                result.open_ids.push(letter.id.clone());
            }
        } else if partition.has_stopped {
            result.held_back += 1;
        } else {
            result.purged += 1;
            partition.cut = Some(letter.record.offset() + 1);
            let through = self.purged_through.entry(letter.id.log()).or_default();
            *through = letter.id.offset.max(*through);
            self.staged_until = self.staged_until.max(letter.staged_at());
        }
    }

    /// Each partition that loses letters, with the first offset that it keeps.
    fn cuts(&self) -> impl Iterator<Item = (i32, i64)> {
        self.partitions.iter().filter_map(|(partition, plan)| Some((*partition, plan.cut?)))
    }

    fn ledger_entry(&self, action: LedgerAction) -> LedgerEntry {
        LedgerEntry {
            cut: self.cuts().map(|(partition, cut)| (partition.to_string(), cut)).collect(),
            purged_through: self.purged_through.clone(),
            staged_until: self.staged_until,
            ..LedgerEntry::new(action)
        }
    }

    fn into_results(self) -> Vec<Purge> {
        self.partitions.into_iter().map(|(partition, plan)| Purge { partition, ..plan.result }).collect()
    }
}

#[cfg(test)]
mod tests {
    use dropgate_records::OwnedRecord;
    use serde_json::json;

    use super::*;
    use crate::testing::{action, closed_letter, letter, time};

    fn plan(before: i64, letters: &[Letter<OwnedRecord>]) -> PurgePlan {
        let mut plan = PurgePlan { before: time(before), ..PurgePlan::default() };
        for letter in letters {
            plan.add(letter);
        }
        plan
    }

    fn closed(offset: i64) -> Letter<OwnedRecord> {
        closed_letter(offset, Action::Discarded)
    }

    #[test]
    fn an_open_letter_holds_back_the_closed_ones_behind_it() {
        let plan = plan(100, &[closed(0), closed(1), letter(2), closed(3)]);
        let entry = plan.ledger_entry(action(Action::Purged));
        assert_eq!(json!([entry.cut, entry.purged_through]), json!([{"0": 2}, {"drops.staging/0": 1}]));
        assert_eq!(entry.staged_until, time(1));
        assert_eq!(
            json!(plan.into_results()),
            json!([{"partition": 0, "purged": 2, "held_back": 1, "open": 1, "open_ids": ["drops.staging/0/2"]}])
        );
    }

    #[test]
    fn a_letter_that_was_staged_at_the_limit_stays() {
        assert_eq!(Vec::from_iter(plan(1, &[closed(0), closed(1)]).cuts()), [(0, 1)]);
    }

    #[test]
    fn an_open_letter_stops_only_its_own_partition() {
        let mut elsewhere = closed(1);
        elsewhere.record.partition = 3;
        assert_eq!(Vec::from_iter(plan(100, &[letter(0), elsewhere, closed(2)]).cuts()), [(3, 2)]);
    }
}

//! Giving letters up, and deleting those that are closed.

use std::collections::BTreeMap;
use std::io;

use chrono::{DateTime, Utc};
use dropgate_bus::Admin;
use dropgate_records::RecordView;
use dropgate_records::{Action, LedgerAction, LedgerEntry, Origin};
use serde::Serialize;

use super::ledger_writer::LedgerWriter;
use super::letter_reader::{BATCH_BYTES, LetterReader};
use super::{Counted, Filter, State};
use crate::{AdminError, RouteAdmin};

const NAMED_A_PARTITION: usize = 20;

/// What a purge does to one partition of the dead-letter topic.
#[derive(Debug, Default, Serialize)]
pub struct Purge {
    pub partition: i32,
    pub purged: u64,
    /// LetterReader that are old enough and closed, but lie behind an open one.
    pub held_back: u64,
    /// How many open letters are old enough, and the first of them.
    pub open: u64,
    pub open_ids: Vec<Origin>,
    #[serde(skip)]
    cut: i64,
    #[serde(skip)]
    has_stopped: bool,
}

impl RouteAdmin {
    /// The dry run of [`discard`](Self::discard). `tell` gets the id of each letter that would be closed.
    pub fn would_discard(
        &self,
        filter: &Filter,
        mut tell: impl FnMut(&Origin) -> io::Result<()>,
    ) -> Result<Counted, AdminError> {
        let mut counted = Counted::default();
        let mut letters = LetterReader::open(self, filter)?;
        letters.is_shallow = true;
        while let Some(letter) = letters.next()? {
            if letter.state() == State::Open {
                counted.push(letter.record.partition(), letter.record.offset(), letter.staged_at());
                tell(&letter.id)?;
            }
        }
        letters.require_all_met().map(|()| counted)
    }

    /// Closes the open letters that `filter` means, and gives their number.
    pub fn discard(&self, filter: &Filter, who: &str, why: &str) -> Result<u64, AdminError> {
        let deed = LedgerWriter::deed_with_reason(Action::Discarded, who, why)?;
        let writer = LedgerWriter::take_over(self)?;
        Self::close_open_letters(&writer, &deed, LetterReader::open(self, filter)?)
    }

    pub(super) fn close_open_letters(
        writer: &LedgerWriter,
        deed: &LedgerAction,
        mut letters: LetterReader<'_>,
    ) -> Result<u64, AdminError> {
        let mut discarded = 0;
        letters.is_shallow = true;
        loop {
            let batch = letters.batch((usize::MAX, BATCH_BYTES), |letter| letter.state() == State::Open)?;
            if batch.is_empty() {
                return letters.require_all_met().map(|()| discarded);
            }
            writer.record(&writer.entries(deed, &Vec::from_iter(&batch)))?;
            discarded += batch.len() as u64;
        }
    }

    /// Deletes each partition's letters up to the first that is open, or was not staged `before`. Without `who` it only tells.
    pub fn purge(&self, before: DateTime<Utc>, who: Option<&str>) -> Result<Vec<Purge>, AdminError> {
        if !self.project.config.backend.has_admin_api && who.is_some() {
            return Err(AdminError::Request("the embedded broker cannot delete records".into()));
        }
        let (writer, everything) = (who.map(|_| LedgerWriter::take_over(self)).transpose()?, Filter::default());
        let (mut letters, mut partitions) = (LetterReader::open(self, &everything)?, BTreeMap::<i32, Purge>::new());
        let mut entry = LedgerEntry::new(LedgerAction::new(Action::Purged, who.unwrap_or_default(), Utc::now()));
        letters.is_shallow = true;
        while let Some(letter) = letters.next()? {
            let partition = letter.record.partition();
            let purge = partitions.entry(partition).or_insert_with(|| Purge { partition, ..Purge::default() });
            match (letter.staged_at() < before, letter.state()) {
                (false, _) => purge.has_stopped = true,
                (true, State::Open) => {
                    (purge.open, purge.has_stopped) = (purge.open + 1, true);
                    purge.open_ids.extend((purge.open_ids.len() < NAMED_A_PARTITION).then_some(letter.id));
                }
                (true, _) if purge.has_stopped => purge.held_back += 1,
                (true, _) => {
                    (purge.purged, purge.cut) = (purge.purged + 1, letter.record.offset() + 1);
                    let through = entry.purged_through.entry(letter.id.log()).or_default();
                    *through = letter.id.offset.max(*through);
                    entry.staged_until = entry.staged_until.max(letter.staged_at());
                }
            }
        }
        let cuts = || partitions.values().filter(|purge| purge.purged > 0).map(|purge| (purge.partition, purge.cut));
        entry.cut = cuts().map(|(partition, cut)| (partition.to_string(), cut)).collect();
        if let Some(writer) = writer.filter(|_| !entry.cut.is_empty()) {
            // The cut is on record first, so that no crash leaves a gap that nothing explains.
            writer.record(&[entry])?;
            Admin::connect(&self.project.config)?.delete_before(&self.route.dead, cuts())?;
        }
        Ok(partitions.into_values().collect())
    }
}

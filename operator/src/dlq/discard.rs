//! Closes open letters without replaying them.

use std::io;

use dropgate_records::{Action, LedgerAction, Origin, RecordView};

use super::ledger_writer::{LedgerWriter, action_with_reason};
use super::letter::Letter;
use super::letter_reader::{BatchLimit, LetterReader};
use super::sink_search::open_letters;
use super::{Counted, Filter, State};
use crate::AdminError;
use crate::context::RouteContext;

pub(crate) fn dry_run(
    context: &RouteContext,
    filter: &Filter,
    mut on_letter: impl FnMut(&Origin) -> io::Result<()>,
) -> Result<Counted, AdminError> {
    let mut counted = Counted::default();
    let mut letters = open_letters(context, filter)?.without_originals();
    while let Some(letter) = letters.next()? {
        if matches!(letter.state(), State::Open | State::Superseded) {
            counted.push(letter.record.partition(), letter.record.offset(), letter.staged_at());
            on_letter(&letter.id)?;
        }
    }
    letters.require_ids_known()?;
    Ok(counted)
}

pub(crate) fn discard(context: &RouteContext, filter: &Filter, who: &str, why: &str) -> Result<u64, AdminError> {
    let action = action_with_reason(Action::Discarded, who, why)?;
    let writer = LedgerWriter::take_over(context)?;
    close_open_letters(&writer, &action, open_letters(context, filter)?)
}

pub(super) fn close_open_letters(
    writer: &LedgerWriter,
    action: &LedgerAction,
    letters: LetterReader<'_>,
) -> Result<u64, AdminError> {
    enter_in_ledger(writer, action, letters, |letter| matches!(letter.state(), State::Open | State::Superseded))
}

/// Writes `action` for the letters that are wanted, a batch in each transaction, and returns their number.
pub(super) fn enter_in_ledger(
    writer: &LedgerWriter,
    action: &LedgerAction,
    letters: LetterReader<'_>,
    is_wanted: impl Fn(&Letter) -> bool,
) -> Result<u64, AdminError> {
    let mut letters = letters.without_originals();
    let mut entered = 0;
    loop {
        let batch = letters.next_batch(BatchLimit::LARGEST, &is_wanted)?;
        if batch.is_empty() {
            letters.require_ids_known()?;
            return Ok(entered);
        }
        writer.write(&writer.entries(action, &Vec::from_iter(&batch)))?;
        entered += batch.len() as u64;
    }
}

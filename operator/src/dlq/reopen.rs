//! Takes a discard back.

use chrono::Utc;
use dropgate_records::{Action, LedgerAction};

use super::discard::enter_in_ledger;
use super::ledger_writer::LedgerWriter;
use super::letter::Letter;
use super::letter_reader::LetterReader;
use super::{Filter, State};
use crate::AdminError;
use crate::context::RouteContext;

pub(crate) fn reopen(context: &RouteContext, filter: &Filter, who: &str) -> Result<u64, AdminError> {
    let action = LedgerAction::new(Action::Reopened, who, Utc::now());
    let filter = Filter { states: vec![State::Discarded], ..filter.clone() };
    let writer = LedgerWriter::take_over(context)?;
    let letters = LetterReader::open_by_ledger(context, &filter)?;
    let ledger = letters.ledger.clone();
    // A purge writes its entry first, so its letters may still be there.
    let is_kept = |letter: &Letter| {
        let id = &letter.id;
        !ledger.is_purged(&id.topic, id.partition, id.offset, letter.staged_at().timestamp_millis())
    };
    enter_in_ledger(&writer, &action, letters, is_kept)
}

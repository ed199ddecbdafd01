//! The checks of a selection of letters, before anything is done to them.

use anyhow::{Result, ensure};
use dropgate_operator::RouteAdmin;
use dropgate_operator::dlq::{Filter, SkippedLetter, State};

use crate::cli::Change;
use crate::output::note;

/// As text, a replay or a discard names no more letters than this of each kind.
pub const MAX_NAMED: u64 = 20;
const MAX_SKIPPED_NAMED: usize = 10;

pub fn require_filter_or_all(filter: &Filter, change: &Change) -> Result<()> {
    ensure!(
        filter.is_narrowed() || change.all,
        "with no filter this would take every letter; say --all if you mean that"
    );
    Ok(())
}

/// A client and a filter for each kind of letter.
pub type Parts = Vec<(RouteAdmin, Filter)>;

/// Fails for a mistyped filter, and says which named letters it does not take.
pub fn checked(parts: Parts) -> Result<Parts> {
    parts.iter().try_for_each(|(admin, filter)| check_filter(admin, filter))?;
    Ok(parts)
}

fn check_filter(admin: &RouteAdmin, filter: &Filter) -> Result<()> {
    let skipped = admin.check_filter(filter)?;
    for SkippedLetter { id, state } in skipped.iter().take(MAX_SKIPPED_NAMED) {
        note(&match state {
            None => format!("{id} has been purged"),
            Some(State::Replayed) => format!("{id} has been replayed already"),
            Some(State::Superseded) => format!("{id} is superseded: its drop has been accepted since"),
            Some(state) => format!("{id} is {state}; --state {state} takes it"),
        });
    }
    if skipped.len() > MAX_SKIPPED_NAMED {
        note(&format!("and {} more that were named are passed over", skipped.len() - MAX_SKIPPED_NAMED));
    }
    Ok(())
}

//! A dead letter as it was read, with its state.

use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use dropgate_bus::Record;
use dropgate_records::stage::FailedIn;
use dropgate_records::{Action, LedgerAction, Origin, RecordView, Refusal};
use dropgate_schemas::{Code, Violation};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Open,
    /// Its drop has been accepted since. This comes from the sink, and not from the ledger.
    Superseded,
    Replayed,
    Discarded,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Open, Self::Superseded, Self::Replayed, Self::Discarded];
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the record did not fit its letter, and staging no longer has it")]
pub(crate) struct RecordGone;

pub(crate) struct Letter<R = Record> {
    /// Its position in staging. A stage's letter has its own position, as has a record that no gate wrote.
    pub id: Origin,
    /// `None` for a record that no gate wrote.
    pub refusal: Option<Refusal>,
    /// The action in the ledger that has closed it.
    pub closed_by: Option<Arc<LedgerAction>>,
    /// The origin of the same drop in the sink, if it was accepted later and the sink was searched.
    pub superseded_by: Option<Origin>,
    /// The record in the dead-letter topic.
    pub record: R,
    /// For a truncated letter: the record in staging.
    pub original: Option<R>,
}

impl<R: RecordView> Letter<R> {
    pub fn state(&self) -> State {
        match self.closed_by.as_ref().map(|closed_by| closed_by.action) {
            Some(Action::Replayed) => State::Replayed,
            Some(Action::Discarded) => State::Discarded,
            _ if self.superseded_by.is_some() => State::Superseded,
            Some(Action::Reopened | Action::Purged | Action::SetAside | Action::AcceptedTopic) | None => State::Open,
        }
    }

    pub fn violations(&self) -> &[Violation] {
        self.refusal.as_ref().map_or(&[], |refusal| &refusal.violations)
    }

    /// The contract and the version that its refusal names.
    pub fn refused_as(&self) -> Option<(&str, u32)> {
        let refusal = self.refusal.as_ref()?;
        refusal.contract.as_deref().zip(refusal.version)
    }

    /// `None` for a gate's letter.
    pub fn failed_in(&self) -> Option<&FailedIn> {
        self.refusal.as_ref()?.stage.as_ref()
    }

    pub fn was_refused_as(&self, code: Code) -> bool {
        self.violations().first().is_some_and(|first| first.code == code)
    }

    pub fn staged_at(&self) -> DateTime<Utc> {
        let written_at = || DateTime::from_timestamp_millis(self.record.timestamp()).unwrap_or_default();
        self.refusal.as_ref().map_or_else(written_at, |refusal| refusal.staged_at)
    }

    pub fn is_truncated(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.truncated)
    }

    /// The staged record, or else what the letter keeps of it.
    pub fn fullest_record(&self) -> &R {
        self.original.as_ref().unwrap_or(&self.record)
    }

    /// A record with the key, value and headers that were staged.
    pub fn content(&self) -> Result<&R, RecordGone> {
        match &self.original {
            Some(original) => Ok(original),
            None if self.is_truncated() => Err(RecordGone),
            None => Ok(&self.record),
        }
    }
}

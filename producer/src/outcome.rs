//! What became of a drop.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use dropgate_schemas::Violation;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[must_use]
pub enum Outcome {
    /// In the sink. `warnings` names the warn-mode rules that it broke.
    Accepted { origin: String, warnings: Vec<String> },
    /// With an origin if the gate refused it: it is then a dead letter.
    Refused { by: RefusedBy, origin: Option<String>, violations: Vec<Violation> },
    /// Staged, with no verdict yet. Waiting again may bring one.
    Pending { origin: String },
    /// Surely not staged.
    Unavailable { cause: String },
    /// The broker has not answered, so it may or may not be staged.
    Unknown { cause: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RefusedBy {
    Door,
    Gate,
}

impl Outcome {
    /// Whether no later news can change it.
    pub fn is_final(&self) -> bool {
        !matches!(self, Self::Pending { .. } | Self::Unknown { .. })
    }
}

/// The latest that is known of one drop.
pub(crate) struct Slot {
    outcome: Mutex<Outcome>,
    settled: Condvar,
}

impl Slot {
    pub fn new(outcome: Outcome) -> Arc<Self> {
        Arc::new(Self { outcome: Mutex::new(outcome), settled: Condvar::new() })
    }

    /// A verdict can overtake the broker's answer, and then stays.
    pub fn update(&self, news: Outcome) {
        let mut outcome = self.outcome.lock().unwrap_or_else(PoisonError::into_inner);
        if !outcome.is_final() {
            *outcome = news;
            if outcome.is_final() {
                self.settled.notify_all();
            }
        }
    }
}

/// The right to ask what became of a drop.
#[must_use = "a refusal shows only when the receipt is waited on"]
pub struct Receipt(pub(crate) Arc<Slot>);

impl Receipt {
    /// For a drop that never left.
    pub fn refused(violations: Vec<Violation>) -> Self {
        Self(Slot::new(Outcome::Refused { by: RefusedBy::Door, origin: None, violations }))
    }

    /// Waits at most `time` for a final outcome, and gives what is known by then.
    pub fn wait(&self, time: Duration) -> Outcome {
        let outcome = self.0.outcome.lock().unwrap_or_else(PoisonError::into_inner);
        self.0
            .settled
            .wait_timeout_while(outcome, time, |outcome| !outcome.is_final())
            .unwrap_or_else(PoisonError::into_inner)
            .0
            .clone()
    }
}

//! The state of one published drop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};

use dropgate_schemas::Violation;

use crate::outcome::{NO_ANSWER, Outcome, RefusedBy};
use crate::waiting::Watched;

/// The state that a drop's receipts share with its delivery report and the verdict listener.
pub(crate) struct DropState {
    pub drop_id: Option<String>,
    /// True if a retry would have the same `drop_id`.
    pub retry_safe: bool,
    /// `None` until the broker answers.
    outcome: Watched<Option<Outcome>>,
    was_read: AtomicBool,
}

impl DropState {
    pub fn new(drop_id: Option<String>, retry_safe: bool) -> Arc<Self> {
        Arc::new(Self { drop_id, retry_safe, outcome: Watched::default(), was_read: false.into() })
    }

    /// A final outcome is never replaced, because a verdict can overtake the delivery report.
    pub fn update(&self, outcome: Outcome) {
        self.outcome.change(|current| {
            if !current.as_ref().is_some_and(Outcome::is_final) {
                *current = Some(outcome);
            }
        });
    }

    /// The outcome so far, for the caller. After this, a flush no longer reports the drop's failure.
    pub fn read(&self) -> Outcome {
        self.was_read.store(true, Ordering::Relaxed);
        let outcome = self.outcome.with(|outcome| outcome.clone());
        outcome.unwrap_or_else(|| Outcome::Unknown { cause: NO_ANSWER.into(), retry_safe: self.retry_safe })
    }

    /// The violations, if the door has refused the drop. Only then does it count as read.
    pub fn read_door_refusal(&self) -> Option<Vec<Violation>> {
        let violations = self.outcome.with(|outcome| match outcome {
            Some(Outcome::Refused { by: RefusedBy::Door, violations, .. }) => Some(violations.clone()),
            _ => None,
        })?;
        self.was_read.store(true, Ordering::Relaxed);
        Some(violations)
    }

    pub fn was_read(&self) -> bool {
        self.was_read.load(Ordering::Relaxed)
    }

    /// Ready once there is any outcome.
    pub fn poll_answered(&self, waker: &Waker) -> Poll<()> {
        self.outcome.poll_until(waker, Option::is_some)
    }

    pub fn poll_final(&self, waker: &Waker) -> Poll<()> {
        self.outcome.poll_until(waker, |outcome| outcome.as_ref().is_some_and(Outcome::is_final))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepted() -> Outcome {
        Outcome::Accepted { origin: "staging/0/7".into(), warnings: Vec::new(), duplicate: false }
    }

    fn pending() -> Outcome {
        Outcome::Pending { origin: "staging/0/7".into(), retry_safe: false }
    }

    #[test]
    fn the_verdict_wins_whether_it_comes_before_or_after_the_delivery_report() {
        for updates in [[pending(), accepted()], [accepted(), pending()]] {
            let state = DropState::new(None, false);
            for outcome in updates {
                state.update(outcome);
            }
            assert_eq!(state.read(), accepted());
        }
    }

    #[test]
    fn a_drop_without_a_delivery_report_is_unknown() {
        let state = DropState::new(Some("id".into()), true);
        assert!(state.poll_answered(Waker::noop()).is_pending());
        assert!(matches!(state.read(), Outcome::Unknown { retry_safe: true, .. }));
    }

    #[test]
    fn looking_for_a_refusal_does_not_hide_another_failure_from_the_flush() {
        let state = DropState::new(None, false);
        state.update(Outcome::Unavailable { cause: "timed out".into() });
        assert_eq!(state.read_door_refusal(), None);
        assert!(!state.was_read());
    }
}

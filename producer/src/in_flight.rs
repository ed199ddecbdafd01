//! A door's count of the drops that have no delivery report yet, and of the failures that nobody has read.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::drop_state::DropState;
use crate::error::Unstaged;
use crate::outcome::NO_ANSWER;

/// The span between two flushes. A flush waits for no later epoch, so other threads may go on publishing.
pub(crate) type Epoch = u64;

#[derive(Default)]
pub(crate) struct InFlight {
    epoch: Epoch,
    /// The number of drops without a delivery report, for each epoch that has any.
    unanswered: BTreeMap<Epoch, usize>,
    /// The failed drops whose receipts may still be read.
    failed: Vec<Arc<DropState>>,
    /// The number of failed drops whose receipts were dropped unread.
    failed_unread: usize,
    last_cause: String,
}

impl InFlight {
    pub fn add(&mut self) -> Epoch {
        *self.unanswered.entry(self.epoch).or_default() += 1;
        self.epoch
    }

    pub fn remove(&mut self, epoch: Epoch) {
        self.unanswered.entry(epoch).and_modify(|count| *count -= 1);
        self.unanswered.retain(|_, count| *count > 0);
    }

    pub fn record_failure(&mut self, drop: Arc<DropState>, cause: String) {
        // A door that never flushes must not keep every failed drop.
        if self.failed.len() == self.failed.capacity() {
            self.failed.retain(|drop| !drop.was_read());
            self.failed_unread += self.failed.extract_if(.., |drop| Arc::strong_count(drop) == 1).count();
            self.failed.reserve(self.failed.len());
        }
        self.failed.push(drop);
        self.last_cause = cause;
    }

    /// Starts a new epoch, and gives the one that has ended.
    pub fn end_epoch(&mut self) -> Epoch {
        self.epoch += 1;
        self.epoch - 1
    }

    pub fn unanswered_through(&self, epoch: Epoch) -> usize {
        self.unanswered.range(..=epoch).map(|(_, count)| count).sum()
    }

    /// Fails for the drops that are unanswered, or have failed unread. Each failure is reported once.
    pub fn take_unstaged(&mut self, epoch: Epoch) -> Result<(), Unstaged> {
        let unanswered = self.unanswered_through(epoch);
        let unread = self.failed.drain(..).filter(|drop| !drop.was_read()).count();
        let count = unanswered + unread + std::mem::take(&mut self.failed_unread);
        if count == 0 {
            return Ok(());
        }
        let cause = if unanswered > 0 { NO_ANSWER } else { &self.last_cause };
        Err(Unstaged { count, cause: cause.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flush_waits_only_for_the_drops_before_it() {
        let mut in_flight = InFlight::default();
        let earlier = in_flight.add();
        let flush = in_flight.end_epoch();
        in_flight.add();
        assert_eq!(in_flight.take_unstaged(flush), Err(Unstaged { count: 1, cause: NO_ANSWER.into() }));
        in_flight.remove(earlier);
        assert_eq!(in_flight.take_unstaged(flush), Ok(()));
        let next_flush = in_flight.end_epoch();
        assert_eq!(in_flight.unanswered_through(next_flush), 1);
    }

    #[test]
    fn a_failure_is_reported_once_and_only_if_nobody_read_it() {
        let mut in_flight = InFlight::default();
        let read = DropState::new(None, false);
        let unread = DropState::new(None, false);
        in_flight.record_failure(read.clone(), "first".into());
        in_flight.record_failure(unread.clone(), "second".into());
        let _ = read.read();
        let flush = in_flight.end_epoch();
        assert_eq!(in_flight.take_unstaged(flush), Err(Unstaged { count: 1, cause: "second".into() }));
        assert_eq!(in_flight.take_unstaged(flush), Ok(()));
    }

    #[test]
    fn failures_whose_receipts_are_gone_are_counted_but_not_kept() {
        let mut in_flight = InFlight::default();
        for _ in 0..10_000 {
            in_flight.record_failure(DropState::new(None, false), "timed out".into());
        }
        assert!(in_flight.failed.len() < 100);
        let flush = in_flight.end_epoch();
        assert_eq!(in_flight.take_unstaged(flush).unwrap_err().count, 10_000);
    }
}

//! What a door has sent that the broker has not answered, and the failures that nobody has looked at.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::receipt::Slot;
use crate::waiting::{Watched, block};

/// Reports of refusals are not worth holding up an exit for longer.
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);

/// Drops that may be lost, and whose receipts were never read.
#[derive(Debug, thiserror::Error)]
#[error("{count} of the published drops may not have reached staging, and nobody waited for them: {cause}")]
pub struct Unstaged {
    pub count: usize,
    /// The last one's.
    pub cause: String,
}

#[derive(Default)]
struct State {
    /// Each flush ends a round, so that it need not wait for what other threads publish meanwhile.
    round: u64,
    unanswered: BTreeMap<u64, usize>,
    /// Those whose receipts may still be read, and how many others never were.
    failed: Vec<Arc<Slot>>,
    overlooked: usize,
    cause: String,
}

impl State {
    fn unanswered_until(&self, round: u64) -> usize {
        self.unanswered.range(..=round).map(|(_, count)| count).sum()
    }
}

#[derive(Default)]
pub(crate) struct InFlight {
    drops: Watched<State>,
    pub reports: Watched<usize>,
}

impl InFlight {
    /// Counts a drop in, and gives its round.
    pub fn begin(&self) -> u64 {
        self.drops.with(|state| {
            *state.unanswered.entry(state.round).or_default() += 1;
            state.round
        })
    }

    pub fn end(&self, round: u64) {
        self.drops.change(|state| {
            state.unanswered.entry(round).and_modify(|count| *count -= 1);
            state.unanswered.retain(|_, count| *count > 0);
        });
    }

    pub fn fail(&self, slot: Arc<Slot>, cause: String) {
        self.drops.with(|state| {
            if state.failed.len() == state.failed.capacity() {
                state.failed.retain(|slot| !slot.was_read.load(Ordering::Relaxed));
                state.overlooked += state.failed.extract_if(.., |slot| Arc::strong_count(slot) == 1).count();
                state.failed.reserve(state.failed.len());
            }
            state.failed.push(slot);
            state.cause = cause;
        });
    }
}

/// A wait for the drops that a door had taken when it began.
pub struct Flush {
    in_flight: Arc<InFlight>,
    round: u64,
}

impl Flush {
    pub(crate) fn begin(in_flight: &Arc<InFlight>) -> Self {
        let round = in_flight.drops.with(|state| {
            state.round += 1;
            state.round - 1
        });
        Self { in_flight: in_flight.clone(), round }
    }

    /// Tells whether the broker answered all of them within `time`.
    pub fn wait(&self, time: Duration) -> bool {
        let is_answered = |state: &mut State| (state.unanswered_until(self.round) == 0).then_some(());
        block(time, |waker| self.in_flight.drops.poll(waker, is_answered)).is_some()
    }

    /// Waits, and fails for the drops that may not be staged, unless their receipts were read. Each failure is told once.
    pub fn finish(&self, time: Duration) -> Result<(), Unstaged> {
        if self.wait(time) {
            block(REPORT_TIMEOUT, |waker| self.in_flight.reports.poll(waker, |count| (*count == 0).then_some(())));
        }
        self.in_flight.drops.with(|state| {
            let unanswered = state.unanswered_until(self.round);
            let unread = state.failed.drain(..).filter(|slot| !slot.was_read.load(Ordering::Relaxed)).count();
            let count = unanswered + unread + std::mem::take(&mut state.overlooked);
            let cause = if unanswered > 0 { "the broker has not answered" } else { &state.cause };
            if count == 0 { Ok(()) } else { Err(Unstaged { count, cause: cause.into() }) }
        })
    }
}

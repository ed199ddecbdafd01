//! What a door has sent that the broker has not answered, and the failures that nobody has looked at.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::receipt::Slot;
use crate::waiting::{Watched, block};

/// Reports of refusals are not worth holding up an exit for longer.
const REPORT_PATIENCE: Duration = Duration::from_secs(2);

/// Drops that may be lost, and whose receipts were never read.
#[derive(Debug, thiserror::Error)]
#[error("{count} of the published drops may not have reached staging, and nobody waited for them: {cause}")]
pub struct Unstaged {
    pub count: usize,
    /// The last one's.
    pub cause: String,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub drops: usize,
    pub reports: usize,
    /// Those whose receipts may still be read, and how many others never were.
    failed: Vec<Arc<Slot>>,
    overlooked: usize,
    cause: String,
}

impl Counts {
    pub fn fail(&mut self, slot: Arc<Slot>, cause: String) {
        if self.failed.len() == self.failed.capacity() {
            self.failed.retain(|slot| !slot.was_read.load(Ordering::Relaxed));
            self.overlooked += self.failed.extract_if(.., |slot| Arc::strong_count(slot) == 1).count();
            self.failed.reserve(self.failed.len());
        }
        self.failed.push(slot);
        self.cause = cause;
    }
}

#[derive(Default)]
pub(crate) struct InFlight(pub Watched<Counts>);

impl InFlight {
    /// Tells whether the broker answered all drops within `time`.
    pub fn drain(&self, time: Duration) -> bool {
        block(time, |waker| self.0.poll(waker, |counts| (counts.drops == 0).then_some(()))).is_some()
    }

    /// Each failure is told once.
    pub fn flush(&self, time: Duration) -> Result<(), Unstaged> {
        if self.drain(time) {
            block(REPORT_PATIENCE, |waker| self.0.poll(waker, |counts| (counts.reports == 0).then_some(())));
        }
        self.0.with(|counts| {
            let unread = counts.failed.drain(..).filter(|slot| !slot.was_read.load(Ordering::Relaxed)).count();
            let count = unread + std::mem::take(&mut counts.overlooked) + counts.drops;
            let cause = if counts.drops > 0 { "the broker has not answered" } else { &counts.cause };
            if count == 0 { Ok(()) } else { Err(Unstaged { count, cause: cause.into() }) }
        })
    }
}

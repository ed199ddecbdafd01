//! Waiting until a door's drops are staged.

use std::future::poll_fn;
use std::io::{self, Write};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::door_state::DoorState;
use crate::error::Unstaged;
use crate::in_flight::{Epoch, InFlight};
use crate::waiting::{DEFAULT_WAIT, block_until};

/// Reports of refusals are not worth holding up an exit for longer.
pub(crate) const REPORT_TIMEOUT: Duration = Duration::from_secs(2);

/// A wait for the drops that a door had queued when the wait began.
#[doc(hidden)]
pub struct Flush {
    door: Arc<DoorState>,
    epoch: Epoch,
}

impl Flush {
    pub(crate) fn begin(door: &Arc<DoorState>) -> Self {
        Self { door: door.clone(), epoch: door.drops.with(InFlight::end_epoch) }
    }

    /// True if the broker answered for all of the drops within `timeout`.
    pub fn wait(&self, timeout: Duration) -> bool {
        block_until(timeout, |waker| self.poll_drops(waker))
    }

    /// Waits, and fails for the drops that may not be staged, unless their receipts were read.
    pub fn finish(&self, timeout: Duration) -> Result<(), Unstaged> {
        if self.wait(timeout) {
            block_until(REPORT_TIMEOUT, |waker| self.poll_reports(waker));
        }
        self.take_unstaged()
    }

    /// The same as [`finish`](Self::finish). Failures are taken in the last poll, so cancelling it loses none.
    pub(crate) async fn finish_async(&self, timeout: Duration) -> Result<(), Unstaged> {
        if tokio::time::timeout(timeout, poll_fn(|task| self.poll_drops(task.waker()))).await.is_ok() {
            // A report that is late is no failure of the flush.
            let _ = tokio::time::timeout(REPORT_TIMEOUT, poll_fn(|task| self.poll_reports(task.waker()))).await;
        }
        self.take_unstaged()
    }

    fn poll_drops(&self, waker: &Waker) -> Poll<()> {
        self.door.drops.poll_until(waker, |drops| drops.unanswered_through(self.epoch) == 0)
    }

    fn poll_reports(&self, waker: &Waker) -> Poll<()> {
        self.door.unanswered_reports.poll_until(waker, |count| *count == 0)
    }

    fn take_unstaged(&self) -> Result<(), Unstaged> {
        let taken = self.door.drops.with(|drops| drops.take_unstaged(self.epoch));
        taken
            .map_err(|unstaged| Unstaged { cause: self.door.outlet.hold_cause().unwrap_or(unstaged.cause), ..unstaged })
    }
}

/// A guard that flushes a door when it is dropped, and says on stderr if that fails.
pub(crate) struct FlushGuard(Option<Arc<DoorState>>);

impl FlushGuard {
    pub fn new(door: &Arc<DoorState>) -> Self {
        Self(Some(door.clone()))
    }

    pub fn dismiss(&mut self) {
        self.0 = None;
    }
}

impl Drop for FlushGuard {
    fn drop(&mut self) {
        if let Some(door) = &self.0
            && let Err(unstaged) = Flush::begin(door).finish(DEFAULT_WAIT)
        {
            // A loss must show even in a program that collects no logs. `eprintln!` would panic if stderr is closed.
            let _ = writeln!(io::stderr(), "dropgate: {}: {unstaged}", door.contract);
        }
    }
}

//! The handle on a published drop's outcome.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::connection::Connection;
use crate::drop_state::DropState;
use crate::outcome::{Outcome, Report};
use crate::waiting::block_until;

/// A handle on the outcome of one drop. It outlives its door, and a clone can cancel a wait on another thread.
///
/// A thread calls [`wait`](Self::wait). A task awaits the receipt, or a reference to it, on any runtime. The await
/// ends only with a final outcome, so it lasts as long as no gate runs. It is safe to cancel.
///
/// ```no_run
/// use dropgate_producer::{DEFAULT_WAIT, Outcome, Receipt};
///
/// async fn outcome_in_time(receipt: Receipt) -> Outcome {
///     match tokio::time::timeout(DEFAULT_WAIT, &receipt).await {
///         Ok(outcome) => outcome,
///         // `Pending` or `Unknown`. The receipt can be awaited again.
///         Err(_) => receipt.outcome(),
///     }
/// }
/// ```
#[derive(Clone)]
#[must_use = "what became of the drop shows only when the receipt is waited on"]
pub struct Receipt {
    state: Arc<DropState>,
    /// Keeps the verdict listener running.
    _connection: Arc<Connection>,
}

impl Receipt {
    pub(crate) fn new(state: Arc<DropState>, connection: Arc<Connection>) -> Self {
        Self { state, _connection: connection }
    }

    /// The `drop_id` in the drop's stamp. `None` for a drop that never left, or whose stamp has none.
    pub fn drop_id(&self) -> Option<&str> {
        self.state.drop_id.as_deref()
    }

    /// The outcome so far.
    pub fn outcome(&self) -> Outcome {
        self.state.read()
    }

    /// The outcome so far, in a form for JSON.
    pub fn report(&self) -> Report {
        Report::new(self.outcome(), self.drop_id())
    }

    /// Blocks at most `timeout` for a final outcome, and gives what is known by then.
    pub fn wait(&self, timeout: Duration) -> Outcome {
        block_until(timeout, |waker| self.poll_final(waker));
        self.outcome()
    }

    /// The final outcome. This is the same as awaiting `&receipt`.
    pub async fn settled(&self) -> Outcome {
        self.await
    }

    /// Ends once the broker has answered, or more is known.
    pub async fn answered(&self) {
        poll_fn(|task| self.state.poll_answered(task.waker())).await;
    }

    /// Ready if the outcome is final. If not, its next change wakes `waker`.
    #[doc(hidden)]
    pub fn poll_final(&self, waker: &Waker) -> Poll<()> {
        self.state.poll_final(waker)
    }

    /// Ends every wait for this drop as cancelled, unless its outcome is final. The drop may still arrive.
    pub fn cancel(&self) {
        self.state.update(Outcome::Cancelled { retry_safe: self.state.retry_safe });
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("drop_id", &self.drop_id()).finish_non_exhaustive()
    }
}

/// The future of a [`Receipt`]'s final outcome.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct ReceiptFuture(Receipt);

impl Future for ReceiptFuture {
    type Output = Outcome;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Outcome> {
        self.0.poll_final(task.waker()).map(|()| self.0.outcome())
    }
}

impl IntoFuture for Receipt {
    type Output = Outcome;
    type IntoFuture = ReceiptFuture;

    fn into_future(self) -> ReceiptFuture {
        ReceiptFuture(self)
    }
}

impl IntoFuture for &Receipt {
    type Output = Outcome;
    type IntoFuture = ReceiptFuture;

    fn into_future(self) -> ReceiptFuture {
        ReceiptFuture(self.clone())
    }
}

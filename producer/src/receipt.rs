//! The latest that is known of one drop, and waiting for more.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::connection::Connection;
use crate::waiting::{Watched, block};
use crate::{Outcome, Report};

pub(crate) struct Slot {
    /// `None` until the broker answers.
    pub news: Watched<Option<Outcome>>,
    pub drop_id: Option<String>,
    /// Whether a retry would have the same `drop_id`.
    pub is_repeatable: bool,
    /// Whether the caller has been given an outcome.
    pub was_read: AtomicBool,
}

impl Slot {
    pub fn new(drop_id: Option<String>, is_repeatable: bool, news: Option<Outcome>) -> Arc<Self> {
        Arc::new(Self { news: Watched::new(news), drop_id, is_repeatable, was_read: false.into() })
    }

    /// A verdict can overtake the broker's answer, and then stays.
    pub fn update(&self, outcome: Outcome) {
        self.news.change(|news| {
            if !news.as_ref().is_some_and(Outcome::is_final) {
                *news = Some(outcome);
            }
        });
    }
}

/// The right to ask what became of a drop. It outlives its door, and a clone can cancel a wait on another thread.
#[derive(Clone)]
#[must_use = "what became of the drop shows only when the receipt is waited on"]
pub struct Receipt {
    pub(crate) slot: Arc<Slot>,
    pub(crate) _verdicts: Arc<Connection>,
}

impl Receipt {
    /// `None` for a drop that never left, or whose stamp has none.
    pub fn drop_id(&self) -> Option<&str> {
        self.slot.drop_id.as_deref()
    }

    /// What is known now.
    pub fn outcome(&self) -> Outcome {
        self.slot.was_read.store(true, Ordering::Relaxed);
        let silence =
            || Outcome::Unknown { cause: "the broker has not answered".into(), retry_safe: self.slot.is_repeatable };
        self.slot.news.with(|news| news.clone()).unwrap_or_else(silence)
    }

    pub fn report(&self) -> Report {
        Report::new(self.outcome(), self.drop_id())
    }

    /// Waits at most `time` for a final outcome, and gives what is known by then.
    pub fn wait(&self, time: Duration) -> Outcome {
        block(time, |waker| self.is_final(waker).then_some(()));
        self.outcome()
    }

    /// The final outcome, on any async runtime. Put a timeout around it, and then take [`outcome`](Self::outcome).
    pub async fn settled(&self) -> Outcome {
        poll_fn(|task| if self.is_final(task.waker()) { Poll::Ready(()) } else { Poll::Pending }).await;
        self.outcome()
    }

    /// Ends when the broker has answered, or more is known.
    pub async fn answered(&self) {
        poll_fn(|task| {
            self.slot.news.poll(task.waker(), |news| news.as_ref().map(drop)).map_or(Poll::Pending, Poll::Ready)
        })
        .await;
    }

    /// Whether the outcome is final. If not, `waker` is woken at the next news.
    pub fn is_final(&self, waker: &Waker) -> bool {
        self.slot.news.poll(waker, |news| news.as_ref().is_some_and(Outcome::is_final).then_some(())).is_some()
    }

    /// Ends every wait for this drop as cancelled, unless its outcome is final. It does not call the drop back.
    pub fn cancel(&self) {
        self.slot.update(Outcome::Cancelled { retry_safe: self.slot.is_repeatable });
    }
}

impl std::fmt::Debug for Receipt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Receipt").field("drop_id", &self.drop_id()).finish_non_exhaustive()
    }
}

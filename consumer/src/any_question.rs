//! A request that waits for its reply, for a contract that is known only at run time.

use std::sync::Arc;
use std::task::{Poll, Waker};

use dropgate_producer::waiters::Waiters;
use dropgate_producer::waiting::Watched;
use dropgate_producer::{Outcome, Receipt};

use crate::ending::Ending;
use crate::selected::Selected;

/// The place for a question's reply or cancellation. Only the first counts.
#[derive(Default)]
pub(crate) struct ReplySlot(Watched<Option<Ending<Selected>>>);

impl ReplySlot {
    pub fn fill(&self, ending: Ending<Selected>) {
        self.0.change(|slot| {
            slot.get_or_insert(ending);
        });
    }

    pub fn get(&self) -> Option<Ending<Selected>> {
        self.0.with(|slot| slot.clone())
    }
}

/// An untyped question, whose reply is left as a datum.
#[doc(hidden)]
#[derive(Clone)]
pub struct AnyQuestion {
    request: Receipt,
    reply: Arc<ReplySlot>,
    /// Keeps the listener running.
    _waiters: Arc<Waiters<ReplySlot>>,
}

impl AnyQuestion {
    pub(crate) fn register(request: Receipt, waiters: &Arc<Waiters<ReplySlot>>) -> Self {
        let reply = Arc::default();
        if let Some(drop_id) = request.drop_id() {
            waiters.insert(drop_id.into(), &reply);
        }
        Self { request, reply, _waiters: waiters.clone() }
    }

    pub fn request_id(&self) -> Option<&str> {
        self.request.drop_id()
    }

    /// Ready if waiting longer is pointless. If not, the next change wakes `waker`.
    pub fn poll_ended(&self, waker: &Waker) -> Poll<()> {
        if self.reply.0.poll_until(waker, Option::is_some).is_ready() {
            return Poll::Ready(());
        }
        let has_request_failed =
            self.request.poll_final(waker).is_ready() && !matches!(self.request.outcome(), Outcome::Accepted { .. });
        if has_request_failed { Poll::Ready(()) } else { Poll::Pending }
    }

    /// The ending, if the wait ends now.
    pub fn ending(&self) -> Ending<Selected> {
        let reply = self.reply.get();
        // Read in any case, so that a flush does not report a request whose ending the caller has.
        let request = self.request.outcome();
        reply.unwrap_or_else(|| Ending::unanswered(request))
    }

    /// Ends every wait as cancelled, unless it is answered or refused. The request may still arrive.
    pub fn cancel(&self) {
        if !matches!(self.request.outcome(), Outcome::Refused { .. }) {
            self.reply.fill(Ending::Cancelled);
        }
    }
}

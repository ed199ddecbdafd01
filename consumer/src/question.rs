//! A typed request that waits for its reply.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use dropgate_producer::RefusedBy;
use dropgate_producer::waiting::block_until;
use dropgate_schemas::typed::Body;
use dropgate_schemas::{Code, Violation};

use crate::any_question::AnyQuestion;
use crate::ending::Ending;
use crate::item::{Item, ItemDecoder, Received};

/// A handle on the reply to one request. It outlives its asker, and a clone can cancel a wait on another thread.
///
/// A thread calls [`wait`](Self::wait). A task awaits the question, or a reference to it, on any runtime. The await
/// lasts as long as nobody answers, and is safe to cancel.
///
/// ```no_run
/// # use dropgate_devkit::reference::ResearchReturn;
/// use std::time::Duration;
///
/// use dropgate_consumer::{Ending, Question, Received};
///
/// async fn ending_in_time(question: Question<ResearchReturn>) -> Ending<Received<ResearchReturn>> {
///     match tokio::time::timeout(Duration::from_secs(60), &question).await {
///         Ok(ending) => ending,
///         // `TimedOut`, with the request's outcome. The question can be awaited again.
///         Err(_) => question.ending(),
///     }
/// }
/// ```
#[must_use = "a refusal shows only when the question is waited on"]
pub struct Question<R> {
    question: AnyQuestion,
    reply: PhantomData<fn() -> R>,
}

impl<R> Question<R> {
    pub(crate) fn new(question: AnyQuestion) -> Self {
        Self { question, reply: PhantomData }
    }
}

impl<R> Clone for Question<R> {
    fn clone(&self) -> Self {
        Self::new(self.question.clone())
    }
}

impl<R: Body> Question<R> {
    /// The request's `drop_id`, unless the door refused it.
    pub fn request_id(&self) -> Option<&str> {
        self.question.request_id()
    }

    /// Blocks at most `timeout` for the reply, and gives the ending.
    pub fn wait(&self, timeout: Duration) -> Ending<Received<R>> {
        block_until(timeout, |waker| self.question.poll_ended(waker));
        self.ending()
    }

    /// The ending, once there is one. This is the same as awaiting `&question`.
    pub async fn ended(&self) -> Ending<Received<R>> {
        self.await
    }

    /// The ending, if the wait ends now.
    pub fn ending(&self) -> Ending<Received<R>> {
        match self.question.ending() {
            Ending::Answered(reply) => match ItemDecoder::new().decode(&reply) {
                Item::Drop(received) => Ending::Answered(received),
                Item::Undecodable { reason, .. } => Ending::Refused {
                    by: RefusedBy::Door,
                    origin: None,
                    violations: vec![Violation::new(Code::InvalidValue, "", reason)],
                },
            },
            Ending::Refused { by, origin, violations } => Ending::Refused { by, origin, violations },
            Ending::TimedOut { request } => Ending::TimedOut { request },
            Ending::Cancelled => Ending::Cancelled,
        }
    }

    /// Ends every wait as cancelled, unless the question is answered or refused. The request may still arrive.
    pub fn cancel(&self) {
        self.question.cancel();
    }
}

/// The future of a [`Question`]'s ending.
#[must_use = "futures do nothing unless they are awaited"]
pub struct QuestionFuture<R>(Question<R>);

impl<R: Body> Future for QuestionFuture<R> {
    type Output = Ending<Received<R>>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.question.poll_ended(task.waker()).map(|()| self.0.ending())
    }
}

impl<R: Body> IntoFuture for Question<R> {
    type Output = Ending<Received<R>>;
    type IntoFuture = QuestionFuture<R>;

    fn into_future(self) -> QuestionFuture<R> {
        QuestionFuture(self)
    }
}

impl<R: Body> IntoFuture for &Question<R> {
    type Output = Ending<Received<R>>;
    type IntoFuture = QuestionFuture<R>;

    fn into_future(self) -> QuestionFuture<R> {
        QuestionFuture(self.clone())
    }
}

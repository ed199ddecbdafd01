//! Request and reply, typed.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::task::Poll;
use std::time::Duration;

use dropgate_producer::waiting::block;
use dropgate_producer::{Client, Door, OpenError, Outcome, RefusedBy, Run};
use dropgate_schemas::typed::{Body, Request};
use dropgate_schemas::{Code, Judge, Limits, Violation};

use crate::{AnyQuestion, Item, Received, Replies};

/// How a question ended.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "the request may not have been answered"]
pub enum Ending<Reply> {
    /// The first reply that names the request.
    Answered(Reply),
    /// The request was refused, so nobody will answer it.
    Refused {
        by: RefusedBy,
        origin: Option<String>,
        violations: Vec<Violation>,
    },
    /// With what became of the request. Unless that is `Unavailable`, waiting again may bring the answer.
    TimedOut {
        request: Outcome,
    },
    Cancelled,
}

/// Publishes requests, and matches each reply by its `request_id`.
pub struct Asker<T: Request> {
    door: Door<T>,
    replies: Replies,
}

impl<T: Request> Asker<T> {
    pub fn open(client: &Client, run: Run) -> Result<Self, OpenError> {
        Ok(Self {
            door: Door::open(client, run)?,
            replies: Replies::listen(client, client.contract_like(T::Reply::contract())?)?,
        })
    }

    /// Returns at once, so many questions can be open together.
    pub fn ask(&self, request: &T) -> Question<T::Reply> {
        let departure = self.door.prepare(request).depart();
        let question = self.replies.expect(&departure);
        drop(departure.finish());
        Question { question, reply: PhantomData }
    }
}

/// A request on its way. A clone can cancel a wait on another thread.
#[derive(Clone)]
#[must_use = "a refusal shows only when the question is waited on"]
pub struct Question<R> {
    question: AnyQuestion,
    reply: PhantomData<fn() -> R>,
}

impl<R: Body> Question<R> {
    /// The request's `drop_id`, unless the door refused it.
    pub fn request_id(&self) -> Option<&str> {
        self.question.request_id()
    }

    pub fn wait(&self, time: Duration) -> Ending<Received<R>> {
        block(time, |waker| self.question.has_ended(waker).then_some(()));
        self.ending()
    }

    /// The ending, on any async runtime. Put a timeout around it, and then take [`ending`](Self::ending).
    pub async fn ended(&self) -> Ending<Received<R>> {
        poll_fn(|task| if self.question.has_ended(task.waker()) { Poll::Ready(()) } else { Poll::Pending }).await;
        self.ending()
    }

    /// How it ends if the wait ends now.
    pub fn ending(&self) -> Ending<Received<R>> {
        match self.question.ending() {
            // It has been decoded within the limits that apply to it.
            Ending::Answered(reply) => match Item::decode(&reply, &mut Judge::new(Limits::CEILING)) {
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

    /// Ends every wait as cancelled, unless it is answered or refused. It does not call the request back.
    pub fn cancel(&self) {
        self.question.cancel();
    }
}

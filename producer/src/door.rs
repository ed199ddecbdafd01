//! The typed door.

use std::io::{self, Write};
use std::marker::PhantomData;
use std::time::Duration;

use dropgate_schemas::typed::{Body, to_json};
use dropgate_schemas::{Json, Refused};

use crate::{AnyDoor, Client, DEFAULT_WAIT, Draft, OpenError, PendingSend, Receipt, Run, Sending, Unstaged};

/// Publishes one contract's drops for one run. They are batched and pipelined: publish many, then wait on their receipts.
///
/// Dropping it flushes, and says on stderr if that fails.
pub struct Door<T: Body> {
    door: AnyDoor,
    run: Run,
    body: PhantomData<fn(T)>,
}

impl<T: Body> Door<T> {
    /// Fails unless the client's folder has `T`'s contract, live, with the same shape, a route and a schema id.
    pub fn open(client: &Client, run: Run) -> Result<Self, OpenError> {
        Ok(Self { door: AnyDoor::open(client, client.contract_like(T::contract())?)?, run, body: PhantomData })
    }

    /// Stamps, judges and queues a drop. It blocks only while the queue is full, or until the broker has taken a drop
    /// that is near the topic's size limit.
    pub fn publish(&self, body: &T) -> Result<Receipt, Refused> {
        self.prepare(body).publish()
    }

    /// A publication that takes options.
    pub fn prepare<'a>(&'a self, body: &'a T) -> Publication<'a, T> {
        Publication { door: self, body, stamp: None, sending: Sending::default() }
    }

    /// Waits until every drop so far is staged. Fails for those that may not be, unless their receipts were read.
    pub fn flush(&self, time: Duration) -> Result<(), Unstaged> {
        self.door.flush().finish(time)
    }
}

impl<T: Body> Drop for Door<T> {
    fn drop(&mut self) {
        if let Err(unstaged) = self.flush(DEFAULT_WAIT) {
            // A loss must show even in a program that collects no logs. `eprintln!` would panic if stderr is closed.
            _ = writeln!(io::stderr(), "dropgate: {}: {unstaged}", self.door.contract());
        }
    }
}

#[must_use = "nothing is sent until `publish` is called"]
pub struct Publication<'a, T: Body> {
    door: &'a Door<T>,
    body: &'a T,
    stamp: Option<&'a T::Stamp>,
    sending: Sending<'a>,
}

impl<'a, T: Body> Publication<'a, T> {
    /// Drops of one contract, agent and run with the same key get the same `drop_id`, so readers see only the first.
    pub fn idempotency_key(mut self, key: &'a str) -> Self {
        self.sending.idempotency_key = Some(key);
        self
    }

    /// The Kafka key, in place of the `drop_id`. Drops with one key keep their order.
    pub fn key(mut self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.sending.key = Some(key.as_ref());
        self
    }

    /// A whole stamp, in place of the one that the run would fill.
    pub fn stamp(self, stamp: &'a T::Stamp) -> Self {
        Self { stamp: Some(stamp), ..self }
    }

    pub fn publish(self) -> Result<Receipt, Refused> {
        self.depart().finish().admitted()
    }

    /// The steps of [`publish`](Self::publish), for a caller that must not block.
    pub fn depart(self) -> PendingSend {
        let draft = to_json(self.body).and_then(|mut drop| {
            if let (Json::Object(fields), Some(stamp), Some(_)) = (&mut drop, self.stamp, T::contract().stamp()) {
                fields.insert(0, ("stamp".into(), to_json(stamp)?));
            }
            Ok(drop)
        });
        self.door.door.depart(&self.door.run, draft.map_or_else(Draft::Unreadable, Draft::Typed), self.sending)
    }
}

//! The typed door that blocks its thread.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use dropgate_schemas::Refused;
use dropgate_schemas::typed::Body;

use crate::any_door::AnyDoor;
use crate::client::Client;
use crate::counters::DoorCounter;
use crate::error::{OpenError, Unstaged};
use crate::flush::FlushGuard;
use crate::publication::Publication;
use crate::receipt::Receipt;
use crate::run::Run;

/// A publisher of one contract's drops, for one run. Threads may share it.
///
/// Drops are batched and pipelined: publish many, then wait on their receipts. Dropping the door flushes it, and says
/// on stderr if that fails. A tokio program uses [`aio::Door`](crate::aio::Door).
///
/// ```no_run
/// # use dropgate_devkit::reference::ResearchRequest;
/// use dropgate_producer::{Client, DEFAULT_WAIT, Door, Run};
///
/// # fn example(requests: Vec<ResearchRequest>) -> anyhow::Result<()> {
/// let door = Door::<ResearchRequest>::open(&Client::connect()?, Run::new("planner"))?;
/// let mut receipts = Vec::new();
/// for request in &requests {
///     receipts.push(door.prepare(request).idempotency_key(&request.question).publish()?);
/// }
/// for receipt in receipts {
///     println!("{:?}", receipt.wait(DEFAULT_WAIT));
/// }
/// # Ok(())
/// # }
/// ```
pub struct Door<T: Body> {
    door: AnyDoor,
    run: Run,
    _counter: Arc<DoorCounter>,
    _flush_guard: FlushGuard,
    body: PhantomData<fn(T)>,
}

impl<T: Body> Door<T> {
    /// Fails unless the client's folder has `T`'s contract, live, with the same shape, a route and a schema id.
    ///
    /// A client without a folder needs only a route that a gate has published.
    pub fn open(client: &Client, run: Run) -> Result<Self, OpenError> {
        let door = AnyDoor::open_generated(client, T::contract())?;
        Ok(Self { _counter: door.count_refusals(&run), _flush_guard: door.flush_guard(), door, run, body: PhantomData })
    }

    /// Stamps, judges and queues a drop.
    ///
    /// It blocks only while the queue is full, or until the broker has taken a drop that is near the topic's size limit.
    pub fn publish(&self, body: &T) -> Result<Receipt, Refused> {
        self.prepare(body).publish()
    }

    /// Begins a publish that takes options.
    pub fn prepare<'a>(&'a self, body: &'a T) -> Publication<'a, T> {
        Publication::new(&self.door, &self.run, body)
    }

    /// Waits until every drop so far is staged. Fails for those that may not be, unless their receipts were read.
    pub fn flush(&self, timeout: Duration) -> Result<(), Unstaged> {
        self.door.flush().finish(timeout)
    }
}

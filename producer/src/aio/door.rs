//! The typed door for tokio programs.

use std::marker::PhantomData;
use std::sync::Arc;

use dropgate_schemas::Refused;
use dropgate_schemas::typed::Body;

use super::publication::Publication;
use crate::any_door::AnyDoor;
use crate::background::{BlockingTask, DropInBackground};
use crate::client::Client;
use crate::counters::DoorCounter;
use crate::error::{OpenError, Unstaged};
use crate::flush::FlushGuard;
use crate::publication;
use crate::receipt::Receipt;
use crate::run::Run;
use crate::waiting::DEFAULT_WAIT;

/// A publisher of one contract's drops, for one run. Tasks may share it.
///
/// Drops are batched and pipelined: publish many, then await their receipts. Dropping the door flushes it on a blocking
/// thread, and says on stderr if that fails. The runtime waits for that when it shuts down.
///
/// ```no_run
/// # use dropgate_devkit::reference::ResearchRequest;
/// use dropgate_producer::aio::Door;
///
/// # async fn example(door: Door<ResearchRequest>, requests: Vec<ResearchRequest>) -> anyhow::Result<()> {
/// let mut receipts = Vec::new();
/// for request in &requests {
///     receipts.push(door.prepare(request).idempotency_key(&request.question).publish().await?);
/// }
/// for receipt in receipts {
///     println!("{:?}", receipt.await);
/// }
/// # Ok(())
/// # }
/// ```
pub struct Door<T: Body> {
    door: AnyDoor,
    run: Run,
    _counter: Arc<DoorCounter>,
    flush_guard: DropInBackground<FlushGuard>,
    body: PhantomData<fn(T)>,
}

impl<T: Body> Door<T> {
    /// Fails unless the client's folder has `T`'s contract, live, with the same shape, a route and a schema id.
    ///
    /// A client without a folder needs only a route that a gate has published.
    pub async fn open(client: &Client, run: Run) -> Result<Self, OpenError> {
        let contract = T::contract();
        let client = client.clone();
        let door = BlockingTask::spawn(move || AnyDoor::open_generated(&client, contract)).await?;
        Ok(Self {
            _counter: door.count_refusals(&run),
            flush_guard: DropInBackground::new(door.flush_guard()),
            door,
            run,
            body: PhantomData,
        })
    }

    /// Stamps, judges and queues a drop. It waits only while the queue is full.
    ///
    /// A drop that the broker finds too large is refused through its receipt, and not by an `Err`.
    ///
    /// # Cancellation
    ///
    /// A cancelled publish has sent nothing, so publishing the drop again is safe.
    pub async fn publish(&self, body: &T) -> Result<Receipt, Refused> {
        self.prepare(body).publish().await
    }

    /// Begins a publish that takes options.
    pub fn prepare<'a>(&'a self, body: &'a T) -> Publication<'a, T> {
        Publication(publication::Publication::new(&self.door, &self.run, body))
    }

    /// Waits until every drop so far is staged, for at most [`DEFAULT_WAIT`].
    ///
    /// It fails for the drops that may not be staged, unless their receipts were read.
    ///
    /// # Cancellation
    ///
    /// The drops stay queued, and the next flush reports their failures.
    pub async fn flush(&self) -> Result<(), Unstaged> {
        self.door.flush().finish_async(DEFAULT_WAIT).await
    }

    /// Flushes, and closes the door.
    ///
    /// # Cancellation
    ///
    /// The door is dropped, so it flushes in the background.
    pub async fn close(mut self) -> Result<(), Unstaged> {
        let flushed = self.flush().await;
        self.flush_guard.dismiss();
        flushed
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;
    use crate::built_in::DoorRefusal;
    use crate::outcome::Outcome;
    use crate::testing::{Embedded, body};

    async fn open(embedded: &Embedded) -> Door<DoorRefusal> {
        Door::open(&embedded.client, Run::fresh("agent")).await.unwrap()
    }

    /// Polls a future once, and cancels it.
    #[track_caller]
    fn assert_waits(future: impl Future) {
        assert!(pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }

    #[tokio::test]
    async fn a_publish_that_is_cancelled_on_a_full_queue_sends_nothing() {
        let embedded = Embedded::with_queue_of_one();
        let door = open(&embedded).await;
        let first = door.publish(&body("first")).await.unwrap();
        assert_waits(door.publish(&body("cancelled")));
        assert_waits(door.flush());
        let last = door.publish(&body("last")).await.unwrap();
        door.close().await.unwrap();
        assert!(matches!([first.outcome(), last.outcome()], [Outcome::Pending { .. }, Outcome::Pending { .. }]));
        assert_eq!(embedded.staged(), ["first", "last"]);
    }

    #[test]
    fn a_dropped_door_is_flushed_before_its_runtime_is_gone() {
        let embedded = Embedded::with_queue_of_one();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let receipt = runtime.block_on(async { open(&embedded).await.publish(&body("only")).await }).unwrap();
        assert!(matches!(receipt.outcome(), Outcome::Unknown { .. }), "dropping the door does not wait");
        drop(runtime);
        assert!(matches!(receipt.outcome(), Outcome::Pending { .. }));
    }

    #[tokio::test]
    async fn a_loop_of_publishes_lets_other_tasks_run() {
        let embedded = Embedded::with_queue_of_one();
        let door = open(&embedded).await;
        // A refused drop never waits for the queue.
        let wrong = DoorRefusal { violations: Vec::new(), ..body("wrong") };
        let other_task = tokio::spawn(async {});
        for _ in 0..200 {
            door.publish(&wrong).await.unwrap_err();
        }
        assert!(other_task.is_finished());
    }
}

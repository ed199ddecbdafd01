//! The typed reader for tokio programs.
//!
//! Records that librdkafka has fetched already are read on the calling task. For all that may block, such as an empty
//! queue, a rebalance or the registry, the [`AnyReader`] moves to a blocking thread and back.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use dropgate_producer::background::{BlockingTask, DropInBackground};
use dropgate_producer::{Client, OpenError};
use dropgate_schemas::typed::Body;
use futures_core::Stream;
use tokio::task::coop;

use crate::any_reader::AnyReader;
use crate::error::ReadError;
use crate::item::{Item, ItemDecoder};

/// The longest that a blocking thread waits for a record, and so the longest that an idle reader delays its closing.
const WAIT_TIMEOUT: Duration = Duration::from_millis(100);

/// Dropping a reader commits and leaves the group, which blocks.
type OwnedReader = DropInBackground<Box<AnyReader>>;

/// The result of a wait on a blocking thread. An item that came stays in the reader.
struct Waited {
    reader: OwnedReader,
    error: Option<ReadError>,
}

enum State {
    Idle(OwnedReader),
    /// The wait is kept here, so it survives a cancelled call.
    Waiting(BlockingTask<Waited>),
    /// Only while one of the others is being replaced.
    Moving,
}

/// The call through which the caller got the unfinished item.
#[derive(Clone, Copy, PartialEq, Eq)]
enum GivenBy {
    Recv,
    Stream,
}

/// A reader of one contract's drops: every version as `T`, without retries, in each partition's order.
///
/// [`recv`](Self::recv) gives the same item until you [`finish`](Self::finish) it:
///
/// ```no_run
/// # use dropgate_devkit::reference::ResearchRequest;
/// use dropgate_consumer::{Item, aio::Reader};
///
/// # async fn handle(_: Item<ResearchRequest>) {}
/// # async fn example(mut shutdown: tokio::sync::oneshot::Receiver<()>) -> anyhow::Result<()> {
/// let client = dropgate_producer::aio::connect().await?;
/// let mut reader = Reader::<ResearchRequest>::open(&client, "researcher").await?;
/// loop {
///     tokio::select! {
///         item = reader.recv() => handle(item?).await,
///         _ = &mut shutdown => break,
///     }
///     reader.finish()?;
/// }
/// reader.close().await?;
/// # Ok(())
/// # }
/// ```
///
/// As a [`Stream`], which never ends, it finishes each item when it is polled for the next. After a `break` or a panic
/// the last item therefore comes again. An adapter that polls ahead, such as `buffered`, finishes items that are still
/// being handled; to work in parallel, open a reader for each task.
///
/// ```no_run
/// # use dropgate_devkit::reference::ResearchRequest;
/// use dropgate_consumer::{Item, aio::Reader};
/// use futures_util::StreamExt;
///
/// # async fn example(mut reader: Reader<ResearchRequest>) -> anyhow::Result<()> {
/// while let Some(item) = reader.next().await {
///     if let Item::Drop(request) = item? {
///         println!("{}", request.body.question);
///     }
/// }
/// # Ok(())
/// # }
/// ```
pub struct Reader<T: Body> {
    state: State,
    /// `None` if the caller has no unfinished item. A cancelled call may have fetched one that nobody has seen.
    given_by: Option<GivenBy>,
    blocked_by: Option<ReadError>,
    decoder: ItemDecoder,
    body: PhantomData<fn() -> T>,
}

impl<T: Body> Reader<T> {
    /// Readers of one contract with the same `name` share its drops and their progress. A new name starts at the beginning.
    pub async fn open(client: &Client, name: &str) -> Result<Self, OpenError> {
        let contract = T::contract();
        let client = client.clone();
        let name = name.to_owned();
        let open =
            move || AnyReader::open_generated(&client, contract, &name).map(|reader| OwnedReader::new(reader.into()));
        let state = State::Idle(BlockingTask::spawn(open).await?);
        Ok(Self { state, given_by: None, blocked_by: None, decoder: ItemDecoder::new(), body: PhantomData })
    }

    /// The first item that is not finished, so the same one until [`finish`](Self::finish).
    ///
    /// It keeps waiting at a record whose schema is unavailable; see [`blocked_by`](Self::blocked_by). After an error,
    /// calling it again is safe.
    ///
    /// # Cancellation
    ///
    /// A cancelled call skips nothing. The next call gives the item that it would have given.
    pub async fn recv(&mut self) -> Result<Item<T>, ReadError> {
        poll_fn(|task| self.poll_item(task, GivenBy::Recv)).await
    }

    /// Marks the last item as handled, without waiting. Only what is finished is ever committed.
    pub fn finish(&mut self) -> Result<(), ReadError> {
        match (self.given_by.take(), &mut self.state) {
            (Some(_), State::Idle(reader)) => reader.finish(),
            _ => Ok(()),
        }
    }

    /// Makes a dead letter of the last item, and finishes it. A replay of the letter gives it to this reader again.
    ///
    /// `reason` is masked like a sensitive field. After an error the item comes again.
    ///
    /// # Cancellation
    ///
    /// The item is rejected in the background.
    pub async fn reject(&mut self, reason: &str) -> Result<(), ReadError> {
        if self.given_by.take().is_some() {
            let reason = reason.to_owned();
            self.begin_blocking(move |reader| reader.reject(&reason).err());
        }
        poll_fn(|task| self.poll_idle(task)).await
    }

    /// The reason why the reader waits at a record, if its schema is unavailable. The reader logs it too.
    pub fn blocked_by(&self) -> Option<&ReadError> {
        self.blocked_by.as_ref()
    }

    /// Commits what was finished, and leaves the group.
    ///
    /// Dropping the reader does the same on a blocking thread, and only logs an error. The runtime waits for that when
    /// it shuts down.
    ///
    /// # Cancellation
    ///
    /// The reader closes in the background.
    pub async fn close(self) -> Result<(), ReadError> {
        let mut reader = match self.state {
            State::Idle(reader) => reader.into_inner(),
            State::Waiting(wait) => wait.await.reader.into_inner(),
            State::Moving => return Ok(()),
        };
        BlockingTask::spawn(move || reader.close()).await
    }

    fn poll_item(&mut self, task: &mut Context<'_>, caller: GivenBy) -> Poll<Result<Item<T>, ReadError>> {
        loop {
            ready!(self.poll_idle(task))?;
            // A backlog, even one of other contracts' records, must not keep other tasks from running.
            ready!(coop::poll_proceed(task)).made_progress();
            let State::Idle(reader) = &mut self.state else { unreachable!("`poll_idle` was ready") };
            let has_advanced = reader.current().is_some() || reader.try_step();
            if let Some(selected) = reader.current() {
                self.given_by = Some(caller);
                self.blocked_by = None;
                return Poll::Ready(Ok(self.decoder.decode(selected)));
            }
            if !has_advanced {
                self.begin_blocking(|reader| reader.next(WAIT_TIMEOUT).err());
            }
        }
    }

    fn begin_blocking(&mut self, work: impl FnOnce(&mut AnyReader) -> Option<ReadError> + Send + 'static) {
        self.state = match std::mem::replace(&mut self.state, State::Moving) {
            State::Idle(reader) => {
                let mut reader = reader.into_inner();
                State::Waiting(BlockingTask::spawn(move || {
                    let error = work(&mut reader);
                    Waited { reader: OwnedReader::new(reader), error }
                }))
            }
            other => other,
        };
    }

    /// Ready once the reader is back from its blocking thread.
    fn poll_idle(&mut self, task: &mut Context<'_>) -> Poll<Result<(), ReadError>> {
        let State::Waiting(wait) = &mut self.state else { return Poll::Ready(Ok(())) };
        let Waited { reader, error } = ready!(Pin::new(wait).poll(task));
        self.state = State::Idle(reader);
        self.blocked_by = None;
        match error {
            Some(error @ ReadError::Bus(_)) => return Poll::Ready(Err(error)),
            Some(ReadError::Registry(_) | ReadError::MissingSchema(_)) => self.blocked_by = error,
            None => {}
        }
        Poll::Ready(Ok(()))
    }
}

impl<T: Body> Stream for Reader<T> {
    type Item = Result<Item<T>, ReadError>;

    fn poll_next(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let reader = self.get_mut();
        if reader.given_by == Some(GivenBy::Stream)
            && let Err(error) = reader.finish()
        {
            return Poll::Ready(Some(Err(error)));
        }
        reader.poll_item(task, GivenBy::Stream).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use dropgate_devkit::reference::ResearchRequest;
    use futures_util::{FutureExt, StreamExt};

    use super::*;
    use crate::testing::{Embedded, framed, request};

    fn sink_with(questions: &[&str]) -> Embedded {
        let embedded = Embedded::start();
        embedded.write_to_sink(&Vec::from_iter(questions.iter().map(|question| framed(&request(question)))));
        embedded
    }

    async fn open(embedded: &Embedded) -> Reader<ResearchRequest> {
        Reader::open(&embedded.client, "reader").await.unwrap()
    }

    #[track_caller]
    fn question(item: Result<Item<ResearchRequest>, ReadError>) -> String {
        match item.unwrap() {
            Item::Drop(received) => received.body.question,
            Item::Undecodable { reason, .. } => panic!("{reason}"),
        }
    }

    #[tokio::test]
    async fn recv_repeats_an_item_until_it_is_finished_and_the_stream_finishes_only_its_own() {
        let embedded = sink_with(&["1", "2", "3", "4"]);
        let mut reader = open(&embedded).await;
        assert_eq!(question(reader.recv().await), "1");
        assert_eq!(question(reader.recv().await), "1");
        assert_eq!(question(reader.next().await.unwrap()), "1");
        assert_eq!(question(reader.next().await.unwrap()), "2");
        reader.finish().unwrap();
        assert_eq!(question(reader.next().await.unwrap()), "3");
        reader.close().await.unwrap();
        assert_eq!(question(open(&embedded).await.recv().await), "3", "the last item was not finished");
    }

    #[tokio::test]
    async fn finish_does_not_skip_an_item_that_a_cancelled_call_fetched() {
        let embedded = sink_with(&["1", "2"]);
        let mut reader = open(&embedded).await;
        // The first item needs a wait. This completes waits until one brings it, as a cancelled call may.
        while !matches!(&reader.state, State::Idle(inner) if inner.current().is_some()) {
            reader.begin_blocking(|reader| reader.next(WAIT_TIMEOUT).err());
            poll_fn(|task| reader.poll_idle(task)).await.unwrap();
        }
        reader.finish().unwrap();
        assert_eq!(question(reader.recv().await), "1");
    }

    #[test]
    fn a_reader_that_is_dropped_while_it_waits_commits_before_its_runtime_is_gone() {
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let embedded = sink_with(&["1"]);
        runtime().block_on(async {
            let mut reader = open(&embedded).await;
            assert_eq!(question(reader.recv().await), "1");
            reader.finish().unwrap();
            assert!(reader.recv().now_or_never().is_none());
        });
        embedded.write_to_sink(&[framed(&request("2"))]);
        assert_eq!(question(runtime().block_on(async { open(&embedded).await.recv().await })), "2");
    }
}

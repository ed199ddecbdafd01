//! The asker for tokio programs.

use dropgate_producer::aio::Door;
use dropgate_producer::background::BlockingTask;
use dropgate_producer::{Client, OpenError, Run, Unstaged};
use dropgate_schemas::typed::{Body, Request};

use crate::question::Question;
use crate::replies::Replies;

/// A publisher of requests, which matches each reply by its `request_id`. Tasks may share it.
///
/// It reads all that reaches the reply's sink, so keep one for many questions. Dropping it flushes its requests in the
/// background, as dropping a [`Door`] does.
///
/// ```no_run
/// # use dropgate_devkit::reference::ResearchRequest;
/// use dropgate_consumer::{Ending, aio::Asker};
/// use dropgate_producer::{DEFAULT_WAIT, Run, aio};
///
/// # async fn example(request: ResearchRequest) -> anyhow::Result<()> {
/// let asker = Asker::<ResearchRequest>::open(&aio::connect().await?, Run::new("planner")).await?;
/// let question = asker.ask(&request).await;
/// if let Ok(Ending::Answered(reply)) = tokio::time::timeout(DEFAULT_WAIT, question).await {
///     println!("{:?}", reply.body.findings);
/// }
/// # Ok(())
/// # }
/// ```
pub struct Asker<T: Request> {
    door: Door<T>,
    replies: Replies,
}

impl<T: Request> Asker<T> {
    /// Opens a door for the requests, and starts to listen for their replies.
    pub async fn open(client: &Client, run: Run) -> Result<Self, OpenError> {
        let door = Door::open(client, run).await?;
        let reply = T::Reply::contract();
        let client = client.clone();
        let replies = BlockingTask::spawn(move || Replies::listen(&client, reply)).await?;
        Ok(Self { door, replies })
    }

    /// Publishes a request, and waits only while the queue is full. Await the question for the reply.
    ///
    /// # Cancellation
    ///
    /// A cancelled call has sent nothing.
    pub async fn ask(&self, request: &T) -> Question<T::Reply> {
        let mut pending = self.door.prepare(request).into_pending();
        let question = self.replies.expect(&pending);
        pending.enqueue().await;
        Question::new(question)
    }

    /// Flushes the requests as [`Door::close`] does. Open questions still get their replies.
    pub async fn close(self) -> Result<(), Unstaged> {
        self.door.close().await
    }
}

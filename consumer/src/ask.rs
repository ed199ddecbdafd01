//! The asker that blocks its thread.

use dropgate_producer::{Client, Door, OpenError, Run};
use dropgate_schemas::typed::{Body, Request};

use crate::question::Question;
use crate::replies::Replies;

/// A publisher of requests, which matches each reply by its `request_id`.
///
/// It reads all that reaches the reply's sink, so keep one for many questions. A tokio program uses
/// [`aio::Asker`](crate::aio::Asker).
///
/// ```no_run
/// # use dropgate_devkit::reference::ResearchRequest;
/// use dropgate_consumer::{Asker, Ending};
/// use dropgate_producer::{Client, DEFAULT_WAIT, Run};
///
/// # fn example(request: ResearchRequest) -> anyhow::Result<()> {
/// let asker = Asker::<ResearchRequest>::open(&Client::connect()?, Run::new("planner"))?;
/// if let Ending::Answered(reply) = asker.ask(&request).wait(DEFAULT_WAIT) {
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
    pub fn open(client: &Client, run: Run) -> Result<Self, OpenError> {
        Ok(Self { door: Door::open(client, run)?, replies: Replies::listen(client, T::Reply::contract())? })
    }

    /// Publishes a request. It does not wait for the reply, so many questions can be open together.
    pub fn ask(&self, request: &T) -> Question<T::Reply> {
        let pending = self.door.prepare(request).into_pending();
        let question = self.replies.expect(&pending);
        // A refusal shows in the question's ending.
        drop(pending.finish());
        Question::new(question)
    }
}

//! The typed stage for tokio programs.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use dropgate_producer::background::BlockingTask;
use dropgate_producer::{Client, Draft, Refused, Violation};
use dropgate_records::stage::StageCounts;
use dropgate_schemas::Code;
use dropgate_schemas::typed::{Body, to_json};

use super::any_stage::AnyStage;
use super::core::Failure;
use super::error::{PublishError, RetryLater, StageError};
use super::options::StageOptions;
use super::outputs::{AnyTask, OutputOptions, TaskEnding};
use super::tokio_face::{StopRequests, once, signals};
use crate::item::{Item, ItemDecoder, Received};

thread_local! {
    /// Each drop is decoded in its own task, so that all of the runtime's threads share that work.
    static DECODER: RefCell<ItemDecoder> = ItemDecoder::new().into();
}

/// An agent's main loop: it reads the drops of `T`, runs a handler for each, and publishes the outputs exactly once.
///
/// A handler may run twice for a drop, and the outputs of only one run count. Drops with one Kafka key run in order.
///
/// ```no_run
/// # use dropgate_devkit::reference::{ResearchRequest, ResearchReturn};
/// use dropgate_consumer::{Outputs, Received, Stage};
/// use dropgate_producer::{Body, aio};
///
/// # async fn model(_: &str) -> anyhow::Result<String> { Ok(String::new()) }
/// async fn research(drop: Received<ResearchRequest>, out: Outputs) -> anyhow::Result<()> {
///     let answer = ResearchReturn::parse(&model(&drop.body.question).await?)?;
///     Ok(out.publish(&answer)?)
/// }
///
/// # async fn example() -> anyhow::Result<()> {
/// Stage::new(&aio::connect().await?, "researcher").concurrency(256).run(research).await?;
/// # Ok(())
/// # }
/// ```
#[must_use = "nothing is read until the stage is run"]
pub struct Stage<T: Body> {
    client: Client,
    name: String,
    options: StageOptions,
    body: PhantomData<fn() -> T>,
}

impl<T: Body + Send + 'static> Stage<T>
where
    T::Stamp: Send,
{
    /// Stages of one contract with the same `name` share its drops and their progress. A new name starts at the beginning.
    pub fn new(client: &Client, name: &str) -> Self {
        Self { client: client.clone(), name: name.into(), options: StageOptions::default(), body: PhantomData }
    }

    /// The most handlers that run at once: 64 by default.
    pub fn concurrency(mut self, handlers: usize) -> Self {
        self.options.settings.concurrency = handlers;
        self
    }

    /// The number of failures after which a drop becomes a dead letter: 3 by default.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.options.settings.attempts = attempts;
        self
    }

    /// The time after which a handler is cancelled, and has failed: 5 minutes by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.settings.timeout = timeout;
        self
    }

    /// The wait before a drop's second attempt: 1 s by default. Each later wait is twice the last, up to a minute.
    pub fn backoff(mut self, backoff: Duration) -> Self {
        self.options.settings.backoff = backoff;
        self
    }

    /// The time that running handlers have to finish when the stage stops: 20 s by default.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.options.settings.grace = grace;
        self
    }

    /// The member's id, which must be unique among the stage's running members. A restart under the same id takes over at
    /// once. By default it is one that later processes on this host get too.
    pub fn id(mut self, id: &str) -> Self {
        self.options.id = Some(id.into());
        self
    }

    /// Makes the stage stop by itself, once it has finished all that the sink held at its start.
    pub fn until_drained(mut self) -> Self {
        self.options.until_drained = true;
        self
    }

    /// Runs until SIGTERM or SIGINT. A second signal ends the grace. The runtime needs its I/O driver, as `#[tokio::main]` gives it.
    ///
    /// An error or a panic fails the attempt, except for a [`RetryLater`].
    pub async fn run<Handling>(
        self,
        handler: impl Fn(Received<T>, Outputs) -> Handling + Send + Sync + 'static,
    ) -> Result<StageCounts, StageError>
    where
        Handling: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        self.run_with(handler, signals()).await
    }

    /// The same until `shutdown` ends. It catches no signal.
    ///
    /// # Cancellation
    ///
    /// The handlers are cancelled, and the stage commits what is finished and leaves its group in the background.
    pub async fn run_until<Handling>(
        self,
        handler: impl Fn(Received<T>, Outputs) -> Handling + Send + Sync + 'static,
        shutdown: impl Future<Output = ()>,
    ) -> Result<StageCounts, StageError>
    where
        Handling: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        self.run_with(handler, once(shutdown)).await
    }

    async fn run_with<Handling>(
        self,
        handler: impl Fn(Received<T>, Outputs) -> Handling + Send + Sync + 'static,
        stop_requests: impl StopRequests,
    ) -> Result<StageCounts, StageError>
    where
        Handling: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let Self { client, name, options, .. } = self;
        let stage = BlockingTask::spawn(move || AnyStage::start(&client, T::contract(), &name, options)).await?;
        let handler = Arc::new(handler);
        let handle = move |task: Arc<AnyTask>| {
            let handler = handler.clone();
            async move {
                // The box keeps the drop out of this future, which tokio copies several times.
                let handling = match DECODER.with_borrow_mut(|decoder| decoder.decode::<T>(task.selected())) {
                    Item::Drop(drop) => Box::pin(handler(drop, Outputs(task.clone()))),
                    Item::Undecodable { reason, .. } => {
                        return TaskEnding::Failed(Failure::new(Code::Unreadable, reason));
                    }
                };
                ending_of(handling.await, &task)
            }
        };
        stage.run_on_tokio(handle, stop_requests).await
    }
}

fn ending_of(result: anyhow::Result<()>, task: &AnyTask) -> TaskEnding {
    let Err(error) = result else { return TaskEnding::Returned };
    if let Some(RetryLater(wait)) = error.downcast_ref() {
        return TaskEnding::RetryLater(*wait);
    }
    let text = format!("{error:#}");
    tracing::warn!(
        origin = task.selected().place.origin,
        attempt = task.attempt(),
        error = task.loggable(&text),
        "a handler has failed"
    );
    TaskEnding::Failed(match (error.downcast_ref::<Refused>(), error.downcast_ref()) {
        (Some(refused), _) | (_, Some(PublishError::Refused(refused))) => {
            Failure::of_refusal(refused.violations.clone(), text)
        }
        _ => Failure {
            is_transient: error.chain().any(is_connection_error),
            ..Failure::of_error("the handler returned an error", text)
        },
    })
}

fn is_connection_error(error: &(dyn std::error::Error + 'static)) -> bool {
    use std::io::ErrorKind::*;
    let kinds = [ConnectionRefused, ConnectionReset, ConnectionAborted, HostUnreachable, NetworkUnreachable, TimedOut];
    error.downcast_ref::<std::io::Error>().is_some_and(|error| kinds.contains(&error.kind()))
}

/// The outputs of one run of a handler. They are published together if it returns `Ok`, and otherwise not at all.
#[derive(Clone)]
pub struct Outputs(Arc<AnyTask>);

impl Outputs {
    /// Stamps and judges an output, without waiting. It inherits the input's Kafka key, run and other stamp fields.
    pub fn publish<U: Body>(&self, body: &U) -> Result<(), PublishError> {
        self.prepare(body).publish()
    }

    /// Begins a publish that takes options.
    pub fn prepare<'a, U: Body>(&'a self, body: &'a U) -> OutputPublication<'a, U> {
        OutputPublication { task: &self.0, body, options: OutputOptions::default() }
    }

    /// The number of this attempt, from 1.
    pub fn attempt(&self) -> u32 {
        self.0.attempt()
    }

    /// What was wrong with the output that failed the last attempt. It is empty after any other failure.
    pub fn violations(&self) -> &[Violation] {
        self.0.violations()
    }
}

/// An output that takes options before it is published. It comes from [`Outputs::prepare`].
#[must_use = "nothing is published until `publish` is called"]
pub struct OutputPublication<'a, U> {
    task: &'a AnyTask,
    body: &'a U,
    options: OutputOptions<'a>,
}

impl<'a, U: Body> OutputPublication<'a, U> {
    /// The Kafka key, in place of the input's.
    pub fn key(mut self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.options.key = Some(key.as_ref());
        self
    }

    /// The route. Only a contract that several routes list needs this.
    pub fn route(mut self, route: &'a str) -> Self {
        self.options.route = Some(route);
        self
    }

    /// The W3C trace context, in place of the input's.
    pub fn traceparent(mut self, traceparent: &'a str) -> Self {
        self.options.traceparent = Some(traceparent);
        self
    }

    /// Publishes the output as [`Outputs::publish`] does.
    pub fn publish(self) -> Result<(), PublishError> {
        let draft = to_json(self.body).map_or_else(Draft::Unreadable, Draft::Typed);
        self.task.publish(U::contract(), draft, self.options)
    }
}

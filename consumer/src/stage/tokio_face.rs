//! Running a stage's handlers as tokio tasks.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use dropgate_records::stage::StageCounts;
use foldhash::HashMap;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{AbortHandle, JoinError, JoinSet};

use super::any_stage::{AnyStage, Event};
use super::core::{Failure, TaskId};
use super::error::StageError;
use super::outputs::{AnyTask, TaskEnding};

/// A source of requests to stop a stage. It is ready once for each.
pub trait StopRequests: FnMut(&mut Context<'_>) -> Poll<()> {}

impl<F: FnMut(&mut Context<'_>) -> Poll<()>> StopRequests for F {}

/// Catches SIGTERM and SIGINT from now on.
pub fn signals() -> impl StopRequests {
    let mut signals = [SignalKind::terminate(), SignalKind::interrupt()]
        .map(|kind| signal(kind).expect("a process may catch these signals"));
    move |task: &mut Context<'_>| {
        let has_come = signals.iter_mut().any(|signal| signal.poll_recv(task).is_ready());
        if has_come { Poll::Ready(()) } else { Poll::Pending }
    }
}

/// One request, when `shutdown` ends.
pub(super) fn once(shutdown: impl Future<Output = ()>) -> impl StopRequests {
    let mut shutdown = Some(Box::pin(shutdown));
    move |task: &mut Context<'_>| {
        let has_ended = shutdown.take_if(|shutdown| shutdown.as_mut().poll(task).is_ready()).is_some();
        if has_ended { Poll::Ready(()) } else { Poll::Pending }
    }
}

#[derive(Default)]
struct Handlers {
    tasks: JoinSet<TaskId>,
    running: HashMap<TaskId, (AbortHandle, Arc<AnyTask>)>,
}

impl Handlers {
    fn reap(&mut self, joined: Result<TaskId, JoinError>) {
        let error = match joined {
            Ok(id) => return drop(self.running.remove(&id)),
            Err(error) => error,
        };
        // One that was cancelled is no longer there.
        for (_, (_, task)) in self.running.extract_if(|_, (handle, _)| handle.id() == error.id()) {
            let text = error.to_string();
            tracing::warn!(
                origin = task.selected().place.origin,
                error = task.loggable(&text),
                "a handler has panicked"
            );
            task.finish(TaskEnding::Failed(Failure::of_error("the handler panicked", text)));
        }
    }
}

impl AnyStage {
    /// Spawns `handle` for each task until the stage ends. The first request stops it, and the second ends the grace.
    pub async fn run_on_tokio<Handling>(
        self,
        mut handle: impl FnMut(Arc<AnyTask>) -> Handling,
        mut stop_requests: impl StopRequests,
    ) -> Result<StageCounts, StageError>
    where
        Handling: Future<Output = TaskEnding> + Send + 'static,
    {
        let mut handlers = Handlers::default();
        let mut events = Vec::new();
        loop {
            tokio::select! {
                biased;
                () = poll_fn(&mut stop_requests) => self.stop(),
                Some(joined) = handlers.tasks.join_next() => handlers.reap(joined),
                () = poll_fn(|task| self.poll_events(task.waker(), &mut events)) => {}
            }
            while let Some(joined) = handlers.tasks.try_join_next() {
                handlers.reap(joined);
            }
            for event in events.drain(..) {
                match event {
                    Event::Start(task) => {
                        let task = Arc::new(task);
                        let (own, handling) = (task.clone(), handle(task.clone()));
                        let abort = handlers.tasks.spawn(async move {
                            own.finish(handling.await);
                            own.id()
                        });
                        handlers.running.insert(task.id(), (abort, task));
                    }
                    Event::Cancel(id) => {
                        if let Some((abort, task)) = handlers.running.remove(&id) {
                            let origin = &task.selected().place.origin;
                            tracing::warn!(origin, "cancelled a handler after its timeout, the grace or a rebalance");
                            abort.abort();
                        }
                    }
                    Event::Ended(result) => return result,
                }
            }
        }
    }
}

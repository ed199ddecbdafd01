//! Blocking work on tokio's blocking threads, for the async API.

use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

/// The future of a closure that runs on a blocking thread. Dropping the future does not stop the closure.
pub struct BlockingTask<T>(Option<JoinHandle<T>>);

impl<T: Send + 'static> BlockingTask<T> {
    /// `work` must not own a [`DropInBackground`]. A runtime that is shutting down drops the closure under the lock that
    /// spawning takes, so that would deadlock.
    pub fn spawn(work: impl FnOnce() -> T + Send + 'static) -> Self {
        Self(Some(tokio::task::spawn_blocking(work)))
    }
}

impl<T> Future for BlockingTask<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<T> {
        let Some(handle) = &mut self.0 else { return Poll::Pending };
        let result = ready!(Pin::new(handle).poll(task));
        self.0 = None;
        match result.map_err(|error| error.try_into_panic()) {
            Ok(value) => Poll::Ready(value),
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop the calling task too.
            Err(Err(_cancelled)) => Poll::Pending,
        }
    }
}

/// A value whose destructor may block, and so runs on a blocking thread. Outside a runtime it runs in place.
///
/// A runtime that shuts down waits for its blocking threads, so the destructor ends before the process does. It runs
/// even if the runtime discards the closure, since the closure owns the value.
pub struct DropInBackground<T: Send + 'static>(Option<T>);

impl<T: Send> DropInBackground<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn into_inner(mut self) -> T {
        self.0.take().expect("the value is taken only once")
    }
}

impl<T: Send> Deref for DropInBackground<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("the value is taken only at the end")
    }
}

impl<T: Send> DerefMut for DropInBackground<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("the value is taken only at the end")
    }
}

impl<T: Send> Drop for DropInBackground<T> {
    fn drop(&mut self) {
        if let Some(value) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(value));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread::{self, ThreadId};

    use super::*;

    struct ReportsItsThread(mpsc::Sender<ThreadId>);

    impl Drop for ReportsItsThread {
        fn drop(&mut self) {
            self.0.send(thread::current().id()).unwrap();
        }
    }

    #[test]
    fn a_destructor_runs_off_the_runtimes_thread_and_before_the_runtime_is_gone() {
        let (sender, dropped_on) = mpsc::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(async { drop(DropInBackground::new(ReportsItsThread(sender))) });
        drop(runtime);
        assert_ne!(dropped_on.try_recv().unwrap(), thread::current().id());
    }

    #[test]
    fn outside_a_runtime_a_destructor_runs_in_place() {
        let (sender, dropped_on) = mpsc::channel();
        drop(DropInBackground::new(ReportsItsThread(sender)));
        assert_eq!(dropped_on.try_recv().unwrap(), thread::current().id());
    }

    #[tokio::test]
    #[should_panic = "planted"]
    async fn a_panic_on_the_blocking_thread_reaches_the_caller() {
        BlockingTask::<()>::spawn(|| panic!("planted")).await;
    }
}

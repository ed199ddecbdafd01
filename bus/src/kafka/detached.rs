//! Closing a client without waiting for its broker.

use std::time::Duration;

/// Closing a client can block for long when its broker is gone, so it happens on a thread of its own.
/// This waits for it, but no longer than `timeout`.
pub(super) fn close_within<T: Send + 'static>(client: T, timeout: Duration) {
    let (closed, wait) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || drop((client, closed)));
    // Nothing is ever sent: the wait ends when the thread drops its end, or at the timeout.
    let _ = wait.recv_timeout(timeout);
}

/// A client that closes in the background, so that dropping it never blocks an event loop.
pub struct Detached<T: Send + 'static>(Option<T>);

impl<T: Send> Detached<T> {
    pub fn new(client: T) -> Self {
        Self(Some(client))
    }
}

impl<T: Send> std::ops::Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl<T: Send> std::ops::DerefMut for Detached<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("it is taken only when dropped")
    }
}

impl<T: Send> Drop for Detached<T> {
    fn drop(&mut self) {
        close_within(self.0.take(), Duration::ZERO);
    }
}

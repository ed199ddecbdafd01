//! One way to wait, for threads, futures and other languages' event loops alike: each supplies a [`Waker`].

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The usual time to wait for a verdict or a flush: 30 seconds.
pub const DEFAULT_WAIT: Duration = Duration::from_secs(30);

/// A value that wakes those who wait for it to change.
#[derive(Default)]
pub struct Watched<T>(Mutex<Inner<T>>);

#[derive(Default)]
struct Inner<T> {
    value: T,
    wakers: Vec<Waker>,
}

impl<T> Watched<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(Inner { value, wakers: Vec::new() }))
    }

    /// Gives access to the value, and wakes nobody.
    pub fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        access(&mut self.0.lock().value)
    }

    /// Changes the value, and wakes all who wait.
    pub fn change(&self, change: impl FnOnce(&mut T)) {
        let mut inner = self.0.lock();
        change(&mut inner.value);
        let wakers = std::mem::take(&mut inner.wakers);
        drop(inner);
        for waker in wakers {
            waker.wake();
        }
    }

    /// Ready if the value meets `condition`. If not, the next change wakes `waker`.
    pub fn poll_until(&self, waker: &Waker, condition: impl FnOnce(&T) -> bool) -> Poll<()> {
        let mut inner = self.0.lock();
        if condition(&inner.value) {
            return Poll::Ready(());
        }
        if !inner.wakers.iter().any(|known| known.will_wake(waker)) {
            inner.wakers.push(waker.clone());
        }
        Poll::Pending
    }
}

struct ThreadWaker(Thread);

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn new_thread_waker() -> Waker {
    Arc::new(ThreadWaker(thread::current())).into()
}

/// Blocks this thread until `poll` is ready. False if `timeout` passes first.
pub fn block_until(timeout: Duration, mut poll: impl FnMut(&Waker) -> Poll<()>) -> bool {
    thread_local!(static WAKER: Waker = new_thread_waker());
    let began = Instant::now();
    // A door may be dropped while its thread ends, when the thread-local is gone already.
    let waker = WAKER.try_with(Waker::clone).unwrap_or_else(|_| new_thread_waker());
    while poll(&waker).is_pending() {
        let remaining = timeout.saturating_sub(began.elapsed());
        if remaining.is_zero() {
            return false;
        }
        thread::park_timeout(remaining);
    }
    true
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[derive(Default)]
    struct CountingWaker(AtomicUsize);

    impl Wake for CountingWaker {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[test]
    fn a_change_wakes_a_waiter_once_however_often_it_polled() {
        let wakes = Arc::new(CountingWaker::default());
        let waker = Waker::from(wakes.clone());
        let watched = Watched::new(0);
        for _ in 0..3 {
            assert!(watched.poll_until(&waker, |value| *value == 2).is_pending());
        }
        watched.with(|value| *value = 1);
        assert_eq!(wakes.0.load(Ordering::Relaxed), 0);
        watched.change(|value| *value = 2);
        assert_eq!(wakes.0.load(Ordering::Relaxed), 1);
        assert!(watched.poll_until(&waker, |value| *value == 2).is_ready());
    }

    #[test]
    fn a_zero_timeout_still_polls_once() {
        assert!(block_until(Duration::ZERO, |_| Poll::Ready(())));
        assert!(!block_until(Duration::ZERO, |_| Poll::Pending));
    }
}

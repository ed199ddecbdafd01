//! One way to wait, for threads, futures and other languages' event loops alike.

use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use foldhash::HashMap;

/// A value that wakes those who wait for it to change.
#[derive(Default)]
pub struct Watched<T>(Mutex<(T, Vec<Waker>)>);

impl<T> Watched<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new((value, Vec::new())))
    }

    /// Wakes nobody.
    pub fn with<R>(&self, look: impl FnOnce(&mut T) -> R) -> R {
        look(&mut self.0.lock().0)
    }

    pub fn change(&self, change: impl FnOnce(&mut T)) {
        let mut state = self.0.lock();
        change(&mut state.0);
        let wakers = std::mem::take(&mut state.1);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// If `look` finds nothing, the next change wakes `waker`.
    pub fn poll<R>(&self, waker: &Waker, look: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        let (value, wakers) = &mut *self.0.lock();
        let found = look(value);
        if found.is_none() && !wakers.iter().any(|known| known.will_wake(waker)) {
            wakers.push(waker.clone());
        }
        found
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks this thread until `poll` finds something, for at most `time`.
pub fn block<R>(time: Duration, mut poll: impl FnMut(&Waker) -> Option<R>) -> Option<R> {
    thread_local!(static WAKER: Waker = Arc::new(Unpark(thread::current())).into());
    let began = Instant::now();
    // A door may be dropped while its thread ends.
    let waker = WAKER.try_with(Waker::clone).unwrap_or_else(|_| Arc::new(Unpark(thread::current())).into());
    loop {
        match (poll(&waker), time.saturating_sub(began.elapsed())) {
            (None, left) if !left.is_zero() => thread::park_timeout(left),
            (found, _) => return found,
        }
    }
}

/// Who waits for which news, by a key. One who has stopped waiting leaves a dead entry, until the next sweep.
pub struct Expected<T>(Mutex<HashMap<String, Weak<T>>>);

impl<T> Default for Expected<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Expected<T> {
    pub fn insert(&self, key: String, waiter: &Arc<T>) {
        let mut waiters = self.0.lock();
        if waiters.len() == waiters.capacity() {
            waiters.retain(|_, waiter| waiter.strong_count() > 0);
            let room = waiters.len();
            waiters.reserve(room);
        }
        waiters.insert(key, Arc::downgrade(waiter));
    }

    pub fn take(&self, key: &str) -> Option<Arc<T>> {
        self.0.lock().remove(key)?.upgrade()
    }
}

//! A route's memory of keyed drops, as its workers and the readers of its log share it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dropgate_config::Route;
use parking_lot::{Condvar, Mutex};

use super::stop::Stop;
use crate::KeysHealth;
use crate::core::{KeyMemory, KeyWait};

pub(super) struct KeyStore {
    pub memory: Arc<Mutex<KeyMemory>>,
    /// It ends the readers of the log. They outlast the workers, whose last commits need them.
    pub stop: Stop,
    changed: Condvar,
    /// Whether a keyed drop has come.
    is_needed: AtomicBool,
}

impl KeyStore {
    pub fn new(route: &Route) -> Self {
        let memory = Arc::new(Mutex::new(KeyMemory::new(route, rand::random())));
        Self { memory, stop: Stop::default(), changed: Condvar::new(), is_needed: AtomicBool::new(false) }
    }

    pub fn update<T>(&self, update: impl FnOnce(&mut KeyMemory) -> T) -> T {
        let outcome = update(&mut self.memory.lock());
        self.changed.notify_all();
        outcome
    }

    /// Returns once the wait is over, the log cannot be read, or `timeout` has passed.
    pub fn wait(&self, wait: KeyWait, timeout: Duration) {
        let mut memory = self.memory.lock();
        if !self.is_needed.swap(true, Ordering::Relaxed) {
            self.changed.notify_all();
        }
        self.changed.wait_while_for(&mut memory, |memory| !memory.is_over(wait) && memory.problem().is_none(), timeout);
    }

    /// True once a keyed drop has come. It waits at most `timeout` for one.
    pub fn await_need(&self, timeout: Duration) -> bool {
        let is_needed = || self.is_needed.load(Ordering::Relaxed);
        self.changed.wait_while_for(&mut self.memory.lock(), |_| !is_needed(), timeout);
        is_needed()
    }

    pub fn health(&self) -> KeysHealth {
        let memory = self.memory.lock();
        KeysHealth { remembered: memory.len(), evicted: memory.evicted() }
    }
}

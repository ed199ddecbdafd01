//! The signal that ends a gate's threads.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::GateError;

#[derive(Default)]
pub(super) struct Stop {
    outcome: Mutex<Option<Result<(), GateError>>>,
    changed: Condvar,
}

impl Stop {
    /// The first request decides the outcome.
    pub fn request(&self, outcome: Result<(), GateError>) {
        self.outcome.lock().get_or_insert(outcome);
        self.changed.notify_all();
    }

    /// Sleeps for `time`, unless a stop is requested. True if one is.
    pub fn wait(&self, time: Duration) -> bool {
        let mut outcome = self.outcome.lock();
        self.changed.wait_while_for(&mut outcome, |outcome| outcome.is_none(), time);
        outcome.is_some()
    }

    pub fn outcome(&self) -> Result<(), GateError> {
        self.outcome.lock().clone().unwrap_or(Ok(()))
    }

    pub fn is_requested(&self) -> bool {
        self.outcome.lock().is_some()
    }
}

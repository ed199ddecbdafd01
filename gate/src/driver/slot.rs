//! The place of one worker in its lane: its member id, its watchdog and its status.

use std::time::Instant;

use dropgate_bus::BusError;
use parking_lot::Mutex;

use crate::core::{Generation, Watchdog, WorkerStatus};

pub(super) struct WorkerSlot {
    pub member_id: String,
    occupant: Mutex<Occupant>,
}

struct Occupant {
    watchdog: Watchdog,
    status: WorkerStatus,
}

impl WorkerSlot {
    pub fn new(member_id: String) -> Self {
        let occupant =
            Occupant { watchdog: Watchdog::new(Instant::now()), status: WorkerStatus::with_problem("starting") };
        Self { member_id, occupant: occupant.into() }
    }

    pub fn status(&self) -> WorkerStatus {
        self.occupant.lock().status.clone()
    }

    /// The generation for a new worker, if the current one has been silent for too long. `problem` becomes its status.
    pub fn replace_if_silent(&self, problem: &str) -> Option<Generation> {
        let mut occupant = self.occupant.lock();
        let generation = occupant.watchdog.replace_if_silent(Instant::now())?;
        occupant.status = WorkerStatus::with_problem(problem);
        Some(generation)
    }
}

/// One worker's hold on its slot, which ends when the watchdog replaces it.
#[derive(Clone, Copy)]
pub(super) struct Heartbeat<'a> {
    pub slot: &'a WorkerSlot,
    pub generation: Generation,
}

impl Heartbeat<'_> {
    /// Fails once the worker has been replaced.
    pub fn beat(self) -> Result<(), BusError> {
        let is_current = self.slot.occupant.lock().watchdog.beat(self.generation, Instant::now());
        if is_current { Ok(()) } else { Err(BusError::failed("go on", "another thread has taken over")) }
    }

    pub fn report(self, status: WorkerStatus) {
        let mut occupant = self.slot.occupant.lock();
        if occupant.watchdog.current() == self.generation {
            occupant.status = status;
        }
    }
}

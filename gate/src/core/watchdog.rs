//! The replacement of a worker whose call to Kafka hangs.

use std::time::{Duration, Instant};

/// The number of a worker among those that have had one member id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Generation(u64);

pub(crate) struct Watchdog {
    current: Generation,
    last_beat: Instant,
}

impl Watchdog {
    /// Longer than any call that honours its timeout. librdkafka has been seen to overrun one by minutes.
    pub const TIMEOUT: Duration = Duration::from_secs(15);

    pub fn new(now: Instant) -> Self {
        Self { current: Generation::default(), last_beat: now }
    }

    pub fn current(&self) -> Generation {
        self.current
    }

    /// Notes a sign of life. False for a worker that has been replaced: it must end, or it would fence its successor.
    #[must_use]
    pub fn beat(&mut self, worker: Generation, now: Instant) -> bool {
        if worker == self.current {
            self.last_beat = now;
        }
        worker == self.current
    }

    /// The generation of a new worker to start, if the current one has been silent for too long.
    pub fn replace_if_silent(&mut self, now: Instant) -> Option<Generation> {
        if now - self.last_beat <= Self::TIMEOUT {
            return None;
        }
        self.current.0 += 1;
        self.last_beat = now;
        Some(self.current)
    }
}

//! The phase of one connection, and its age.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The limit for a new connection's first request, up to the end of its headers.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The limit for reading an answer and sending the next request's headers.
/// Load balancers often reuse a connection for 60 s.
const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_secs(75);
/// An upload at this rate does not count as slow.
const MIN_BYTES_PER_SECOND: f64 = 256.0 * 1024.0;

#[derive(Clone, Copy)]
enum Phase {
    Idle {
        since: Instant,
        timeout: Duration,
    },
    /// `since` moves forward as bytes arrive, so it tells how far the upload is behind the minimum rate.
    Uploading {
        since: Instant,
    },
    Working,
    AwaitingVerdict {
        since: Instant,
    },
}

/// One connection's state. Each request has it as an extension.
pub(crate) struct Caller {
    phase: Mutex<Phase>,
    answer_now: Notify,
}

impl Caller {
    pub(super) fn new() -> Self {
        let phase = Phase::Idle { since: Instant::now(), timeout: FIRST_REQUEST_TIMEOUT };
        Self { phase: phase.into(), answer_now: Notify::new() }
    }

    fn enter(&self, phase: Phase) {
        *self.phase.lock() = phase;
    }

    pub(super) fn set_idle(&self) {
        self.enter(Phase::Idle { since: Instant::now(), timeout: KEEP_ALIVE_TIMEOUT });
    }

    pub(super) fn set_uploading(&self) {
        self.enter(Phase::Uploading { since: Instant::now() });
    }

    pub(super) fn set_working(&self) {
        self.enter(Phase::Working);
    }

    pub(super) fn add_uploaded(&self, bytes: usize) {
        if let Phase::Uploading { since } = &mut *self.phase.lock() {
            let earned = Duration::from_secs_f64(bytes as f64 / MIN_BYTES_PER_SECOND);
            *since = Instant::now().min(*since + earned);
        }
    }

    /// The time for which the gate has been waiting for this caller. Zero while it is the gate's turn.
    pub(super) fn delay(&self) -> Duration {
        match *self.phase.lock() {
            Phase::Idle { since, .. } | Phase::Uploading { since } => since.elapsed(),
            Phase::Working | Phase::AwaitingVerdict { .. } => Duration::ZERO,
        }
    }

    pub(super) fn has_timed_out(&self) -> bool {
        matches!(*self.phase.lock(), Phase::Idle { since, timeout } if since.elapsed() > timeout)
    }

    /// The time for which this caller has been waiting for a verdict. Zero if it is not.
    pub(super) fn verdict_wait(&self) -> Duration {
        match *self.phase.lock() {
            Phase::AwaitingVerdict { since } => since.elapsed(),
            _ => Duration::ZERO,
        }
    }

    /// Marks the caller as waiting for a verdict. Returns when its connection is needed for another caller.
    pub async fn until_displaced(&self) {
        self.enter(Phase::AwaitingVerdict { since: Instant::now() });
        self.answer_now.notified().await;
    }

    /// Ends its wait for a verdict.
    pub(super) fn displace(&self) {
        self.set_working();
        self.answer_now.notify_waiters();
    }
}

//! The user's options for a stage, and the bounds on what it holds.

use std::time::Duration;

const MAX_BACKOFF: Duration = Duration::from_secs(60);

/// The options of a stage that decide when handlers run.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The most handlers that run at once.
    pub concurrency: usize,
    /// The number of failures after which a drop is set aside.
    pub attempts: u32,
    /// The time after which a handler is cancelled, and has failed.
    pub timeout: Duration,
    /// The wait before the second attempt. Each later one is twice the last.
    pub backoff: Duration,
    /// The time that running handlers have to finish when the stage stops.
    pub grace: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            concurrency: 64,
            attempts: 3,
            timeout: Duration::from_secs(300),
            backoff: Duration::from_secs(1),
            // Kubernetes kills a process 30 s after SIGTERM.
            grace: Duration::from_secs(20),
        }
    }
}

impl Settings {
    pub const MAX_CONCURRENCY: usize = 100_000;

    /// What is wrong with them, if anything is.
    pub fn problem(&self) -> Option<String> {
        if !(1..=Self::MAX_CONCURRENCY).contains(&self.concurrency) {
            return Some(format!("`concurrency` must be 1 to {}", Self::MAX_CONCURRENCY));
        }
        if self.attempts == 0 {
            return Some("`attempts` must be 1 or more".into());
        }
        self.timeout.is_zero().then(|| "`timeout` must be more than 0".into())
    }

    /// The wait after this many failures.
    pub(super) fn backoff_after(&self, failures: u32) -> Duration {
        let factor = 2u32.saturating_pow(failures.saturating_sub(1));
        self.backoff.saturating_mul(factor).min(MAX_BACKOFF.max(self.backoff))
    }
}

/// The limits on a member's memory and checkpoints. Only the simulator changes them.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Fetching stops while this many drops could start, unless `concurrency` is more.
    pub ready_drops: usize,
    /// The room for drops, of which each partition has an equal share.
    pub held_bytes: usize,
    /// The room for outputs that wait for a commit.
    pub output_bytes: usize,
    /// The room in an offset's metadata for the unfinished offsets of the sink. Replays get a tenth as much.
    pub pending_digits: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { ready_drops: 4096, held_bytes: 128 << 20, output_bytes: 32 << 20, pending_digits: 3000 }
    }
}

#[test]
fn the_backoff_doubles_up_to_a_minute() {
    let waits = [0, 1, 2, 3, 7, 1000].map(|failures| Settings::default().backoff_after(failures).as_secs());
    assert_eq!(waits, [1, 1, 2, 4, 60, 60]);
}

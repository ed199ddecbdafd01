//! Telling an outage from bad drops.
//!
//! An outage begins when several drops have failed with no success in between, and ends with the next success. A drop that
//! has failed where a later one succeeded is known to be bad, and is no sign of an outage.
//!
//! Fewer drops cannot show an outage by their number, so there the kind of error decides.

use std::time::Duration;

use super::Time;

/// The number of different drops that must fail in a row.
const FAILING_DROPS: usize = 5;
const FIRST_PROBE_INTERVAL: Duration = Duration::from_millis(100);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(2);

/// One drop's failures.
#[derive(Default)]
pub(super) struct DropRecord {
    attempts: u32,
    /// The number of outages before those attempts. Each outage gives all attempts back.
    outages: u64,
    first_failed_at: Option<Time>,
    last_failed_at: Option<Time>,
    /// The number of successes at its last failure, so that it counts once in a streak.
    counted_at: Option<u64>,
    /// True for a replayed letter.
    pub is_known_bad: bool,
}

#[derive(Default)]
pub(super) struct OutageDetector {
    successes: u64,
    /// The latest start of a run that has succeeded.
    last_success_began: Time,
    streak: usize,
    outages: u64,
    probing: Option<Probing>,
}

struct Probing {
    next_at: Time,
    interval: Duration,
    probes: usize,
}

/// The drop that a probe takes. They take turns, so that neither a long row of bad drops nor a handler that needs a
/// second attempt passes for an outage.
#[derive(Clone, Copy)]
pub(super) enum Probe {
    Oldest,
    Newest,
    Retry,
}

impl OutageDetector {
    pub fn is_in_outage(&self) -> bool {
        self.probing.is_some()
    }

    pub fn may_start(&self, now: Time) -> bool {
        self.probing.as_ref().is_none_or(|probing| now >= probing.next_at)
    }

    /// `None` if there is no outage.
    pub fn next_probe(&self) -> Option<Probe> {
        let turns = [Probe::Oldest, Probe::Newest, Probe::Retry];
        self.probing.as_ref().map(|probing| turns[probing.probes % turns.len()])
    }

    pub fn started(&mut self, now: Time) {
        if let Some(probing) = &mut self.probing {
            probing.probes += 1;
            probing.interval = (2 * probing.interval).min(MAX_PROBE_INTERVAL);
            probing.next_at = now + probing.interval;
        }
    }

    pub fn succeeded(&mut self, began: Time) {
        self.successes += 1;
        self.last_success_began = self.last_success_began.max(began);
        self.streak = 0;
        self.probing = None;
    }

    /// Notes a run that has not succeeded. `failed_at` is the time from which a success speaks against the drop.
    pub fn failed(&mut self, drop: &mut DropRecord, failed_at: Time, now: Time) {
        drop.first_failed_at.get_or_insert(failed_at);
        if self.is_known_bad(drop) || drop.counted_at.replace(self.successes) == Some(self.successes) {
            return;
        }
        self.streak += 1;
        if self.streak == FAILING_DROPS {
            self.outages += 1;
            self.probing =
                Some(Probing { next_at: now + FIRST_PROBE_INTERVAL, interval: FIRST_PROBE_INTERVAL, probes: 0 });
        }
    }

    pub fn is_known_bad(&self, drop: &DropRecord) -> bool {
        drop.is_known_bad || drop.first_failed_at.is_some_and(|failed_at| self.last_success_began > failed_at)
    }

    /// Counts a failure against the drop, unless there is an outage. A transient one counts only if another drop has
    /// succeeded since this one's last failure.
    pub fn use_attempt(&self, drop: &mut DropRecord, is_transient: bool, now: Time) {
        let have_others_succeeded = drop.last_failed_at.replace(now).is_some_and(|last| self.last_success_began > last);
        let counts = !self.is_in_outage() && (!is_transient || have_others_succeeded);
        drop.attempts = self.attempts_used(drop) + u32::from(counts);
        drop.outages = self.outages;
    }

    pub fn attempts_used(&self, drop: &DropRecord) -> u32 {
        if drop.outages == self.outages { drop.attempts } else { 0 }
    }
}

//! The reads of one topic that a worker asks for, and that run beside it one at a time.

use std::time::{Duration, Instant};

/// The time between reads while a worker waits for an operator, or after a failure.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ReadNumber(u64);

/// A read that began after a partition's records before `covers_until` were staged.
#[derive(Clone, Copy)]
pub(super) struct CoveringRead {
    number: ReadNumber,
    covers_until: i64,
}

/// The state of the read that a record depends on.
pub(super) enum Coverage {
    Finished,
    Requested(ReadNumber),
    UnderWay(ReadNumber),
}

#[derive(Default)]
pub(super) struct Reads {
    wanted: ReadNumber,
    started: ReadNumber,
    finished: ReadNumber,
    is_reading: bool,
    last_start: Option<Instant>,
    failure: Option<String>,
}

impl Reads {
    /// Asks for a read that begins after this call.
    fn request(&mut self) -> ReadNumber {
        self.wanted = ReadNumber(self.started.0 + 1);
        self.wanted
    }

    /// Sees to a read that begins after the record at `offset` was staged. One answers for all before `end`.
    ///
    /// `last` is the last read that the record's partition has asked for.
    pub fn cover(&mut self, last: &mut Option<CoveringRead>, offset: i64, end: Option<i64>) -> Coverage {
        match last.filter(|read| offset < read.covers_until) {
            Some(read) if self.is_finished(read.number) => Coverage::Finished,
            Some(read) => Coverage::UnderWay(read.number),
            None => {
                let number = self.request();
                *last = Some(CoveringRead { number, covers_until: end.unwrap_or(0).max(offset + 1) });
                Coverage::Requested(number)
            }
        }
    }

    /// Asks for a read, unless one began a moment ago.
    pub fn poll(&mut self, now: Instant) {
        if self.is_poll_due(now) {
            self.request();
        }
    }

    fn is_poll_due(&self, now: Instant) -> bool {
        self.last_start.is_none_or(|last| now - last >= POLL_INTERVAL)
    }

    /// True if a read is to begin now. It then counts as begun.
    #[inline]
    pub fn start(&mut self, now: Instant) -> bool {
        if self.finished >= self.wanted || self.is_reading || self.failure.is_some() && !self.is_poll_due(now) {
            return false;
        }
        self.started.0 += 1;
        self.is_reading = true;
        self.last_start = Some(now);
        true
    }

    pub fn finish(&mut self, failure: Option<String>) {
        self.is_reading = false;
        if failure.is_none() {
            self.finished = self.started;
        }
        self.failure = failure;
    }

    pub fn is_finished(&self, read: ReadNumber) -> bool {
        self.finished >= read
    }

    /// The reason why the last read failed, if it did.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }
}

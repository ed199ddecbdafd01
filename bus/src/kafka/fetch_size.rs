//! The number of compressed bytes that a consumer asks for in one fetch.
//!
//! librdkafka decompresses a whole fetch before it hands out a record, and repetitive text shrinks several thousand
//! times. So fetches are small, and grow only while the round trip to the broker is what holds the consumer back.

use std::time::{Duration, Instant};

/// A broker always sends one whole batch, however little is asked for.
pub(super) const ONE_BATCH: usize = 1024;
const DEFAULT_BYTES: usize = 32 << 10;
/// Records of this size can compress so well that even the usual fetch is too much.
const LARGE_RECORD: usize = 128 << 10;

const PERIOD: Duration = Duration::from_millis(200);
/// Fetches do not grow once this many uncompressed bytes arrive in a period.
const ENOUGH_BYTES_PER_PERIOD: usize = 8 << 20;
/// Nor do they grow past this many bytes for each millisecond of the round trip. A near broker that is busy is no reason.
const MAX_BYTES_PER_ROUND_TRIP_MILLI: u128 = 8 << 10;
/// A group member has committed by then, so each start gets further, whatever follows in the topic.
const SLOW_START: Duration = Duration::from_secs(1);

pub(super) struct FetchSize {
    bytes: usize,
    max: usize,
    /// Whether the first record is still to come, and is followed by a slow start.
    starts_slowly: bool,
    /// The size does not change before this.
    fixed_until: Option<Instant>,
    period: Period,
    /// Since when no record has been at hand, although the broker has more.
    starved_since: Option<Instant>,
}

struct Period {
    began: Instant,
    delivered: usize,
    largest_record: usize,
    starved: Duration,
}

impl Period {
    fn new(began: Instant) -> Self {
        Self { began, delivered: 0, largest_record: 0, starved: Duration::ZERO }
    }
}

impl FetchSize {
    pub fn new(max: usize, starts_slowly: bool, now: Instant) -> Self {
        let bytes = if starts_slowly { ONE_BATCH } else { DEFAULT_BYTES }.min(max);
        Self { bytes, max, starts_slowly, fixed_until: None, period: Period::new(now), starved_since: None }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Notes that the records at hand are used up, and the broker has more.
    pub fn starved(&mut self, now: Instant) {
        self.starved_since.get_or_insert(now);
    }

    /// Notes records of these uncompressed sizes.
    pub fn delivered(&mut self, sizes: impl Iterator<Item = usize>, now: Instant) {
        if std::mem::take(&mut self.starts_slowly) {
            self.fixed_until = Some(now + SLOW_START);
        }
        if let Some(since) = self.starved_since.take() {
            self.period.starved += now - since;
        }
        for size in sizes {
            self.period.delivered += size;
            self.period.largest_record = self.period.largest_record.max(size);
        }
    }

    /// The new size, if it changes now. `round_trip` is called only if it might grow.
    pub fn review(&mut self, now: Instant, round_trip: impl FnOnce() -> Duration) -> Option<usize> {
        let age = now - self.period.began;
        let has_enough = self.period.delivered >= ENOUGH_BYTES_PER_PERIOD;
        let is_waiting = self.starved_since.is_some() && age < 5 * PERIOD;
        if !has_enough && (age < PERIOD || is_waiting) {
            return None;
        }
        let period = std::mem::replace(&mut self.period, Period::new(now));
        if self.starts_slowly || self.fixed_until.is_some_and(|until| now < until) {
            return None;
        }
        // One long wait is an outage, or an open transaction.
        let is_held_back = !has_enough && period.starved > age / 2 && period.delivered >= self.bytes / 2;
        let next = if is_held_back {
            (2 * self.bytes)
                .min((round_trip().as_millis() * MAX_BYTES_PER_ROUND_TRIP_MILLI) as usize)
                .max(DEFAULT_BYTES)
        } else if period.largest_record >= LARGE_RECORD {
            ONE_BATCH
        } else if period.delivered == 0 {
            self.bytes.min(DEFAULT_BYTES)
        } else {
            (self.bytes / 2).max(DEFAULT_BYTES)
        };
        let before = std::mem::replace(&mut self.bytes, next.min(self.max));
        (before != self.bytes).then_some(self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX: usize = 4 << 20;

    /// Works off a backlog of records that compress by `ratio`, with no time spent on them. Gives the largest fetch.
    fn fetch_for(size: &mut FetchSize, now: &mut Instant, round_trip: Duration, record: usize, ratio: usize) -> usize {
        let end = *now + Duration::from_secs(5);
        let mut largest = 0;
        while *now < end {
            largest = largest.max(size.bytes());
            size.starved(*now);
            *now += round_trip;
            size.delivered(std::iter::repeat_n(record, (size.bytes() * ratio / record).max(1)), *now);
            size.review(*now, || round_trip);
        }
        largest
    }

    #[test]
    fn a_near_broker_is_asked_for_little() {
        let mut now = Instant::now();
        let mut size = FetchSize::new(MAX, false, now);
        assert_eq!(fetch_for(&mut size, &mut now, Duration::from_millis(1), 4000, 4), DEFAULT_BYTES);
        assert_eq!(fetch_for(&mut size, &mut now, Duration::from_millis(3), 200, 1), DEFAULT_BYTES);
    }

    #[test]
    fn a_far_broker_is_asked_for_more_until_the_backlog_is_over() {
        let mut now = Instant::now();
        let mut size = FetchSize::new(MAX, false, now);
        let largest = fetch_for(&mut size, &mut now, Duration::from_millis(40), 4000, 4);
        assert!((256 << 10..=1 << 20).contains(&largest), "{largest}");
        size.review(now + PERIOD, Duration::default);
        size.review(now + 2 * PERIOD, Duration::default);
        assert_eq!(size.bytes(), DEFAULT_BYTES);
    }

    #[test]
    fn records_that_compress_very_well_never_make_fetches_grow() {
        for round_trip in [1, 40, 150].map(Duration::from_millis) {
            let mut now = Instant::now();
            let mut size = FetchSize::new(MAX, false, now);
            assert_eq!(fetch_for(&mut size, &mut now, round_trip, 500_000, 2500), DEFAULT_BYTES);
        }
    }

    #[test]
    fn a_member_fetches_one_batch_at_a_time_until_it_can_have_committed() {
        let start = Instant::now();
        let mut size = FetchSize::new(MAX, true, start);
        let first_record = start + 10 * SLOW_START;
        assert_eq!(size.review(first_record, Duration::default), None);
        for (after, expected) in [(Duration::ZERO, ONE_BATCH), (SLOW_START / 2, ONE_BATCH), (SLOW_START, DEFAULT_BYTES)]
        {
            size.delivered([100].into_iter(), first_record + after);
            size.review(first_record + after, Duration::default);
            assert_eq!(size.bytes(), expected);
        }
    }
}

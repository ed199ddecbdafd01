//! The guard that makes several requests in flight safe. It does no I/O.
//!
//! A broker takes any sequence number from a producer that it does not know in a partition. If it turns away the first
//! batch and takes the second, as when it is just becoming the leader, librdkafka reports both as stored. So a
//! partition's first record goes alone, and the others wait until it is stored.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Brokers forget an idle producer after `producer.id.expiration.ms`, which is a day by default.
const KNOWN_FOR: Duration = Duration::from_mins(10);

enum Partition<T> {
    Unknown,
    FirstInFlight { held: VecDeque<T> },
    Known { until: Instant },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    Now,
    /// The record goes now, and its outcome must be reported.
    First,
    /// The record must be [held](FirstRecords::hold).
    Later,
}

/// The state of one topic's partitions, with the records of type `T` that wait.
pub(super) struct FirstRecords<T> {
    partitions: Vec<Partition<T>>,
}

impl<T> Default for FirstRecords<T> {
    fn default() -> Self {
        Self { partitions: Vec::new() }
    }
}

impl<T> FirstRecords<T> {
    #[inline]
    pub fn turn(&mut self, partition: i32, now: Instant) -> Turn {
        let index = partition as usize;
        if index >= self.partitions.len() {
            self.partitions.resize_with(index + 1, || Partition::Unknown);
        }
        match &mut self.partitions[index] {
            Partition::Known { until } if now < *until => Turn::Now,
            Partition::FirstInFlight { .. } => Turn::Later,
            state => {
                *state = Partition::FirstInFlight { held: VecDeque::new() };
                Turn::First
            }
        }
    }

    pub fn hold(&mut self, partition: i32, record: T) {
        let Partition::FirstInFlight { held } = &mut self.partitions[partition as usize] else {
            unreachable!("a record is held only behind a first one");
        };
        held.push_back(record);
    }

    /// The partitions whose first record has no outcome yet.
    pub fn in_flight(&self) -> impl Iterator<Item = i32> {
        let numbered = (0..).zip(&self.partitions);
        numbered.filter(|(_, state)| matches!(state, Partition::FirstInFlight { .. })).map(|(number, _)| number)
    }

    /// Gives the held records, which may all go now.
    pub fn on_stored(&mut self, partition: i32, now: Instant) -> VecDeque<T> {
        self.end_wait(partition, Partition::Known { until: now + KNOWN_FOR })
    }

    /// Gives the held records, which need a turn again.
    pub fn on_failed(&mut self, partition: i32) -> VecDeque<T> {
        self.end_wait(partition, Partition::Unknown)
    }

    fn end_wait(&mut self, partition: i32, next: Partition<T>) -> VecDeque<T> {
        match std::mem::replace(&mut self.partitions[partition as usize], next) {
            Partition::FirstInFlight { held } => held,
            Partition::Unknown | Partition::Known { .. } => VecDeque::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_wait_in_order_behind_their_own_partitions_first() {
        let now = Instant::now();
        let mut guard = FirstRecords::default();
        assert_eq!([3, 0, 3].map(|partition| guard.turn(partition, now)), [Turn::First, Turn::First, Turn::Later]);
        guard.hold(3, "a");
        guard.hold(3, "b");
        assert_eq!(guard.on_stored(3, now), ["a", "b"]);
        assert_eq!([3, 0].map(|partition| guard.turn(partition, now)), [Turn::Now, Turn::Later]);
        assert_eq!(Vec::from_iter(guard.in_flight()), [0]);
    }

    #[test]
    fn a_partition_is_unknown_after_a_failure_and_again_after_a_while() {
        let now = Instant::now();
        let mut guard = FirstRecords::<()>::default();
        guard.turn(0, now);
        guard.on_failed(0);
        assert_eq!(guard.turn(0, now), Turn::First);
        guard.on_stored(0, now);
        assert_eq!(guard.turn(0, now + KNOWN_FOR), Turn::First);
    }
}

//! The partition of a record that names none. A producer needs it beforehand, to guard each partition's first record.

use std::ptr;
use std::time::{Duration, Instant};

use rdkafka::bindings as c;

use super::topic::TopicLayout;

/// As often as the clients refresh their own metadata.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5);
/// Records without a key stay in one partition for this long, so that they form batches.
const STICKY_MILLIS: u128 = 10;

pub(super) struct Placement {
    partitions: usize,
    with_leader: Vec<i32>,
    began: Instant,
    /// A random start, so that short-lived producers do not all begin with one partition.
    first_turn: usize,
    refresh_at: Instant,
}

impl Placement {
    /// It counts one partition until it is told the layout.
    pub fn new(now: Instant) -> Self {
        let first_turn = usize::from(std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()) as u16);
        Self { partitions: 1, with_leader: vec![0], began: now, first_turn, refresh_at: now }
    }

    pub fn follow(&mut self, layout: &TopicLayout, now: Instant) {
        self.refresh_at = now + REFRESH_INTERVAL;
        self.partitions = layout.partitions().max(1);
        let with_leader = Vec::from_iter((0..).zip(&layout.has_leader).filter(|(_, has)| **has).map(|(at, _)| at));
        if !with_leader.is_empty() {
            self.with_leader = with_leader;
        }
    }

    /// True if the caller is to look up the layout now.
    pub fn take_refresh(&mut self, now: Instant) -> bool {
        let is_due = now >= self.refresh_at;
        if is_due {
            self.refresh_at = now + REFRESH_INTERVAL;
        }
        is_due
    }

    #[inline]
    pub fn partition(&self, key: Option<&[u8]>, now: Instant) -> i32 {
        let Some(key) = key else {
            let turn = self.first_turn + (now.duration_since(self.began).as_millis() / STICKY_MILLIS) as usize;
            return self.with_leader[turn % self.with_leader.len()];
        };
        let unused = ptr::null_mut();
        // SAFETY: it reads only the key.
        unsafe {
            c::rd_kafka_msg_partitioner_murmur2(
                ptr::null(),
                key.as_ptr().cast(),
                key.len(),
                self.partitions as i32,
                unused,
                unused,
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placement(has_leader: &[bool], now: Instant) -> Placement {
        let mut placement = Placement::new(now);
        placement.follow(&TopicLayout { has_leader: has_leader.into(), replicas: 1 }, now);
        placement
    }

    #[test]
    fn a_key_goes_where_java_puts_it() {
        let now = Instant::now();
        assert_eq!(placement(&[true; 15], now).partition(Some(b"TT0124"), now), 10);
    }

    #[test]
    fn records_without_a_key_take_turns_among_the_partitions_with_a_leader() {
        let now = Instant::now();
        let placement = placement(&[true, false, true], now);
        let mut found = [0, 9, 10, 19].map(|millis| placement.partition(None, now + Duration::from_millis(millis)));
        assert_eq!(found[0], found[1]);
        found.sort_unstable();
        assert_eq!(found, [0, 0, 2, 2]);
    }
}

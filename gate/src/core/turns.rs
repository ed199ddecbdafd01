//! Shares a session's time among its partitions.
//!
//! Records come in one queue. Once costly ones have used up their partition's turn, the rest of them wait here, and the
//! queue is served again. Cheap records never wait.

use std::collections::VecDeque;
use std::time::Duration;

const TURN: Duration = Duration::from_millis(100);
/// A partition that gets through this many records or bytes in a turn holds up nobody for long.
const CHEAP_RECORDS: u32 = 2000;
const CHEAP_BYTES: usize = 2 << 20;
/// For all partitions together. One that needs more is paused, and fetched again.
const MAX_WAITING_BYTES: usize = 16 << 20;

pub(super) enum Offered<T> {
    /// It is this item's turn.
    Now(T),
    /// It is kept for later, or will be fetched again.
    Later,
    /// It will be fetched again. Pause its partition.
    Pause,
}

struct Waiting<T> {
    item: T,
    bytes: usize,
}

/// One partition's use of the current round.
struct Share<T> {
    spent: Duration,
    records: u32,
    bytes: usize,
    waiting: VecDeque<Waiting<T>>,
    waiting_bytes: usize,
    is_paused: bool,
}

impl<T> Default for Share<T> {
    fn default() -> Self {
        Self {
            spent: Duration::ZERO,
            records: 0,
            bytes: 0,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            is_paused: false,
        }
    }
}

pub(super) struct Turns<T> {
    /// By partition number.
    shares: Vec<Share<T>>,
    /// How many items wait in all shares.
    waiting: usize,
    /// The time that cheap records have had in this round, while others waited.
    spent_on_cheap: Duration,
}

impl<T> Default for Turns<T> {
    fn default() -> Self {
        Self { shares: Vec::new(), waiting: 0, spent_on_cheap: Duration::ZERO }
    }
}

impl<T> Turns<T> {
    #[inline]
    fn share(&mut self, partition: i32) -> &mut Share<T> {
        let index = partition.max(0) as usize;
        if index >= self.shares.len() {
            self.shares.resize_with(index + 1, Share::default);
        }
        &mut self.shares[index]
    }

    /// Takes an item from the queue.
    #[inline]
    pub fn offer(&mut self, partition: i32, item: T, bytes: impl FnOnce(&T) -> usize) -> Offered<T> {
        let share = self.share(partition);
        if share.is_paused {
            return Offered::Later;
        }
        if !share.is_used_up() && share.waiting.is_empty() {
            return Offered::Now(item);
        }
        let bytes = bytes(&item);
        let all_waiting: usize = self.shares.iter().map(|share| share.waiting_bytes).sum();
        let share = self.share(partition);
        // Half of what is free, so that other partitions find room too.
        if share.waiting_bytes + bytes > MAX_WAITING_BYTES.saturating_sub(all_waiting) {
            share.is_paused = true;
            return Offered::Pause;
        }
        share.waiting.push_back(Waiting { item, bytes });
        share.waiting_bytes += bytes;
        self.waiting += 1;
        Offered::Later
    }

    /// A waiting item whose turn it is. `None` means that it is the queue's turn.
    #[inline]
    pub fn next_waiting(&mut self) -> Option<T> {
        if self.waiting == 0 {
            return None;
        }
        if self.spent_on_cheap >= TURN {
            self.begin_round();
        }
        let share = self.shares.iter_mut().find(|share| !share.is_used_up() && !share.waiting.is_empty())?;
        let Waiting { item, bytes } = share.waiting.pop_front()?;
        share.waiting_bytes -= bytes;
        self.waiting -= 1;
        Some(item)
    }

    pub fn has_waiting(&self) -> bool {
        self.waiting > 0
    }

    /// Notes the time that one record has taken.
    #[inline]
    pub fn charge(&mut self, partition: i32, bytes: usize, time: Duration) {
        let share = self.share(partition);
        share.records += 1;
        share.bytes += bytes;
        share.spent += time;
        if (share.records >= CHEAP_RECORDS || share.bytes >= CHEAP_BYTES)
            && !share.is_used_up()
            && share.waiting.is_empty()
        {
            let spent = share.spent;
            share.begin_turn();
            if self.waiting > 0 {
                self.spent_on_cheap += spent;
            }
        }
    }

    /// Gives each partition a new turn. Call this whenever the queue is empty.
    pub fn begin_round(&mut self) {
        self.shares.iter_mut().for_each(Share::begin_turn);
        self.spent_on_cheap = Duration::ZERO;
    }

    /// True once, when a partition that was paused has to be fetched again.
    pub fn take_resumable(&mut self, partition: i32) -> bool {
        let share = self.share(partition);
        let is_resumable = share.is_paused && share.waiting.is_empty();
        if is_resumable {
            *share = Share::default();
        }
        is_resumable
    }

    /// Discards what waits of a partition that is now held for another reason.
    pub fn forget(&mut self, partition: i32) {
        self.waiting -= std::mem::take(self.share(partition)).waiting.len();
    }
}

impl<T> Share<T> {
    #[inline]
    fn is_used_up(&self) -> bool {
        self.spent >= TURN
    }

    fn begin_turn(&mut self) {
        self.spent = Duration::ZERO;
        self.records = 0;
        self.bytes = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COSTLY: Duration = Duration::from_millis(70);
    const CHEAP: Duration = Duration::from_micros(5);

    /// Works off runs of a partition's records, each with its cost. Gives the time at which each run was finished.
    fn finish_times(runs: &[(i32, usize, Duration)], bytes: usize) -> Vec<Duration> {
        let items = |run: usize, from: usize| (from..runs[run].1).map(move |number| (run, number));
        let mut queue = VecDeque::from_iter((0..runs.len()).flat_map(|run| items(run, 0)));
        let mut turns = Turns::default();
        let mut now = Duration::ZERO;
        let mut done = vec![(0, now); runs.len()];
        while done.iter().zip(runs).any(|((count, _), run)| *count < run.1) {
            for run in (0..runs.len()).filter(|run| turns.take_resumable(runs[*run].0)) {
                queue.extend(items(run, done[run].0));
            }
            let item = turns.next_waiting().or_else(|| {
                while let Some((run, number)) = queue.pop_front() {
                    match turns.offer(runs[run].0, (run, number), |_| bytes) {
                        Offered::Now(item) => return Some(item),
                        Offered::Pause => queue.retain(|(other, _)| *other != run),
                        Offered::Later => {}
                    }
                }
                turns.begin_round();
                None
            });
            if let Some((run, number)) = item {
                assert_eq!(number, done[run].0, "a partition keeps its order");
                now += runs[run].2;
                turns.charge(runs[run].0, 100, runs[run].2);
                done[run] = (number + 1, now);
            }
        }
        done.into_iter().map(|(_, time)| time).collect()
    }

    #[test]
    fn cheap_records_pass_costly_ones_of_other_partitions() {
        for bytes in [100, 1 << 20, 32 << 20] {
            let times = finish_times(&[(0, 300, COSTLY), (2, 300, COSTLY), (1, 100, CHEAP)], bytes);
            assert!(times[2] < Duration::from_secs(1), "{times:?}");
        }
    }

    #[test]
    fn a_flood_of_cheap_records_does_not_starve_costly_ones() {
        let times = finish_times(&[(0, 10, COSTLY), (1, 400_000, CHEAP)], 100);
        assert!(times[0] < times[1], "{times:?}");
    }

    #[test]
    fn cheap_records_never_wait() {
        let mut turns = Turns::default();
        for _ in 0..100_000 {
            assert!(matches!(turns.offer(0, (), |_| 100), Offered::Now(())));
            turns.charge(0, 100, CHEAP);
        }
    }
}

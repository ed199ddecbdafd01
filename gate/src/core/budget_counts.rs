//! The numbers of accepted drops by budgeted value and time, in bounded memory.
//!
//! A window is cut into [`STEPS`] steps, and slides by one at a time. No order of times is assumed, so a partition that
//! lags is counted among the drops of its own time, and a wild timestamp disturbs no other count.

use std::time::Duration;

use foldhash::HashMap;

const STEPS: usize = 10;

/// The most entries in a table, each of 64 bytes. A hash table with 65,536 slots takes this many without growing.
const MAX_ENTRIES: usize = 57_000;

/// One drop's place in one budget.
#[derive(Clone, Copy, Debug)]
pub(super) struct Charge {
    key: Key,
    /// The step within the key's period.
    step: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Key {
    /// A hash of the budget and the field's value.
    value: u64,
    /// The number of whole windows since 1970.
    period: i64,
}

impl Charge {
    pub fn new(value: u64, unix_millis: u64, window: Duration) -> Self {
        let steps = u128::from(unix_millis) * STEPS as u128 / window.as_millis();
        let period = (steps / STEPS as u128) as i64;
        Self { key: Key { value, period }, step: (steps % STEPS as u128) as usize }
    }
}

/// The drops of one value in the steps of three periods, with a charge's own in the middle.
pub(super) struct Nearby {
    charge: Charge,
    drops: [[u32; STEPS]; 3],
}

impl Nearby {
    pub fn new(charge: Charge) -> Self {
        Self { charge, drops: [[0; STEPS]; 3] }
    }

    /// The drops in the fullest window that holds the charge's time.
    pub fn fullest_window(&self) -> u64 {
        let own = STEPS + self.charge.step;
        let steps = &self.drops.as_flattened()[own + 1 - STEPS..own + STEPS];
        let mut fullest = 0;
        let mut drops = 0;
        for (index, step) in steps.iter().enumerate() {
            drops += u64::from(*step);
            if index >= STEPS {
                drops -= u64::from(steps[index - STEPS]);
            }
            fullest = fullest.max(drops);
        }
        fullest
    }
}

#[derive(Default)]
struct Entry {
    drops: [u32; STEPS],
    /// The number of evictions that have run since it was last used.
    idle_rounds: u32,
}

impl Entry {
    /// Its claim to stay: its drops, halved for each round in which it was not used.
    fn weight(&self) -> u64 {
        let drops: u64 = self.drops.iter().copied().map(u64::from).sum();
        drops.unbounded_shr(self.idle_rounds)
    }
}

/// A table of counts. It may forget some, and never has more drops than it was given.
#[derive(Default)]
pub(crate) struct BudgetCounts {
    entries: HashMap<Key, Entry>,
}

impl BudgetCounts {
    pub(super) fn add(&mut self, charge: Charge) {
        let drops = &mut self.entry(charge.key).drops[charge.step];
        *drops = drops.saturating_add(1);
    }

    pub(super) fn add_all(&mut self, other: Self) {
        for (key, more) in other.entries {
            add_steps(&mut self.entry(key).drops, &more.drops);
        }
    }

    /// Adds this table's drops to `nearby`.
    pub(super) fn collect(&mut self, nearby: &mut Nearby) {
        let own = nearby.charge.key;
        for (drops, period) in nearby.drops.iter_mut().zip(own.period - 1..) {
            if let Some(entry) = self.entries.get_mut(&Key { period, ..own }) {
                entry.idle_rounds = 0;
                add_steps(drops, &entry.drops);
            }
        }
    }

    fn entry(&mut self, key: Key) -> &mut Entry {
        if self.entries.len() >= MAX_ENTRIES && !self.entries.contains_key(&key) {
            self.evict();
        }
        let entry = self.entries.entry(key).or_default();
        entry.idle_rounds = 0;
        entry
    }

    /// Forgets the lighter half, so that a flood of new values does not push out those that are near their budget.
    #[cold]
    fn evict(&mut self) {
        let mut entries = Vec::from_iter(self.entries.drain());
        let half = entries.len() / 2;
        entries.select_nth_unstable_by_key(half, |(_, entry)| entry.weight());
        for (key, mut entry) in entries.drain(half..) {
            entry.idle_rounds += 1;
            self.entries.insert(key, entry);
        }
    }
}

fn add_steps(sum: &mut [u32; STEPS], more: &[u32; STEPS]) {
    for (drops, more) in sum.iter_mut().zip(more) {
        *drops = drops.saturating_add(*more);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW_MILLIS: u64 = 1003;

    fn charge(value: u64, millis: u64) -> Charge {
        Charge::new(value, millis, Duration::from_millis(WINDOW_MILLIS))
    }

    fn fullest(counts: &mut BudgetCounts, charge: Charge) -> u64 {
        let mut nearby = Nearby::new(charge);
        counts.collect(&mut nearby);
        nearby.fullest_window()
    }

    /// The most of `times` that lie in one span of this length together with `time`.
    fn most_around(times: &[u64], time: u64, length: u64) -> u64 {
        let count_from = |start: u64| times.iter().filter(|other| (start..start + length).contains(other)).count();
        let starts = times.iter().copied().chain([time]).filter(|start| (*start..start + length).contains(&time));
        starts.map(count_from).max().unwrap() as u64
    }

    #[test]
    fn a_count_is_at_most_that_of_a_whole_window_and_at_least_that_of_nine_tenths_in_any_order_of_times() {
        let mut counts = BudgetCounts::default();
        let mut times = Vec::new();
        for number in 0..400 {
            let time = number * number * 7919 % 5000;
            let bounds = most_around(&times, time, WINDOW_MILLIS * 9 / 10)..=most_around(&times, time, WINDOW_MILLIS);
            assert!(bounds.contains(&fullest(&mut counts, charge(1, time))), "at {time}");
            counts.add(charge(1, time));
            times.push(time);
        }
    }

    #[test]
    fn a_wild_time_or_another_value_changes_no_count() {
        let mut counts = BudgetCounts::default();
        for (value, millis) in [(1, 50_000), (1, i64::MAX as u64), (1, 1), (2, 50_000), (1, 50_001)] {
            counts.add(charge(value, millis));
        }
        assert_eq!(fullest(&mut counts, charge(1, 50_002)), 2);
    }

    #[test]
    fn a_flood_of_values_is_bounded_and_pushes_out_a_full_count_only_once_that_is_unused() {
        let mut counts = BudgetCounts::default();
        for _ in 0..20 {
            counts.add(charge(0, 0));
            counts.add(charge(1, 0));
        }
        for value in 2..8 * MAX_ENTRIES as u64 {
            counts.add(charge(value, 0));
            if value % MAX_ENTRIES as u64 == 0 {
                assert_eq!(fullest(&mut counts, charge(0, 0)), 20);
            }
        }
        assert!(counts.entries.capacity() < 65_536);
        assert_eq!(fullest(&mut counts, charge(1, 0)), 0);
    }
}

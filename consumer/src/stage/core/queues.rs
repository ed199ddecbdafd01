//! The order in which drops may start.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use super::Time;
use super::entry::Position;

#[derive(Default)]
pub(super) struct Queues {
    /// By partition and key, for each key that has an unfinished drop: the drops behind that one.
    behind_key: HashMap<(i32, u64), VecDeque<Position>>,
    /// Drops that may start, and have not run yet.
    pub fresh: VecDeque<Position>,
    /// Drops whose backoff is over.
    pub retries: VecDeque<Position>,
    /// Drops that may start once nothing else runs.
    pub isolated: VecDeque<Position>,
    delayed: BTreeSet<(Time, Position)>,
}

impl Queues {
    /// True if the drop is the first of its key. If not, [`leave_key`](Self::leave_key) gives it when it is.
    pub fn join_key(&mut self, position: Position, key: Option<u64>) -> bool {
        let Some(key) = key else { return true };
        match self.behind_key.entry((position.partition, key)) {
            Entry::Vacant(vacant) => {
                vacant.insert(VecDeque::new());
                true
            }
            Entry::Occupied(mut behind) => {
                behind.get_mut().push_back(position);
                false
            }
        }
    }

    /// The next drop of a key whose first has finished.
    pub fn leave_key(&mut self, partition: i32, key: Option<u64>) -> Option<Position> {
        let Entry::Occupied(mut behind) = self.behind_key.entry((partition, key?)) else { return None };
        let next = behind.get_mut().pop_front();
        if next.is_none() {
            behind.remove();
        }
        next
    }

    pub fn delay(&mut self, position: Position, until: Time) {
        self.delayed.insert((until, position));
    }

    pub fn pop_due(&mut self, now: Time) -> Option<Position> {
        self.delayed.first().filter(|(until, _)| *until <= now)?;
        self.delayed.pop_first().map(|(_, position)| position)
    }

    pub fn ready(&self) -> usize {
        self.fresh.len() + self.retries.len() + self.isolated.len()
    }

    pub fn forget(&mut self, partition: i32) {
        self.behind_key.retain(|(own, _), _| *own != partition);
        self.delayed.retain(|(_, position)| position.partition != partition);
        for queue in [&mut self.fresh, &mut self.retries, &mut self.isolated] {
            queue.retain(|position| position.partition != partition);
        }
    }
}

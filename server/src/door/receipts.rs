//! Receipts that a caller may wait on again.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use dropgate_producer::Receipt;
use parking_lot::Mutex;
use uuid::Uuid;

const MAX_AGE: Duration = Duration::from_secs(600);
const MAX_RECEIPTS: usize = 100_000;

#[derive(Default)]
pub(super) struct Receipts {
    store: Mutex<Store<Receipt>>,
}

impl Receipts {
    pub fn keep(&self, receipt: &Receipt) -> Uuid {
        self.store.lock().insert(receipt.clone(), Instant::now())
    }

    pub fn get(&self, id: &str) -> Option<Receipt> {
        self.store.lock().by_id.get(&id.parse().ok()?).cloned()
    }
}

struct Insertion {
    id: Uuid,
    at: Instant,
}

/// Values under random ids. Each insertion removes those that are too old or too many.
struct Store<T> {
    by_id: HashMap<Uuid, T>,
    oldest_first: VecDeque<Insertion>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { by_id: HashMap::new(), oldest_first: VecDeque::new() }
    }
}

impl<T> Store<T> {
    fn insert(&mut self, value: T, now: Instant) -> Uuid {
        while let Some(old) =
            self.oldest_first.pop_front_if(|old| self.by_id.len() == MAX_RECEIPTS || now - old.at > MAX_AGE)
        {
            self.by_id.remove(&old.id);
        }
        let id = Uuid::new_v4();
        self.by_id.insert(id, value);
        self.oldest_first.push_back(Insertion { id, at: now });
        id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_go_when_there_are_too_many_or_they_are_too_old() {
        let mut store = Store::default();
        let start = Instant::now();
        let ids = Vec::from_iter((0..=MAX_RECEIPTS).map(|_| store.insert((), start)));
        assert_eq!([0, 1].map(|index| store.by_id.contains_key(&ids[index])), [false, true]);
        store.insert((), start + MAX_AGE + Duration::from_secs(1));
        assert_eq!(store.by_id.len(), 1);
    }
}

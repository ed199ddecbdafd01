//! A table of those who wait for a verdict or a reply.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

/// Weak references to waiters, by key. The entry of a waiter that is gone stays until the table would have to grow.
pub struct Waiters<T>(Mutex<HashMap<String, Weak<T>>>);

impl<T> Default for Waiters<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Waiters<T> {
    pub fn insert(&self, key: String, waiter: &Arc<T>) {
        let mut waiters = self.0.lock();
        if waiters.len() == waiters.capacity() {
            waiters.retain(|_, waiter| waiter.strong_count() > 0);
            // Without free room, every insertion would sweep the table again.
            let live = waiters.len();
            waiters.reserve(live);
        }
        waiters.insert(key, Arc::downgrade(waiter));
    }

    pub fn take(&self, key: &str) -> Option<Arc<T>> {
        self.0.lock().remove(key)?.upgrade()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiters_that_are_gone_do_not_pile_up_or_push_out_a_live_one() {
        let waiters = Waiters::default();
        let live = Arc::new(7);
        waiters.insert("live".into(), &live);
        for number in 0..10_000 {
            waiters.insert(number.to_string(), &Arc::new(0));
        }
        assert!(waiters.0.lock().len() < 100);
        assert_eq!(waiters.take("live"), Some(live));
        assert_eq!(waiters.take("live"), None);
    }
}

//! Receipts that a caller may wait on again.

use parking_lot::Mutex;
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use dropgate_producer::Receipt;
use uuid::Uuid;

const KEPT_FOR: Duration = Duration::from_secs(600);
const MOST_KEPT: usize = 100_000;

#[derive(Default)]
struct Kept {
    by_id: HashMap<Uuid, Receipt>,
    oldest_first: VecDeque<(Instant, Uuid)>,
}

#[derive(Default)]
pub(super) struct Receipts(Mutex<Kept>);

impl Receipts {
    pub fn keep(&self, receipt: &Receipt) -> Uuid {
        let (Kept { by_id, oldest_first }, id) = (&mut *self.0.lock(), Uuid::new_v4());
        while let Some((_, old)) =
            oldest_first.pop_front_if(|(since, _)| by_id.len() == MOST_KEPT || since.elapsed() > KEPT_FOR)
        {
            by_id.remove(&old);
        }
        by_id.insert(id, receipt.clone());
        oldest_first.push_back((Instant::now(), id));
        id
    }

    pub fn get(&self, id: &str) -> Option<Receipt> {
        self.0.lock().by_id.get(&id.parse().ok()?).cloned()
    }
}

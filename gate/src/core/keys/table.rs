//! The committed keys, within a bound on their number and their age.

use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use dropgate_config::Route;
use dropgate_records::{AgentId, KeyBatch, KeyId, KeySource, StoredKey};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use indexmap::IndexSet;

use super::lookahead::{GROUP, hash_ids, warm};

const NO_SLOT: u32 = u32::MAX;
/// The table grows by this factor. Each step copies it, and the allocator keeps the old copy for a while.
const GROWTH: usize = 8;
/// The time between two searches for keys that are past their retention.
const SWEEP_SECONDS: u32 = 60;

/// What is remembered of an accepted drop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::core) struct Accepted {
    pub body_digest: u64,
    pub source: KeySource,
    pub offset: i64,
}

/// 40 bytes, which is most of what a key costs.
struct Slot {
    id: KeyId,
    source: u32,
    body_digest: u64,
    offset: i64,
    staged_at: u32,
    /// The agent's next key, or the next free slot.
    next: u32,
}

/// One agent's slots, in the order of the log.
struct Queue {
    oldest: u32,
    newest: u32,
    len: usize,
}

/// The place that a snapshot has reached.
pub(crate) struct SnapshotCursor {
    /// The first unread slot of each agent that has one.
    unread: Vec<(AgentId, u32)>,
}

pub(super) struct KeyTable {
    max_keys: usize,
    window_seconds: u32,
    retention_seconds: u32,
    slots: Vec<Slot>,
    first_free: u32,
    len: usize,
    /// The newest slot of each id. An id gets another when its drop is accepted again.
    index: HashTable<u32>,
    hasher: RandomState,
    queues: HashMap<AgentId, Queue>,
    sources: IndexSet<KeySource, RandomState>,
    swept_at: u32,
}

impl KeyTable {
    pub fn new(route: &Route) -> Self {
        Self {
            max_keys: route.max_keys,
            window_seconds: route.key_window.as_secs_f64().ceil() as u32,
            retention_seconds: route.key_retention().as_secs() as u32,
            slots: Vec::new(),
            first_free: NO_SLOT,
            len: 0,
            index: HashTable::new(),
            hasher: RandomState::default(),
            queues: HashMap::default(),
            sources: IndexSet::default(),
            swept_at: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether a drop that was staged at `now` is within the window of one that was staged at `first`.
    #[inline]
    pub fn is_within_window(&self, first: u32, now: u32) -> bool {
        now.saturating_sub(first) <= self.window_seconds
    }

    /// The drop with this id, as one that was staged at `staged_at` finds it.
    #[inline]
    pub fn get(&self, id: KeyId, staged_at: u32) -> Option<Accepted> {
        let found = self.index.find(self.hasher.hash_one(id), |slot| self.slots[*slot as usize].id == id)?;
        let slot = &self.slots[*found as usize];
        let source = self.sources[slot.source as usize];
        let accepted = Accepted { body_digest: slot.body_digest, source, offset: slot.offset };
        self.is_within_window(slot.staged_at, staged_at).then_some(accepted)
    }

    /// Whether any of the batch's ids belongs to another record than the batch says.
    pub fn has_other_owner(&self, batch: &KeyBatch) -> bool {
        batch.keys.chunks(GROUP).any(|group| {
            warm(&self.index, &hash_ids(&self.hasher, group));
            group.iter().any(|key| {
                let source = batch.sources[key.source as usize];
                self.get(key.id, key.staged_at)
                    .is_some_and(|first| first.source != source || first.offset != key.offset)
            })
        })
    }

    /// Gives the number of keys that were evicted for it within their window.
    ///
    /// It is fastest if the batch is grouped by agent, since slots are then evicted and copied in their order.
    pub fn add(&mut self, batch: &KeyBatch) -> usize {
        let sources = Vec::from_iter(batch.sources.iter().map(|source| self.sources.insert_full(*source).0 as u32));
        self.reserve(batch.keys.len());
        for run in batch.keys.chunk_by(|a, b| a.agent == b.agent) {
            let empty = Queue { oldest: NO_SLOT, newest: NO_SLOT, len: 0 };
            let mut queue = self.queues.remove(&run[0].agent).unwrap_or(empty);
            for group in run.chunks(GROUP) {
                let hashes = hash_ids(&self.hasher, group);
                warm(&self.index, &hashes);
                for (key, hash) in group.iter().zip(hashes) {
                    self.push(StoredKey { source: sources[key.source as usize], ..*key }, hash, &mut queue);
                }
            }
            if queue.len > 0 {
                self.queues.insert(run[0].agent, queue);
            }
        }
        let Some(now) = batch.keys.iter().map(|key| key.staged_at).max() else { return 0 };
        if now.abs_diff(self.swept_at) >= SWEEP_SECONDS {
            self.swept_at = now;
            self.remove_older_than(now.saturating_sub(self.retention_seconds));
        }
        if self.len <= self.max_keys {
            return 0;
        }
        self.remove_older_than(now.saturating_sub(self.window_seconds));
        // A little more than is needed, because each eviction looks at all agents.
        self.evict_down_to(self.max_keys - self.max_keys / 1000)
    }

    /// Makes room for more keys. The last step leaves room for one batch past the bound.
    fn reserve(&mut self, additional: usize) {
        let needed = self.len + additional;
        if needed <= self.slots.capacity() {
            return;
        }
        let mut capacity = needed.max(self.max_keys + self.max_keys / 32);
        while capacity / GROWTH >= needed {
            capacity /= GROWTH;
        }
        let Self { slots, index, hasher, .. } = self;
        slots.reserve_exact(capacity - slots.len());
        index.reserve(capacity - index.len(), |slot| hasher.hash_one(slots[*slot as usize].id));
    }

    #[inline]
    fn push(&mut self, key: StoredKey, hash: u64, queue: &mut Queue) {
        let Self { slots, index, hasher, .. } = self;
        let StoredKey { id, source, body_digest, offset, staged_at, .. } = key;
        let is_same_id = |slot: &u32| slots[*slot as usize].id == id;
        let entry = index.entry(hash, is_same_id, |slot| hasher.hash_one(slots[*slot as usize].id));
        // A part of the log may be read twice.
        if let Entry::Occupied(known) = &entry
            && let known = &slots[*known.get() as usize]
            && (known.staged_at > staged_at || known.source == source && known.offset == offset)
        {
            return;
        }
        let slot = Slot { id, source, body_digest, offset, staged_at, next: NO_SLOT };
        let mut number = self.first_free;
        if number == NO_SLOT {
            number = slots.len() as u32;
            slots.push(slot);
        } else {
            self.first_free = std::mem::replace(&mut slots[number as usize], slot).next;
        }
        entry.insert(number);
        if queue.len == 0 {
            queue.oldest = number;
        } else {
            slots[queue.newest as usize].next = number;
        }
        queue.newest = number;
        queue.len += 1;
        self.len += 1;
    }

    #[inline]
    fn remove_oldest(&mut self, queue: &mut Queue) {
        let number = queue.oldest;
        let slot = &mut self.slots[number as usize];
        if let Ok(entry) = self.index.find_entry(self.hasher.hash_one(slot.id), |found| *found == number) {
            entry.remove();
        }
        queue.oldest = std::mem::replace(&mut slot.next, self.first_free);
        queue.len -= 1;
        self.first_free = number;
        self.len -= 1;
    }

    fn remove_many(&mut self, queue: &mut Queue, count: usize) {
        let kept = queue.len - count;
        let mut hashes = Vec::with_capacity(count.min(GROUP));
        while queue.len > kept {
            let mut number = queue.oldest;
            for _ in 0..(queue.len - kept).min(GROUP) {
                let slot = &self.slots[number as usize];
                hashes.push(self.hasher.hash_one(slot.id));
                number = slot.next;
            }
            warm(&self.index, &hashes);
            for _ in hashes.drain(..) {
                self.remove_oldest(queue);
            }
        }
    }

    fn remove_older_than(&mut self, time: u32) {
        let mut queues = std::mem::take(&mut self.queues);
        queues.retain(|_, queue| {
            while queue.len > 0 && self.slots[queue.oldest as usize].staged_at < time {
                self.remove_oldest(queue);
            }
            queue.len > 0
        });
        self.queues = queues;
    }

    /// The agent that holds the most keys loses its oldest, again and again. Gives the number of them.
    fn evict_down_to(&mut self, len: usize) -> usize {
        let excess = self.len.saturating_sub(len);
        let mut by_size = BinaryHeap::from_iter(self.queues.iter().map(|(agent, queue)| (queue.len, *agent)));
        while self.len > len
            && let Some((size, agent)) = by_size.pop()
            && let Some(mut queue) = self.queues.remove(&agent)
        {
            let next_size = by_size.peek().map_or(0, |(size, _)| *size);
            // Agents of one size take turns at several keys each.
            let share = (excess / (by_size.len() + 1)).min(size / 100);
            let count = (size - next_size).max(share).max(1).min(size).min(self.len - len);
            self.remove_many(&mut queue, count);
            if queue.len > 0 {
                by_size.push((queue.len, agent));
                self.queues.insert(agent, queue);
            }
        }
        excess
    }

    pub fn start_snapshot(&self) -> SnapshotCursor {
        SnapshotCursor { unread: self.queues.iter().map(|(agent, queue)| (*agent, queue.oldest)).collect() }
    }

    /// The next keys of a snapshot. Nothing may have been added since its start.
    pub fn read_snapshot(&self, cursor: &mut SnapshotCursor, max_keys: usize) -> KeyBatch {
        let mut batch = KeyBatch::default();
        while batch.keys.len() < max_keys
            && let Some((agent, number)) = cursor.unread.pop()
        {
            let Slot { id, source, body_digest, offset, staged_at, next } = self.slots[number as usize];
            batch.push(StoredKey { id, body_digest, source, offset, staged_at, agent }, self.sources[source as usize]);
            if next != NO_SLOT {
                cursor.unread.push((agent, next));
            }
        }
        batch.is_last = cursor.unread.is_empty();
        batch
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use dropgate_config::Config;
    use dropgate_records::TopicId;

    use super::*;

    const DAY: u32 = 24 * 3600;

    fn table(max_keys: usize) -> KeyTable {
        KeyTable::new(&Route { max_keys, ..Config::default().routes.remove(0) })
    }

    fn id(number: i64) -> KeyId {
        KeyId::of(None, "note", &number.to_string())
    }

    /// Each drop's number is its offset too.
    fn batch(agent: &str, numbers: Range<i64>, staged_at: u32) -> KeyBatch {
        let mut batch = KeyBatch::default();
        let agent = AgentId::of(agent);
        for offset in numbers {
            let key = StoredKey { id: id(offset), body_digest: 1, source: 0, offset, staged_at, agent };
            let partition = (offset % 3) as i32;
            batch.push(key, KeySource { is_replay_topic: false, topic_id: TopicId::default(), partition });
        }
        batch
    }

    fn known(table: &KeyTable, numbers: Range<i64>, at: u32) -> Vec<i64> {
        numbers.filter(|number| table.get(id(*number), at).is_some()).collect()
    }

    #[test]
    fn a_flood_evicts_only_its_own_oldest_keys() {
        let mut table = table(100);
        assert_eq!(table.add(&batch("quiet", 0..10, DAY)), 0);
        let evicted: usize = (1..=50).map(|step| table.add(&batch("flood", step * 20..step * 20 + 20, DAY))).sum();
        assert_eq!(known(&table, 0..1020, DAY), Vec::from_iter((0..10).chain(930..1020)));
        assert_eq!(evicted, 910);
        assert!(table.slots.len() <= 120, "free slots are used again");
    }

    #[test]
    fn agents_that_flood_alike_lose_alike() {
        let mut table = table(100);
        table.add(&batch("quiet", 0..10, DAY));
        table.add(&batch("a", 100..180, DAY));
        table.add(&batch("b", 200..280, DAY));
        let kept = [0..10, 100..180, 200..280].map(|numbers| known(&table, numbers, DAY).len());
        assert_eq!(kept, [10, 45, 45]);
    }

    #[test]
    fn a_key_counts_for_the_window_and_is_kept_for_retries_that_wait_in_staging() {
        let mut table = table(100);
        table.add(&batch("a", 0..1, DAY));
        assert_eq!([0, 2 * DAY, 2 * DAY + 1].map(|at| known(&table, 0..1, at).len()), [1, 1, 0]);
        table.add(&batch("a", 1..2, 4 * DAY));
        assert_eq!(known(&table, 0..2, DAY), [0, 1]);
        table.add(&batch("b", 2..3, 6 * DAY));
        assert_eq!(known(&table, 0..3, DAY), [1, 2]);
    }

    #[test]
    fn keys_past_their_window_make_room_first() {
        let mut table = table(100);
        table.add(&batch("old", 0..30, DAY));
        assert_eq!(table.add(&batch("new", 100..190, 3 * DAY)), 0);
        assert_eq!(table.len(), 90);
    }

    #[test]
    fn a_drop_that_is_accepted_again_outlives_its_first_key() {
        let mut table = table(100);
        table.add(&batch("a", 0..1, DAY));
        let mut again = batch("a", 0..1, 3 * DAY);
        again.keys[0].offset = 77;
        table.add(&again);
        table.add(&batch("a", 0..1, DAY));
        table.add(&batch("a", 1..2, 6 * DAY));
        assert_eq!(table.get(id(0), 3 * DAY).unwrap().offset, 77);
    }

    #[test]
    fn a_snapshot_gives_the_same_keys_in_the_same_order_of_eviction() {
        let mut first = table(100);
        first.add(&batch("quiet", 0..10, DAY));
        first.add(&batch("flood", 100..300, DAY));
        let mut second = table(100);
        let mut cursor = first.start_snapshot();
        let mut is_last = false;
        while !is_last {
            let batch = first.read_snapshot(&mut cursor, 7);
            is_last = batch.is_last;
            second.add(&batch);
        }
        for table in [&mut first, &mut second] {
            table.add(&batch("flood", 300..320, DAY));
            table.add(&batch("flood", 300..320, DAY));
        }
        let all = |table: &KeyTable| Vec::from_iter((0..320).filter_map(|number| table.get(id(number), DAY)));
        assert_eq!(all(&first).len(), 100);
        assert_eq!(all(&first), all(&second));
    }
}

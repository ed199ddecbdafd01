//! The keys that a worker's open transaction has accepted, and its claim to them.

use std::hash::BuildHasher;
use std::sync::Arc;

use dropgate_records::{BatchLabel, KeyBatch, KeyId, KeySource, StoredKey};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::Mutex;

use super::memory::{ClaimOutcome, KeyMemory, KeyWait};
use super::table::Accepted;

/// A drop that is remembered if it is accepted.
#[derive(Clone, Copy)]
pub(in crate::core) struct NewKey {
    pub key: StoredKey,
    pub source: KeySource,
}

pub(in crate::core) struct UncommittedKeys {
    pub memory: Arc<Mutex<KeyMemory>>,
    accepted: KeyBatch,
    /// The index among the accepted keys of each id's last.
    indexes: HashTable<u32>,
    hasher: RandomState,
    /// The number of accepted keys that are on their way to the log.
    claimed: usize,
    claim: Option<BatchLabel>,
}

impl UncommittedKeys {
    pub fn new(memory: Arc<Mutex<KeyMemory>>) -> Self {
        Self {
            memory,
            accepted: KeyBatch::default(),
            indexes: HashTable::new(),
            hasher: RandomState::default(),
            claimed: 0,
            claim: None,
        }
    }

    /// The drop with this id that this transaction or a committed one has accepted.
    #[inline]
    pub(super) fn look_up(&self, id: KeyId, staged_at: u32) -> Result<Option<Accepted>, KeyWait> {
        let memory = self.memory.lock();
        if let Some(index) = self.index_of(id)
            && let key = &self.accepted.keys[index]
            && memory.is_within_window(key.staged_at, staged_at)
        {
            let source = self.accepted.sources[key.source as usize];
            return Ok(Some(Accepted { body_digest: key.body_digest, source, offset: key.offset }));
        }
        memory.look_up(id, staged_at, self.claim)
    }

    #[inline]
    fn index_of(&self, id: KeyId) -> Option<usize> {
        let is_same_id = |index: &u32| self.accepted.keys[*index as usize].id == id;
        self.indexes.find(self.hasher.hash_one(id), is_same_id).map(|index| *index as usize)
    }

    #[inline]
    pub fn add(&mut self, NewKey { key, source }: NewKey) {
        let Self { accepted, indexes, hasher, .. } = self;
        let id_at = |index: &u32| accepted.keys[*index as usize].id;
        let entry = indexes.entry(
            hasher.hash_one(key.id),
            |index| id_at(index) == key.id,
            |index| hasher.hash_one(id_at(index)),
        );
        entry.insert(accepted.keys.len() as u32);
        self.accepted.push(key, source);
    }

    /// The values for the log that are full. They go ahead of the commit, which then has less to wait for.
    #[inline]
    pub fn take_full_batches(&mut self, max_bytes: usize) -> Vec<Vec<u8>> {
        let capacity = KeyBatch::capacity(max_bytes);
        let mut values = Vec::new();
        while self.accepted.keys.len() - self.claimed > capacity {
            values.push(self.take_batch(capacity));
        }
        values
    }

    /// The remaining values for the log. There are none if no key was accepted.
    pub fn take_last_batches(&mut self, max_bytes: usize) -> Vec<Vec<u8>> {
        let mut values = self.take_full_batches(max_bytes);
        if self.accepted.keys.len() > self.claimed {
            values.push(self.take_batch(self.accepted.keys.len() - self.claimed));
        }
        values
    }

    fn take_batch(&mut self, count: usize) -> Vec<u8> {
        let label = *self.claim.get_or_insert_with(|| self.memory.lock().open_claim());
        let KeyBatch { keys, sources, .. } = &self.accepted;
        let end = self.claimed + count;
        let mut batch = KeyBatch { label, is_last: end == keys.len(), ..KeyBatch::default() };
        batch.keys.reserve(count);
        for key in &keys[self.claimed..end] {
            batch.push(*key, sources[key.source as usize]);
        }
        self.claimed = end;
        batch.to_bytes()
    }

    /// What the transaction must wait for before it commits. `None` until its last batch has been taken.
    pub fn open_wait(&self) -> Option<KeyWait> {
        self.claim.filter(|_| self.claimed == self.accepted.keys.len()).map(|label| KeyWait::Claim(label.number))
    }

    /// Forgets the transaction's keys, and gives the outcome of its claim if it has made one.
    pub fn finish(&mut self) -> Option<ClaimOutcome> {
        let used = self.indexes.len();
        self.indexes.clear();
        self.indexes.shrink_to(2 * used, |_| unreachable!("the table is empty"));
        self.accepted.sources.clear();
        self.accepted.keys.clear();
        self.accepted.keys.shrink_to(2 * used);
        self.claimed = 0;
        self.claim.take().map(|label| self.memory.lock().close_claim(label.number))
    }
}

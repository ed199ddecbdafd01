//! The keys that a worker's open transaction has accepted, and its claim to them.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::Arc;

use dropgate_records::{KeyBatch, KeyId, KeySource, StoredKey};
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
    claim: Option<u64>,
}

impl UncommittedKeys {
    pub fn new(memory: Arc<Mutex<KeyMemory>>) -> Self {
        Self {
            memory,
            accepted: KeyBatch::default(),
            indexes: HashTable::new(),
            hasher: RandomState::default(),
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
        memory.look_up(id, staged_at)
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

    /// Starts the claim, and gives the values to append to the log. There are none if no key was accepted.
    pub fn open_claim(&mut self, max_bytes: usize) -> Vec<Vec<u8>> {
        let mut values = Vec::new();
        if self.indexes.is_empty() {
            return values;
        }
        let label = self.memory.lock().open_claim();
        self.claim = Some(label.number);
        let KeyBatch { keys, sources, .. } = &self.accepted;
        let mut keys = Cow::from(keys);
        if keys.len() > self.indexes.len() {
            // A drop has come again after its window. With both keys, the claim would lose to itself.
            let last_keys = keys.iter().enumerate().filter(|(index, key)| self.index_of(key.id) == Some(*index));
            keys = last_keys.map(|(_, key)| *key).collect();
        }
        let mut chunks = keys.chunks(KeyBatch::capacity(max_bytes)).peekable();
        while let Some(chunk) = chunks.next() {
            let mut batch = KeyBatch { label, is_last: chunks.peek().is_none(), ..KeyBatch::default() };
            batch.keys.reserve(chunk.len());
            for key in chunk {
                batch.push(*key, sources[key.source as usize]);
            }
            values.push(batch.to_bytes());
        }
        values
    }

    /// What the transaction must wait for before it commits.
    pub fn open_wait(&self) -> Option<KeyWait> {
        self.claim.map(KeyWait::Claim)
    }

    /// Forgets the transaction's keys, and gives the outcome of its claim if it has made one.
    pub fn finish(&mut self) -> Option<ClaimOutcome> {
        let used = self.indexes.len();
        self.indexes.clear();
        self.indexes.shrink_to(2 * used, |_| unreachable!("the table is empty"));
        self.accepted.sources.clear();
        self.accepted.keys.clear();
        self.accepted.keys.shrink_to(2 * used);
        self.claim.take().map(|number| self.memory.lock().close_claim(number))
    }
}

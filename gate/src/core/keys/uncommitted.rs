//! The keys that a worker's open transaction has accepted, and its claim to them.

use std::sync::Arc;

use dropgate_records::{KeyBatch, KeyId, KeySource, StoredKey};
use foldhash::HashMap;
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
    /// By id: its index among the accepted keys.
    indexes: HashMap<KeyId, u32>,
    claim: Option<u64>,
}

impl UncommittedKeys {
    pub fn new(memory: Arc<Mutex<KeyMemory>>) -> Self {
        Self { memory, accepted: KeyBatch::default(), indexes: HashMap::default(), claim: None }
    }

    /// The drop with this id that this transaction or a committed one has accepted.
    #[inline]
    pub(super) fn look_up(&self, id: KeyId, staged_at: u32) -> Result<Option<Accepted>, KeyWait> {
        let memory = self.memory.lock();
        if let Some(index) = self.indexes.get(&id)
            && let key = &self.accepted.keys[*index as usize]
            && memory.is_within_window(key.staged_at, staged_at)
        {
            let source = self.accepted.sources[key.source as usize];
            return Ok(Some(Accepted { body_digest: key.body_digest, source, offset: key.offset }));
        }
        memory.look_up(id, staged_at)
    }

    #[inline]
    pub fn add(&mut self, NewKey { key, source }: NewKey) {
        self.indexes.insert(key.id, self.accepted.keys.len() as u32);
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
        let KeyBatch { keys, sources, .. } = &mut self.accepted;
        if keys.len() > self.indexes.len() {
            // A drop has come again after its window. With both keys, the claim would lose to itself.
            let mut index = 0;
            keys.retain(|key| {
                index += 1;
                self.indexes[&key.id] == index - 1
            });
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
        self.indexes.shrink_to(2 * used);
        self.accepted.sources.clear();
        self.accepted.keys.clear();
        self.accepted.keys.shrink_to(2 * used);
        self.claim.take().map(|number| self.memory.lock().close_claim(number))
    }
}

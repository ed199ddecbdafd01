//! The batches of the log whose transactions may still be open.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use dropgate_records::{BatchLabel, KeyBatch, KeyId};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::lookahead::{GROUP, hash_ids, warm};

struct Batch {
    offset: i64,
    label: BatchLabel,
    keys: usize,
}

#[derive(Clone, Copy)]
struct Claim {
    id: KeyId,
    /// The number of the last batch that has the id. Batches are numbered in the log's order, and the numbers wrap.
    batch: u32,
}

#[derive(Default)]
pub(super) struct UnsettledBatches {
    batches: VecDeque<Batch>,
    /// The number of the first of them.
    first_number: u32,
    keys: usize,
    /// The highest that their number has been since it was 0.
    peak_keys: usize,
    /// The number of neighbouring batches whose labels differ.
    label_changes: usize,
    /// The claims of batches that have settled are removed only in bulk.
    claims: HashTable<Claim>,
    hasher: RandomState,
}

impl UnsettledBatches {
    pub fn keys(&self) -> usize {
        self.keys
    }

    pub fn oldest_offset(&self) -> Option<i64> {
        self.batches.front().map(|oldest| oldest.offset)
    }

    /// The offset of the last batch that has this id. The caller's `own` transaction must not have it.
    #[inline]
    pub fn claimed_at(&self, id: KeyId, own: Option<BatchLabel>) -> Option<i64> {
        if Some(self.batches.front()?.label) == own && self.label_changes == 0 {
            return None;
        }
        let claim = self.claims.find(self.hasher.hash_one(id), |claim| claim.id == id)?;
        self.batches.get(claim.batch.wrapping_sub(self.first_number) as usize).map(|batch| batch.offset)
    }

    /// True if another transaction has any of its keys.
    pub fn add(&mut self, offset: i64, batch: &KeyBatch) -> bool {
        let Self { batches, claims, hasher, first_number, .. } = self;
        let number = first_number.wrapping_add(batches.len() as u32);
        let rehash = |claim: &Claim| hasher.hash_one(claim.id);
        let mut is_contested = false;
        claims.reserve(batch.keys.len(), rehash);
        for group in batch.keys.chunks(GROUP) {
            let hashes = hash_ids(hasher, group);
            warm(claims, &hashes);
            for (key, hash) in group.iter().zip(hashes) {
                let entry = claims.entry(hash, |claim| claim.id == key.id, rehash);
                // One transaction has a key twice if its drop has come again after its window.
                if let Entry::Occupied(earlier) = &entry
                    && let Some(earlier) = batches.get(earlier.get().batch.wrapping_sub(*first_number) as usize)
                {
                    is_contested |= earlier.label != batch.label;
                }
                entry.insert(Claim { id: key.id, batch: number });
            }
        }
        self.label_changes += usize::from(self.batches.back().is_some_and(|last| last.label != batch.label));
        self.batches.push_back(Batch { offset, label: batch.label, keys: batch.keys.len() });
        self.keys += batch.keys.len();
        self.peak_keys = self.peak_keys.max(self.keys);
        is_contested
    }

    pub fn remove_before(&mut self, offset: i64) {
        if self.batches.back().is_some_and(|newest| newest.offset < offset) {
            return self.clear();
        }
        while let Some(batch) = self.batches.pop_front_if(|oldest| oldest.offset < offset) {
            self.first_number = self.first_number.wrapping_add(1);
            self.keys -= batch.keys;
            self.label_changes -= usize::from(self.batches.front().is_some_and(|next| next.label != batch.label));
        }
        if self.claims.len() > 4 * self.keys {
            self.claims.retain(|claim| (claim.batch.wrapping_sub(self.first_number) as usize) < self.batches.len());
        }
    }

    pub fn clear(&mut self) {
        self.batches.clear();
        self.keys = 0;
        self.label_changes = 0;
        self.claims.clear();
        self.claims.shrink_to(std::mem::take(&mut self.peak_keys), |_| unreachable!("the table is empty"));
    }
}

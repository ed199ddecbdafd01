//! Reading ahead in a large hash table, so that the cache misses of several keys overlap.

use std::hash::BuildHasher;

use dropgate_records::StoredKey;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// The number of keys that are read ahead together.
pub(super) const GROUP: usize = 64;

#[inline]
pub(super) fn hash_ids(hasher: &RandomState, keys: &[StoredKey]) -> Vec<u64> {
    keys.iter().map(|key| hasher.hash_one(key.id)).collect()
}

/// Reads the table at these hashes in one tight loop.
#[inline]
pub(super) fn warm<T: Copy>(table: &HashTable<T>, hashes: &[u64]) {
    for hash in hashes {
        std::hint::black_box(table.iter_hash(*hash).next().copied());
    }
}

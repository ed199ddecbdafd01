//! The `drop_id`s that a fix has set. An id stands for one drop, so different drops must not get the same.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

#[derive(Default)]
pub(super) struct NewDropIds {
    /// For a hash of each contract and new id: a hash of what identified its drop before.
    owners: HashMap<u64, u64>,
    hasher: RandomState,
}

impl NewDropIds {
    /// False if a different drop was given `new_id` already. `old_identity` is the drop's old id, or else its bytes.
    pub fn claim(&mut self, contract: &str, new_id: &str, old_identity: &[u8]) -> bool {
        let owner = self.hasher.hash_one(old_identity);
        *self.owners.entry(self.hasher.hash_one((contract, new_id))).or_insert(owner) == owner
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_retries_of_one_drop_may_share_a_new_id() {
        let mut ids = NewDropIds::default();
        assert!(ids.claim("note", "new", b"first"));
        assert!(ids.claim("note", "new", b"first"));
        assert!(ids.claim("other", "new", b"second"));
        assert!(!ids.claim("note", "new", b"second"));
    }
}

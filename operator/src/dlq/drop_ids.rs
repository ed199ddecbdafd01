//! The `drop_id`s that a fix has set. Readers skip an id that they have seen, so different drops must not get the same.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use dropgate_consumer::recent::Identity;

#[derive(Default)]
pub(super) struct NewDropIds {
    /// For each new id: a hash of what identified its drop before.
    owners: HashMap<Identity, u64>,
    hasher: RandomState,
}

impl NewDropIds {
    /// False if a different drop was given `new_id` already. `old_identity` is the drop's old id, or else its bytes.
    pub fn claim(&mut self, contract: &str, new_id: &str, old_identity: &[u8]) -> bool {
        let owner = self.hasher.hash_one(old_identity);
        *self.owners.entry(Identity::of(contract, new_id)).or_insert(owner) == owner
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

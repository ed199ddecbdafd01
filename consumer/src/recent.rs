//! Recognising a producer's retry: a record whose contract, `drop_id` and body were seen shortly before.

use std::collections::VecDeque;

use dropgate_schemas::Contract;
use dropgate_schemas::binding::Decoded;
use foldhash::HashSet;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

const MAX_RECORDS: usize = 100_000;
/// A reader fetches the window again when it takes a partition over, which is why bytes count too.
const MAX_BYTES: usize = 64 << 20;
const MIN_RECORDS: usize = 16;

/// A 128-bit hash of a contract's name, a `drop_id` and the digest of a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity([u64; 2]);

impl Identity {
    pub fn of(contract: &str, drop_id: &str, body_digest: u64) -> Self {
        let hash = xxh3_128_with_seed(drop_id.as_bytes(), xxh3_64_with_seed(contract.as_bytes(), body_digest));
        Self([hash as u64, (hash >> 64) as u64])
    }

    /// `None` for a drop without a `drop_id`, which is never a retry.
    pub fn of_drop(contract: &Contract, drop: Decoded<'_>) -> Option<Self> {
        contract.drop_id(drop).map(|drop_id| Self::of(&contract.name, &drop_id, contract.body_digest(drop)))
    }
}

struct Entry {
    offset: i64,
    size: usize,
    /// `None` for a retry too, so that an identity leaves the window with its first record.
    identity: Option<Identity>,
}

/// The window of one partition's latest records, within which retries are recognised.
#[derive(Default)]
pub struct Recent {
    entries: VecDeque<Entry>,
    identities: HashSet<Identity>,
    bytes: usize,
    is_unbounded: bool,
}

impl Recent {
    /// A window that forgets nothing.
    pub fn unbounded() -> Self {
        Self { is_unbounded: true, ..Self::default() }
    }

    /// True if a record with this identity would be a retry.
    pub fn contains(&self, identity: Option<Identity>) -> bool {
        identity.is_some_and(|identity| self.identities.contains(&identity))
    }

    /// Adds the next record, and is true if that is a retry.
    pub fn push(&mut self, offset: i64, size: usize, identity: Option<Identity>) -> bool {
        let is_retry = identity.is_some_and(|identity| !self.identities.insert(identity));
        self.entries.push_back(Entry { offset, size, identity: if is_retry { None } else { identity } });
        self.bytes += size;
        while self.is_overfull()
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.size;
            if let Some(identity) = oldest.identity {
                self.identities.remove(&identity);
            }
        }
        is_retry
    }

    pub fn first_offset(&self) -> Option<i64> {
        self.entries.front().map(|entry| entry.offset)
    }

    fn is_overfull(&self) -> bool {
        let max_records = if self.bytes > MAX_BYTES { MIN_RECORDS } else { MAX_RECORDS };
        !self.is_unbounded && self.entries.len() > max_records
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(number: i64) -> Option<Identity> {
        Some(Identity::of("c", &number.to_string(), 0))
    }

    #[test]
    fn the_window_ends_at_its_records_or_its_bytes() {
        for (size, kept) in [(200, 100_000), (1 << 20, 64), (90 << 20, 16)] {
            let mut recent = Recent::default();
            for offset in 0..kept + 5 {
                recent.push(offset, size, identity(offset));
            }
            assert_eq!([4, 5, kept + 4].map(|offset| recent.contains(identity(offset))), [false, true, true]);
            assert_eq!(recent.first_offset(), Some(5));
        }
    }

    #[test]
    fn only_the_same_id_and_body_in_the_same_contract_is_a_retry() {
        let mut recent = Recent::default();
        let other_contract = Some(Identity::of("d", "1", 0));
        let other_body = Some(Identity::of("c", "1", 7));
        let records = [identity(1), identity(1), identity(2), other_contract, other_body, None, None];
        let are_retries = records.map(|identity| recent.push(0, 1, identity));
        assert_eq!(are_retries, [false, true, false, false, false, false, false]);
    }

    #[test]
    fn an_unbounded_window_forgets_nothing() {
        let mut recent = Recent::unbounded();
        for offset in 0..100 {
            recent.push(offset, MAX_BYTES, identity(offset));
        }
        assert!(recent.contains(identity(0)));
    }
}

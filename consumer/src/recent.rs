//! The drops of one partition whose retries are recognised.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// A reader fetches the window again when it takes a partition over, which is why bytes count too.
const MAX_RECORDS: usize = 100_000;
const MAX_BYTES: usize = 64 << 20;
const MIN_RECORDS: usize = 16;

/// A contract's name and a `drop_id`, in 128 bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity([u64; 2]);

impl Identity {
    pub fn of(contract: &str, drop_id: &str) -> Self {
        Self([0u8, 1].map(|half| BuildHasherDefault::<DefaultHasher>::new().hash_one((half, contract, drop_id))))
    }
}

#[derive(Default)]
pub struct Recent {
    /// Each record's offset and size, and its identity if it was the first to have it.
    records: VecDeque<(i64, usize, Option<Identity>)>,
    identities: HashSet<Identity>,
    bytes: usize,
}

impl Recent {
    pub fn contains(&self, identity: Option<Identity>) -> bool {
        identity.is_some_and(|identity| self.identities.contains(&identity))
    }

    pub fn push(&mut self, offset: i64, size: usize, identity: Option<Identity>) {
        self.records.push_back((offset, size, identity.filter(|identity| self.identities.insert(*identity))));
        self.bytes += size;
        while self.records.len() > if self.bytes > MAX_BYTES { MIN_RECORDS } else { MAX_RECORDS }
            && let Some((_, size, identity)) = self.records.pop_front()
        {
            self.bytes -= size;
            identity.map(|identity| self.identities.remove(&identity));
        }
    }

    pub fn first_offset(&self) -> Option<i64> {
        self.records.front().map(|(offset, ..)| *offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_ends_at_its_records_or_its_bytes() {
        for (size, kept) in [(200, 100_000), (1 << 20, 64), (90 << 20, 16)] {
            let (mut recent, identity) =
                (Recent::default(), |offset: i64| Some(Identity::of("c", &offset.to_string())));
            (0..kept + 5).for_each(|offset| recent.push(offset, size, identity(offset)));
            assert_eq!([4, 5, kept + 4].map(|offset| recent.contains(identity(offset))), [false, true, true]);
            assert_eq!(recent.first_offset(), Some(5));
        }
    }
}

//! The search for the record that a broker refuses, when it says only that a batch was bad.

use std::collections::BTreeMap;

/// After a refusal, the records of the failed transaction go in smaller and smaller transactions, and at last alone.
#[derive(Default)]
pub(super) struct Bisection {
    /// By partition: the offset before which records are suspect.
    suspect_until: BTreeMap<i32, i64>,
    max_records: usize,
}

impl Bisection {
    /// The search after a transaction of this many records, which reached these offsets, was refused.
    pub fn after_refusal(records: usize, reached: impl IntoIterator<Item = (i32, i64)>) -> Self {
        Self { suspect_until: reached.into_iter().collect(), max_records: (records / 8).max(1) }
    }

    /// The same after a transaction has lost one of its keys to another. That key is known from then on, so halving
    /// only makes a further loss less likely. Many small transactions would let the backlog grow.
    pub fn after_lost_key(records: usize, reached: impl IntoIterator<Item = (i32, i64)>) -> Self {
        Self { suspect_until: reached.into_iter().collect(), max_records: records.div_ceil(2).max(1) }
    }

    /// The size of the largest transaction that this record may be added to, itself included.
    #[inline]
    pub fn max_records(&self, partition: i32, offset: i64) -> usize {
        let is_suspect = self.suspect_until.get(&partition).is_some_and(|until| offset < *until);
        if is_suspect { self.max_records } else { usize::MAX }
    }
}

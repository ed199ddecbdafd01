//! Finds the record that a broker refuses, when all it says is that a batch was bad.

use std::collections::BTreeMap;

/// After a refusal, the records of the failed transaction go in smaller and smaller transactions, and at last alone.
#[derive(Default)]
pub(crate) struct Caution {
    /// By partition: the offset before which records are suspect.
    until: BTreeMap<i32, i64>,
    /// The most records in a transaction that holds a suspect.
    most: usize,
}

impl Caution {
    /// A transaction of this many records, which reached these offsets, was refused.
    pub fn after_refusal(records: usize, reached: impl IntoIterator<Item = (i32, i64)>) -> Self {
        Self { until: reached.into_iter().collect(), most: (records / 8).max(1) }
    }

    /// The most records that may share this record's transaction, itself included.
    #[inline]
    pub fn limit(&self, partition: i32, offset: i64) -> usize {
        if self.until.get(&partition).is_some_and(|until| offset < *until) { self.most } else { usize::MAX }
    }
}

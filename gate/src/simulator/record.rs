//! A staged record that is cheap to fetch, however large it claims to be.

use std::ffi::CStr;
use std::rc::Rc;

use dropgate_records::{OwnedRecord, RecordView};

#[derive(Clone)]
pub(super) struct SimRecord {
    pub inner: Rc<OwnedRecord>,
    pub claimed_size: usize,
}

/// The number of the staged record with this key, or with this token for its verdict.
pub(super) fn number_in(key: &[u8]) -> usize {
    str::from_utf8(key).unwrap().parse().unwrap()
}

impl RecordView for SimRecord {
    fn partition(&self) -> i32 {
        self.inner.partition
    }

    fn offset(&self) -> i64 {
        self.inner.offset
    }

    fn timestamp(&self) -> i64 {
        self.inner.timestamp
    }

    fn broker_timestamp(&self) -> Option<i64> {
        self.inner.broker_timestamp()
    }

    fn key(&self) -> Option<&[u8]> {
        self.inner.key()
    }

    fn value(&self) -> Option<&[u8]> {
        self.inner.value()
    }

    fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.inner.headers()
    }

    fn has_header_named_exactly(&self, name: &CStr) -> bool {
        self.inner.has_header_named_exactly(name)
    }

    fn has_too_many_headers(&self) -> bool {
        false
    }

    fn size(&self) -> usize {
        self.claimed_size
    }
}

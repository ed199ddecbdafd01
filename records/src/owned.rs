//! A record that needs no Kafka client, for tests, simulations and the drops that a stage holds.

use std::ffi::CStr;

use crate::{MAX_HEADERS, RecordView};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OwnedRecord {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    /// Whether the broker set the timestamp.
    pub is_log_append_time: bool,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl OwnedRecord {
    /// A copy that does not keep the fetch that the record came in. Header names become text.
    pub fn copy_of(record: &impl RecordView) -> Self {
        let header =
            |(name, value): (&[u8], Option<&[u8]>)| (String::from_utf8_lossy(name).into(), value.map(Into::into));
        Self {
            partition: record.partition(),
            offset: record.offset(),
            timestamp: record.timestamp(),
            is_log_append_time: record.broker_timestamp().is_some(),
            key: record.key().map(Into::into),
            value: record.value().map(Into::into),
            headers: record.headers().map(header).collect(),
        }
    }

    #[must_use]
    pub fn with_header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), Some(value.into())));
        self
    }
}

impl RecordView for OwnedRecord {
    fn partition(&self) -> i32 {
        self.partition
    }

    fn offset(&self) -> i64 {
        self.offset
    }

    fn timestamp(&self) -> i64 {
        self.timestamp
    }

    fn broker_timestamp(&self) -> Option<i64> {
        self.is_log_append_time.then_some(self.timestamp)
    }

    fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let shown = if self.has_too_many_headers() { &[] } else { self.headers.as_slice() };
        shown.iter().map(|(name, value)| {
            let before_nul = name.split('\0').next().unwrap_or_default();
            (before_nul.as_bytes(), value.as_deref())
        })
    }

    fn has_header_named_exactly(&self, name: &CStr) -> bool {
        self.headers.iter().any(|(found, _)| found.as_bytes() == name.to_bytes())
    }

    fn has_too_many_headers(&self) -> bool {
        self.headers.len() > MAX_HEADERS
    }
}

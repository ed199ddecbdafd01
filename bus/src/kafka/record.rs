//! A fetched record, read in place.

use std::cell::LazyCell;
use std::ffi::CStr;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use dropgate_schemas::{Code, SCHEMA_ID_HEADER, SchemaId, Violation, unframe};
use rdkafka::bindings as c;
use rdkafka::types::RDKafkaRespErr::{self, RD_KAFKA_RESP_ERR__NOENT as NOT_THERE, RD_KAFKA_RESP_ERR_NO_ERROR as OK};

use super::fetcher::Client;
use super::headers::{Headers, bytes, entries};
use crate::{Lineage, Origin, Refusal, header};

/// librdkafka reads up to 100,000 headers, and its readers must still see the gate's own.
const MAX_HEADERS: usize = 99_990;

pub struct Record {
    message: NonNull<c::rd_kafka_message_t>,
    /// Null if there are none, or too many.
    headers: *const c::rd_kafka_headers_t,
    too_many_headers: bool,
    /// The message points into the client's buffers.
    _client: Arc<Client>,
}

// SAFETY: a fetched message belongs to whoever holds it, and any thread may destroy it.
unsafe impl Send for Record {}

impl Record {
    /// # Safety
    /// `message` came from `client`, and nothing else destroys it.
    #[inline]
    pub(super) unsafe fn own(message: NonNull<c::rd_kafka_message_t>, client: Arc<Client>) -> Self {
        let mut headers = ptr::null_mut();
        // SAFETY: the message is live, and keeps the header list that this parses.
        let too_many_headers = unsafe {
            match message.as_ref().err {
                OK => match c::rd_kafka_message_headers(message.as_ptr(), &mut headers) {
                    OK => c::rd_kafka_header_cnt(headers) > MAX_HEADERS,
                    outcome => outcome != NOT_THERE,
                },
                _ => false,
            }
        };
        Self {
            message,
            headers: if too_many_headers { ptr::null() } else { headers },
            too_many_headers,
            _client: client,
        }
    }

    #[inline]
    fn message(&self) -> &c::rd_kafka_message_t {
        // SAFETY: ours until we are dropped.
        unsafe { self.message.as_ref() }
    }

    /// librdkafka delivers the end of a partition and fetch errors as messages too.
    #[inline]
    pub(super) fn error(&self) -> RDKafkaRespErr {
        self.message().err
    }

    #[inline]
    pub fn partition(&self) -> i32 {
        self.message().partition
    }

    #[inline]
    pub fn offset(&self) -> i64 {
        self.message().offset
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message holds its key.
        unsafe { bytes(self.message().key, self.message().key_len) }
    }

    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: the message holds its value.
        unsafe { bytes(self.message().payload, self.message().len) }
    }

    /// Milliseconds since 1970.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.typed_timestamp().0
    }

    /// The timestamp, if the broker set it rather than the producer.
    pub fn broker_timestamp(&self) -> Option<i64> {
        let (timestamp, kind) = self.typed_timestamp();
        (kind == c::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME).then_some(timestamp)
    }

    #[inline]
    fn typed_timestamp(&self) -> (i64, c::rd_kafka_timestamp_type_t) {
        let mut kind = c::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
        // SAFETY: the message is live.
        (unsafe { c::rd_kafka_message_timestamp(self.message.as_ptr(), &mut kind) }, kind)
    }

    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        // SAFETY: the message holds its headers, and nothing changes them.
        unsafe { entries(self.headers) }.map(|(name, value)| (name.to_bytes(), value))
    }

    /// The value of the last header of this name.
    #[inline]
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers().filter(|(found, _)| *found == name.as_bytes()).last()?.1
    }

    /// Where a sink record or a dead letter stood in staging.
    pub fn origin(&self) -> Option<Origin> {
        str::from_utf8(self.header(header::ORIGIN)?).ok()?.parse().ok()
    }

    /// The replays that led to a sink record. On a staged record it is only a claim.
    pub fn lineage(&self) -> Option<Lineage> {
        serde_json::from_slice(self.header(header::REPLAY)?).ok()
    }

    /// The operators whose replays have changed a sink record.
    pub fn mended_by(&self) -> Vec<String> {
        self.lineage().map(|lineage| lineage.mended_by).unwrap_or_default()
    }

    /// Why a dead letter was refused.
    pub fn refusal(&self) -> Option<Refusal> {
        serde_json::from_slice(self.header(header::REFUSAL)?).ok()
    }

    /// The warn-mode rules that a sink record broke.
    pub fn warnings(&self) -> Vec<String> {
        let rules = self.header(header::WARNINGS).map(String::from_utf8_lossy);
        rules.iter().flat_map(|rules| rules.split(',')).map(Into::into).collect()
    }

    /// Whether there are too many headers to read, so that no copy of the record is whole.
    pub fn has_too_many_headers(&self) -> bool {
        self.too_many_headers
    }

    /// The headers that are not Dropgate's own.
    pub fn users_headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.headers().filter(|(name, _)| !name.starts_with(header::PREFIX.as_bytes()))
    }

    /// A copy of the headers, without Dropgate's own.
    #[inline]
    pub fn foreign_headers(&self) -> Headers {
        // SAFETY: the message holds its headers.
        unsafe { Headers::copy_without(self.headers, header::PREFIX) }
    }

    /// The bytes of key, value and headers, with room for the lengths between them.
    #[inline]
    pub fn size(&self) -> usize {
        let headers: usize = self.headers().map(|(name, value)| name.len() + value.map_or(0, <[u8]>::len) + 6).sum();
        self.message().key_len + self.message().len + headers
    }

    /// The schema id and the Avro datum; `None` for a null value.
    #[inline]
    pub fn unframe(&self) -> Result<Option<(SchemaId, &[u8])>, Violation> {
        if self.too_many_headers {
            return Err(Violation::new(
                Code::LimitExceeded,
                "",
                format!("needs to have at most {MAX_HEADERS} headers"),
            ));
        }
        let ids = self.headers().filter(|(name, _)| *name == SCHEMA_ID_HEADER.as_bytes());
        // A name with a NUL after ours is this header to C clients and another to Java. Such a frame is bad.
        let is_exact = LazyCell::new(|| self.has_header_named_exactly(c"__value_schema_id"));
        let ids = ids.map(|(_, value)| value.filter(|_| *is_exact));
        self.value().map(|value| unframe(value, ids)).transpose()
    }

    fn has_header_named_exactly(&self, name: &CStr) -> bool {
        let (mut value, mut length) = (ptr::null(), 0);
        // SAFETY: only called while visiting the headers, so the list is there.
        unsafe { c::rd_kafka_header_get(self.headers, 0, name.as_ptr(), &mut value, &mut length) == OK }
    }
}

impl Drop for Record {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: ours, and the client is still there.
        unsafe { c::rd_kafka_message_destroy(self.message.as_ptr()) }
    }
}

//! A fetched record, read in place.

use std::ffi::CStr;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use dropgate_records::{MAX_HEADERS, RecordView, header};
use rdkafka::bindings as c;
use rdkafka::types::RDKafkaRespErr::{self, RD_KAFKA_RESP_ERR__NOENT as NOT_THERE, RD_KAFKA_RESP_ERR_NO_ERROR as OK};

use super::consumer_client::ConsumerClient;
use super::ffi::bytes;
use super::headers::{Headers, entries};

pub struct Record {
    message: NonNull<c::rd_kafka_message_t>,
    /// Null if there are none, or too many.
    headers: *const c::rd_kafka_headers_t,
    too_many_headers: bool,
    has_users_headers: bool,
    /// The [`length_bit`]s of its headers' names.
    name_lengths: u32,
    /// The message points into the client's buffers.
    _client: Arc<ConsumerClient>,
}

// SAFETY: a fetched message belongs to whoever holds it, and any thread may destroy it.
unsafe impl Send for Record {}

#[inline]
fn length_bit(length: usize) -> u32 {
    1 << length.min(31)
}

impl Record {
    /// # Safety
    /// `message` came from `client`, and nothing else destroys it.
    #[inline]
    pub(super) unsafe fn own(message: NonNull<c::rd_kafka_message_t>, client: Arc<ConsumerClient>) -> Self {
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
        let headers = if too_many_headers { ptr::null() } else { headers };
        let mut has_users_headers = false;
        let mut name_lengths = 0;
        // SAFETY: the message holds its headers.
        for (name, _) in unsafe { entries(headers) } {
            has_users_headers |= !name.to_bytes().starts_with(header::PREFIX.as_bytes());
            name_lengths |= length_bit(name.count_bytes());
        }
        Self { message, headers, too_many_headers, has_users_headers, name_lengths, _client: client }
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
    fn typed_timestamp(&self) -> (i64, c::rd_kafka_timestamp_type_t) {
        let mut kind = c::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
        // SAFETY: the message is live.
        let timestamp = unsafe { c::rd_kafka_message_timestamp(self.message.as_ptr(), &mut kind) };
        (timestamp, kind)
    }

    /// A copy of the headers, without Dropgate's own.
    #[inline]
    pub fn copy_users_headers(&self) -> Headers {
        if !self.has_users_headers {
            return Headers::default();
        }
        // SAFETY: the message holds its headers.
        unsafe { Headers::copy_without(self.headers, header::PREFIX) }
    }
}

impl RecordView for Record {
    #[inline]
    fn partition(&self) -> i32 {
        self.message().partition
    }

    #[inline]
    fn offset(&self) -> i64 {
        self.message().offset
    }

    #[inline]
    fn timestamp(&self) -> i64 {
        let (timestamp, _) = self.typed_timestamp();
        timestamp
    }

    fn broker_timestamp(&self) -> Option<i64> {
        let (timestamp, kind) = self.typed_timestamp();
        (kind == c::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME).then_some(timestamp)
    }

    #[inline]
    fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message holds its key.
        unsafe { bytes(self.message().key, self.message().key_len) }
    }

    #[inline]
    fn value(&self) -> Option<&[u8]> {
        // SAFETY: the message holds its value.
        unsafe { bytes(self.message().payload, self.message().len) }
    }

    #[inline]
    fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        // SAFETY: the message holds its headers, and nothing changes them.
        unsafe { entries(self.headers) }.map(|(name, value)| (name.to_bytes(), value))
    }

    #[inline]
    fn may_have_header(&self, name: &str) -> bool {
        self.name_lengths & length_bit(name.len()) != 0
    }

    fn has_header_named_exactly(&self, name: &CStr) -> bool {
        let mut value = ptr::null();
        let mut length = 0;
        // SAFETY: the list is there, and the message holds it.
        !self.headers.is_null()
            && unsafe { c::rd_kafka_header_get(self.headers, 0, name.as_ptr(), &mut value, &mut length) == OK }
    }

    #[inline]
    fn has_too_many_headers(&self) -> bool {
        self.too_many_headers
    }
}

impl Drop for Record {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: ours, and the client is still there.
        unsafe { c::rd_kafka_message_destroy(self.message.as_ptr()) }
    }
}

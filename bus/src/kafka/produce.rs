//! Handing one record to librdkafka.

use std::ffi::c_void;
use std::ptr;

use rdkafka::bindings::{self as c, rd_kafka_vtype_t::*};
use rdkafka::error::RDKafkaErrorCode;

use super::headers::Headers;

/// The partition that leaves the choice to librdkafka.
pub(super) const ANY_PARTITION: i32 = -1;

/// A record whose key and value are borrowed, or owned while it is held back.
pub(super) struct Outgoing<B> {
    pub partition: i32,
    pub key: Option<B>,
    pub value: Option<B>,
    /// 0 means now.
    pub timestamp: i64,
    pub headers: Headers,
}

impl<B: AsRef<[u8]>> Outgoing<B> {
    pub fn into_owned(self) -> Outgoing<Vec<u8>> {
        let Self { partition, key, value, timestamp, headers } = self;
        let own = |bytes: B| bytes.as_ref().to_vec();
        Outgoing { partition, key: key.map(own), value: value.map(own), timestamp, headers }
    }

    /// `opaque` comes back with the delivery report, unless this fails.
    ///
    /// # Safety
    /// `client` is live, and `topic` is one of its topics.
    #[inline]
    pub unsafe fn produce(
        self,
        client: *mut c::rd_kafka_t,
        topic: *mut c::rd_kafka_topic_t,
        opaque: *mut c_void,
    ) -> Result<(), RDKafkaErrorCode> {
        let raw = |bytes: &Option<B>| {
            bytes
                .as_ref()
                .map(B::as_ref)
                .map_or((ptr::null::<c_void>(), 0), |bytes| (bytes.as_ptr().cast(), bytes.len()))
        };
        let (key, key_length) = raw(&self.key);
        let (value, value_length) = raw(&self.value);
        // SAFETY: each tag is followed by the types that rdkafka.h gives for it. Key and value are copied.
        #[rustfmt::skip]
        let outcome = unsafe {
            c::rd_kafka_producev(
                client,
                RD_KAFKA_VTYPE_RKT, topic,
                RD_KAFKA_VTYPE_PARTITION, self.partition,
                RD_KAFKA_VTYPE_MSGFLAGS, c::RD_KAFKA_MSG_F_COPY,
                RD_KAFKA_VTYPE_KEY, key, key_length,
                RD_KAFKA_VTYPE_VALUE, value, value_length,
                RD_KAFKA_VTYPE_TIMESTAMP, self.timestamp,
                RD_KAFKA_VTYPE_HEADERS, self.headers.as_ptr(),
                RD_KAFKA_VTYPE_OPAQUE, opaque,
                RD_KAFKA_VTYPE_END,
            )
        };
        if outcome != c::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR {
            return Err(outcome.into());
        }
        // They are librdkafka's now.
        std::mem::forget(self.headers);
        Ok(())
    }
}

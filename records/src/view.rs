//! A view of a Kafka record that borrows its bytes from whoever holds it.

use std::cell::LazyCell;
use std::ffi::CStr;

use dropgate_schemas::{Code, SCHEMA_ID_HEADER, SchemaId, Violation, unframe};

use crate::{Lineage, Origin, Parent, Refusal, header, is_traceparent};

/// librdkafka reads up to 100,000 headers, and its readers must still see the gate's own.
pub const MAX_HEADERS: usize = 99_990;

/// A record that is read in place: one that librdkafka has fetched, or an [`OwnedRecord`](crate::OwnedRecord).
pub trait RecordView {
    fn partition(&self) -> i32;

    fn offset(&self) -> i64;

    /// Milliseconds since 1970.
    fn timestamp(&self) -> i64;

    /// The timestamp, if the broker set it rather than the producer.
    fn broker_timestamp(&self) -> Option<i64>;

    fn key(&self) -> Option<&[u8]>;

    fn value(&self) -> Option<&[u8]>;

    /// Each header's name and value. A name ends at its first NUL, as it does for librdkafka.
    fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)>;

    /// Whether a header has this name with nothing after it, not even a NUL.
    fn has_header_named_exactly(&self, name: &CStr) -> bool;

    /// Whether it has more than [`MAX_HEADERS`]. It then shows none, so no copy of it is whole.
    fn has_too_many_headers(&self) -> bool;

    /// False if it surely has no header of this name. It spares most searches of the headers.
    #[inline]
    fn may_have_header(&self, _name: &str) -> bool {
        true
    }

    /// The value of the last header of this name.
    #[inline]
    fn header(&self, name: &str) -> Option<&[u8]> {
        if !self.may_have_header(name) {
            return None;
        }
        let (_, value) = self.headers().filter(|(found, _)| *found == name.as_bytes()).last()?;
        value
    }

    /// Whether its producer asks the gate to remember it.
    #[inline]
    fn is_idempotent(&self) -> bool {
        self.may_have_header(header::IDEMPOTENT)
            && self.headers().any(|(name, _)| name == header::IDEMPOTENT.as_bytes())
    }

    /// The headers that are not Dropgate's own.
    fn users_headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.headers().filter(|(name, _)| !name.starts_with(header::PREFIX.as_bytes()))
    }

    /// The bytes of key, value and headers, with room for the lengths between them.
    #[inline]
    fn size(&self) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers: usize = self.headers().map(|(name, value)| name.len() + length(value) + 6).sum();
        length(self.key()) + length(self.value()) + headers
    }

    /// The schema id and the Avro datum; `None` for a null value.
    #[inline]
    fn unframe(&self) -> Result<Option<(SchemaId, &[u8])>, Violation> {
        if self.has_too_many_headers() {
            let message = format!("needs to have at most {MAX_HEADERS} headers");
            return Err(Violation::new(Code::LimitExceeded, "", message));
        }
        if !self.may_have_header(SCHEMA_ID_HEADER) {
            return self.value().map(|value| unframe(value, std::iter::empty())).transpose();
        }
        let ids = self.headers().filter(|(name, _)| *name == SCHEMA_ID_HEADER.as_bytes());
        // A name with a NUL after ours is this header to C clients and another to Java. Such a frame is bad.
        let is_exact = LazyCell::new(|| self.has_header_named_exactly(c"__value_schema_id"));
        let ids = ids.map(|(_, value)| value.filter(|_| *is_exact));
        self.value().map(|value| unframe(value, ids)).transpose()
    }

    /// The place in staging that a sink record or a dead letter comes from.
    fn origin(&self) -> Option<Origin> {
        str::from_utf8(self.header(header::ORIGIN)?).ok()?.parse().ok()
    }

    /// The replays that led to a sink record. On a staged record it is only a claim.
    fn lineage(&self) -> Option<Lineage> {
        serde_json::from_slice(self.header(header::REPLAY)?).ok()
    }

    /// The operators whose replays have changed a sink record.
    fn mended_by(&self) -> Vec<String> {
        self.lineage().map(|lineage| lineage.mended_by).unwrap_or_default()
    }

    /// The drop that this one was made from.
    fn parent(&self) -> Option<Parent<'_>> {
        Parent::parse(str::from_utf8(self.header(header::PARENT)?).ok()?)
    }

    /// Its W3C trace context. One that is malformed counts as none, as the standard asks.
    fn traceparent(&self) -> Option<&str> {
        str::from_utf8(self.header(header::TRACEPARENT)?).ok().filter(|text| is_traceparent(text))
    }

    /// The reasons why a dead letter was refused.
    fn refusal(&self) -> Option<Refusal> {
        serde_json::from_slice(self.header(header::REFUSAL)?).ok()
    }

    /// The warn-mode rules that a sink record broke.
    fn warnings(&self) -> Vec<String> {
        let rules = self.header(header::WARNINGS).map(String::from_utf8_lossy);
        rules.iter().flat_map(|rules| rules.split(',')).map(Into::into).collect()
    }
}

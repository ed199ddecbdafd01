use std::ffi::CStr;
use std::ptr;

use rdkafka::message::{BorrowedMessage, OwnedHeaders};
use rdkafka::{Message, bindings as c};
use serde_json::Value;

pub type Header = (Vec<u8>, Option<Vec<u8>>);

/// The partition and the offset of `TOPIC/PARTITION/OFFSET`.
pub(crate) fn place(origin: &str) -> (i32, i64) {
    let parts = Vec::from_iter(origin.split('/'));
    (parts[1].parse().unwrap(), parts[2].parse().unwrap())
}

/// A record to write, or one that was read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
}

impl Record {
    pub fn of(value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }

    /// `datum` behind the Confluent prefix.
    pub fn framed(id: u32, datum: &[u8]) -> Self {
        Self::of([&[0][..], &id.to_be_bytes(), datum].concat())
    }

    pub fn on(self, partition: i32) -> Self {
        Self { partition, ..self }
    }

    pub fn keyed(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub fn with_header(mut self, name: impl Into<Vec<u8>>, value: Option<&[u8]>) -> Self {
        self.headers.push((name.into(), value.map(Into::into)));
        self
    }

    /// The text of the one header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut found = self.headers.iter().filter(|(key, _)| key == name.as_bytes());
        let value = found.next()?.1.as_deref();
        assert!(found.next().is_none(), "{name} appears twice");
        str::from_utf8(value?).ok()
    }

    /// The headers that are not Dropgate's.
    pub fn copy_users_headers(&self) -> Vec<&Header> {
        self.headers.iter().filter(|(name, _)| !name.starts_with(b"dropgate.")).collect()
    }

    /// The staging topic, partition and offset.
    pub fn origin(&self) -> (&str, i32, i64) {
        let origin = self.header("dropgate.origin").expect("an origin");
        let (partition, offset) = place(origin);
        (origin.split('/').next().unwrap(), partition, offset)
    }

    /// Its key, as a number.
    pub fn number(&self) -> usize {
        str::from_utf8(self.key.as_deref().unwrap()).unwrap().parse().unwrap()
    }

    pub fn reason(&self) -> &str {
        self.header("dropgate.reason").expect("a reason")
    }

    pub fn refusal(&self) -> Value {
        serde_json::from_str(self.header("dropgate.refusal").expect("a refusal")).unwrap()
    }

    /// Headers go through the C interface, because the Rust one takes only names that are text.
    pub(crate) fn read(message: &BorrowedMessage<'_>) -> Self {
        let mut list = ptr::null_mut();
        let mut headers = Vec::new();
        // SAFETY: the message is live, and the outputs point into it.
        unsafe {
            c::rd_kafka_message_headers(message.ptr(), &mut list);
            for index in 0..if list.is_null() { 0 } else { c::rd_kafka_header_cnt(list) } {
                let mut name = ptr::null();
                let mut value = ptr::null();
                let mut length = 0;
                c::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut length);
                let value = (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast::<u8>(), length).to_vec());
                headers.push((CStr::from_ptr(name).to_bytes().to_vec(), value));
            }
        }
        let key = message.key().map(Into::into);
        let value = message.payload().map(Into::into);
        Self {
            partition: message.partition(),
            offset: message.offset(),
            timestamp: message.timestamp().to_millis(),
            key,
            value,
            headers,
        }
    }

    pub(crate) fn kafka_headers(&self) -> OwnedHeaders {
        // SAFETY: takes no pointer.
        let list = unsafe { c::rd_kafka_headers_new(self.headers.len()) };
        for (name, value) in &self.headers {
            let (start, length) = value.as_ref().map_or((ptr::null(), 0), |value| (value.as_ptr(), value.len()));
            // SAFETY: the list is live, and both slices are copied.
            unsafe {
                c::rd_kafka_header_add(list, name.as_ptr().cast(), name.len() as isize, start.cast(), length as isize)
            };
        }
        // SAFETY: `OwnedHeaders` is one pointer to a list that it owns, and has no other way in.
        unsafe { std::mem::transmute::<*mut c::rd_kafka_headers_t, OwnedHeaders>(list) }
    }
}

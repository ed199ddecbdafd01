//! Record headers as librdkafka holds them: order, repeats, nulls and names that are not text all survive.

use std::ffi::{CStr, CString};
use std::ptr::{self, NonNull};

use rdkafka::bindings as c;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;

use super::ffi::bytes;

/// Each header's name, up to any NUL in it, and its value.
///
/// # Safety
/// `list` is null, or a header list that stays unchanged for `'a`.
pub(super) unsafe fn entries<'a>(
    list: *const c::rd_kafka_headers_t,
) -> impl Iterator<Item = (&'a CStr, Option<&'a [u8]>)> + Clone {
    (0..).map_while(move |index| {
        let mut name = ptr::null();
        let mut value = ptr::null();
        let mut length = 0;
        // SAFETY: the list is live, and on success the three outputs point into it.
        unsafe {
            (!list.is_null() && c::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut length) == OK)
                .then(|| (CStr::from_ptr(name), bytes(value, length)))
        }
    })
}

/// The headers of a record that is about to be sent.
pub struct Headers(NonNull<c::rd_kafka_headers_t>);

// SAFETY: the list is plain memory, which only its owner uses.
unsafe impl Send for Headers {}

impl Default for Headers {
    fn default() -> Self {
        // SAFETY: takes no pointer.
        Self::own(unsafe { c::rd_kafka_headers_new(1) })
    }
}

impl Headers {
    fn own(list: *mut c::rd_kafka_headers_t) -> Self {
        Self(NonNull::new(list).expect("librdkafka aborts rather than fail to allocate"))
    }

    /// Takes the headers out of a record.
    ///
    /// # Safety
    /// `message` is live.
    pub(super) unsafe fn detach(message: *mut c::rd_kafka_message_t) -> Self {
        let mut list = ptr::null_mut();
        // SAFETY: the caller's promise. A record without headers leaves the pointer null.
        unsafe { c::rd_kafka_message_detach_headers(message, &mut list) };
        NonNull::new(list).map_or_else(Self::default, Self)
    }

    /// A copy of `list` without the headers whose names start with `prefix`.
    ///
    /// # Safety
    /// `list` is null or a live header list.
    pub(super) unsafe fn copy_without(list: *const c::rd_kafka_headers_t, prefix: &str) -> Self {
        if list.is_null() {
            return Self::default();
        }
        // SAFETY: the caller's promise.
        let copy = Self::own(unsafe { c::rd_kafka_headers_copy(list) });
        // SAFETY: the caller's promise.
        let all = unsafe { entries(list) };
        // Each removal scans the list, so a record stuffed with such names is rebuilt instead.
        let unwanted = all.map(|(name, _)| name).filter(|name| name.to_bytes().starts_with(prefix.as_bytes()));
        if unwanted.clone().nth(16).is_some() {
            let mut rebuilt = Self::default();
            // SAFETY: the caller's promise.
            let kept = unsafe { entries(list) }.filter(|(name, _)| !name.to_bytes().starts_with(prefix.as_bytes()));
            for (name, value) in kept {
                rebuilt.add_raw(name.to_bytes(), value);
            }
            return rebuilt;
        }
        for name in unwanted {
            // SAFETY: the copy is ours, and each name lives in the original.
            unsafe { c::rd_kafka_header_remove(copy.as_ptr(), name.as_ptr()) };
        }
        copy
    }

    #[inline]
    pub fn add(&mut self, name: &str, value: &[u8]) {
        self.add_raw(name.as_bytes(), Some(value));
    }

    #[inline]
    pub fn add_raw(&mut self, name: &[u8], value: Option<&[u8]>) {
        let (start, length) = value.map_or((ptr::null(), 0), |value| (value.as_ptr(), value.len()));
        // SAFETY: the list is ours, and both slices are copied. Only a read-only list refuses.
        unsafe {
            c::rd_kafka_header_add(
                self.0.as_ptr(),
                name.as_ptr().cast(),
                name.len() as isize,
                start.cast(),
                length as isize,
            )
        };
    }

    pub fn remove(&mut self, name: &str) {
        if let Ok(name) = CString::new(name) {
            // SAFETY: the list is ours.
            unsafe { c::rd_kafka_header_remove(self.0.as_ptr(), name.as_ptr()) };
        }
    }

    pub(super) fn as_ptr(&self) -> *mut c::rd_kafka_headers_t {
        self.0.as_ptr()
    }
}

impl Drop for Headers {
    fn drop(&mut self) {
        // SAFETY: the list is ours. One that librdkafka has taken over is forgotten, not dropped.
        unsafe { c::rd_kafka_headers_destroy(self.0.as_ptr()) }
    }
}

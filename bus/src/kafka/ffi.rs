//! Small helpers around librdkafka's C interface.

use std::ffi::{CStr, c_char, c_void};

/// Call this before any call to librdkafka. Whoever starts OpenSSL first decides whether it frees its tables at exit,
/// under the threads of clients that are still closing.
pub(super) fn init_openssl() {
    openssl_sys::init();
}

/// librdkafka ends a cause with how long it took, which would make each repetition look like a new fault.
pub(super) fn without_timing(cause: &str) -> String {
    cause.rsplit_once(" (after ").map_or(cause, |(cause, _)| cause).into()
}

/// # Safety
/// `text` is null, or a live C string.
pub(super) unsafe fn to_string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
}

/// # Safety
/// `start` is null, or points to `length` bytes that stay unchanged for `'a`.
#[inline]
pub(super) unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
}

//! The queue on which librdkafka answers an admin request that the Rust wrapper has no call for.

use std::marker::PhantomData;
use std::ptr;
use std::time::Duration;

use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientContext, bindings as c};

#[derive(Debug, thiserror::Error)]
pub(super) enum RequestError {
    #[error("the broker does not answer")]
    NoAnswer,
    #[error(transparent)]
    Failed(RDKafkaErrorCode),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Apply,
    /// The broker says whether it would, and changes nothing.
    Validate,
}

pub(super) struct AdminQueue<'client> {
    queue: *mut c::rd_kafka_queue_t,
    client: PhantomData<&'client ()>,
}

// SAFETY: librdkafka's queues are thread-safe.
unsafe impl Send for AdminQueue<'_> {}

impl<'client> AdminQueue<'client> {
    pub fn new(client: &'client Client<impl ClientContext>) -> Self {
        // SAFETY: the client is live.
        Self { queue: unsafe { c::rd_kafka_queue_new(client.native_ptr()) }, client: PhantomData }
    }

    pub fn as_ptr(&self) -> *mut c::rd_kafka_queue_t {
        self.queue
    }

    pub fn has_answer(&self) -> bool {
        // SAFETY: the queue is ours.
        unsafe { c::rd_kafka_queue_length(self.queue) > 0 }
    }

    /// Waits for the answer. If the request has succeeded, `read` gets its event, which is live during that call.
    pub fn answer<T>(
        &self,
        timeout: Duration,
        read: impl FnOnce(*mut c::rd_kafka_event_t) -> T,
    ) -> Result<T, RequestError> {
        // SAFETY: the queue is ours, and the event is destroyed once, after its last use.
        unsafe {
            let event = c::rd_kafka_queue_poll(self.queue, timeout.as_millis() as i32);
            if event.is_null() {
                return Err(RequestError::NoAnswer);
            }
            let outcome = match c::rd_kafka_event_error(event).into() {
                RDKafkaErrorCode::NoError => Ok(read(event)),
                code => Err(RequestError::Failed(code)),
            };
            c::rd_kafka_event_destroy(event);
            outcome
        }
    }
}

impl Drop for AdminQueue<'_> {
    fn drop(&mut self) {
        // SAFETY: the queue is ours, and the client is still there.
        unsafe { c::rd_kafka_queue_destroy(self.queue) }
    }
}

/// The options of one request, which copies them.
pub(super) struct RequestOptions(*mut c::rd_kafka_AdminOptions_t);

impl RequestOptions {
    pub fn new(client: &Client<impl ClientContext>, operation: c::rd_kafka_admin_op_t, timeout: Duration) -> Self {
        // SAFETY: the client is live, and the options are ours.
        unsafe {
            let options = c::rd_kafka_AdminOptions_new(client.native_ptr(), operation);
            c::rd_kafka_AdminOptions_set_request_timeout(options, timeout.as_millis() as i32, ptr::null_mut(), 0);
            Self(options)
        }
    }

    pub fn in_mode(self, mode: Mode) -> Self {
        // SAFETY: the options are ours.
        unsafe {
            c::rd_kafka_AdminOptions_set_validate_only(self.0, (mode == Mode::Validate).into(), ptr::null_mut(), 0)
        };
        self
    }

    pub fn as_ptr(&self) -> *mut c::rd_kafka_AdminOptions_t {
        self.0
    }
}

impl Drop for RequestOptions {
    fn drop(&mut self) {
        // SAFETY: the options are ours.
        unsafe { c::rd_kafka_AdminOptions_destroy(self.0) }
    }
}

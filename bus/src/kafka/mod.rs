//! The only shipped code that constructs a Kafka client.
//!
//! Records and headers go through librdkafka's C interface. The Rust wrapper panics on a header name that is not
//! UTF-8, and it has no batch fetch.

mod acls;
mod admin;
mod alter;
mod describe;
mod embedded;
mod fetch_size;
mod fetcher;
mod group_consumer;
mod headers;
mod offsets;
mod record;
mod scan;
mod sender;
mod settings;
mod topic;
mod transactional_producer;

pub use acls::Acl;
pub use admin::Admin;
pub use describe::Describing;
pub use embedded::EmbeddedBroker;
pub use fetcher::Fetched;
pub use group_consumer::{GroupConsumer, GroupEvent, OffsetAndMetadata};
pub use headers::Headers;
pub use offsets::{Backlog, GroupOffsets, await_transactions, await_transactions_on, judged_until, last_settled};
pub use record::Record;
pub use scan::{Extent, Scan, ScanRange};
pub use sender::{Delivery, ProducerRecord, Sender};
pub use settings::Librdkafka;
pub use topic::{NewTopic, TopicLayout, TopicSettings};
pub use transactional_producer::{Refused, SendError, TopicHandle, TransactionalProducer, TransactionalRecord};

/// Call this before any call to librdkafka. Whoever starts OpenSSL first decides whether it frees its tables at exit,
/// under the threads of clients that are still closing.
fn init_openssl() {
    openssl_sys::init();
}

/// librdkafka ends a cause with how long it took, which would make each repetition look like news.
fn without_timing(cause: &str) -> String {
    cause.rsplit_once(" (after ").map_or(cause, |(cause, _)| cause).into()
}

/// Closing a client can block for long when its broker is gone, so it happens on a thread of its own.
/// This waits for it, but no longer than `patience`.
fn close_within<T: Send + 'static>(client: T, patience: std::time::Duration) {
    let (closed, wait) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || drop((client, closed)));
    wait.recv_timeout(patience).unwrap_or_default();
}

/// A client that closes in the background, so that dropping it never blocks an event loop.
pub struct Detached<T: Send + 'static>(Option<T>);

impl<T: Send> Detached<T> {
    pub fn new(client: T) -> Self {
        Self(Some(client))
    }
}

impl<T: Send> std::ops::Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl<T: Send> std::ops::DerefMut for Detached<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("it is taken only when dropped")
    }
}

impl<T: Send> Drop for Detached<T> {
    fn drop(&mut self) {
        close_within(self.0.take(), std::time::Duration::ZERO);
    }
}

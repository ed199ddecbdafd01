//! The only shipped code that constructs a Kafka client.
//!
//! Records and headers go through librdkafka's C interface. The Rust wrapper panics on a header name that is not
//! UTF-8, and it has no batch fetch.

mod acls;
mod admin;
mod admin_queue;
mod alter;
mod connected;
mod consumer_client;
mod create;
mod describe;
mod detached;
mod embedded;
mod fetch_size;
mod fetcher;
mod ffi;
mod first_records;
mod group_consumer;
mod headers;
mod offset_commit;
mod offsets;
mod partition_tail;
mod placement;
mod produce;
mod record;
mod renewer;
mod scan;
mod send_queue;
mod sender;
mod settings;
mod shared_consumer;
mod topic;
mod topic_fallback;
mod transactional_producer;

pub use acls::Acl;
pub use admin::Admin;
pub use describe::Describing;
pub use detached::Detached;
pub use embedded::EmbeddedBroker;
pub use fetcher::Fetched;
pub use group_consumer::{GroupConsumer, GroupEvent, OffsetAndMetadata};
pub use headers::Headers;
pub use offsets::{
    Backlog, FirstRecord, GroupOffsets, await_transactions, await_transactions_on, judged_until, last_settled,
};
pub use partition_tail::{Isolation, PartitionTail, Tailed};
pub use record::Record;
pub use scan::{Extent, Scan, ScanRange};
pub use send_queue::Delivery;
pub use sender::{ProducerRecord, Sender};
pub use settings::Librdkafka;
pub(crate) use shared_consumer::SharedConsumer;
pub use topic::{NewTopic, TopicLayout, TopicSettings};
pub use transactional_producer::{Refused, SendError, TopicHandle, TransactionalProducer, TransactionalRecord};

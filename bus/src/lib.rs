//! The Kafka and registry clients, and the cache of schema ids.

mod clock;
mod config;
mod error;
mod http;
mod kafka;
mod login;
mod project;
mod published;
mod registry;
mod topic_plan;
mod unsafe_settings;

pub use clock::now_millis;
pub use config::{load_config, require_listening};
pub use error::BusError;
pub use kafka::{
    Acl, Admin, Backlog, Delivery, Describing, Detached, EmbeddedBroker, Extent, Fetched, FirstRecord, GroupConsumer,
    GroupEvent, GroupOffsets, Headers, Librdkafka, NewTopic, OffsetAndMetadata, ProducerRecord, Record, Refused, Scan,
    ScanRange, SendError, Sender, TopicHandle, TopicLayout, TopicSettings, TransactionalProducer, TransactionalRecord,
    await_transactions, await_transactions_on, judged_until, last_settled,
};
pub use kafka::{Isolation, PartitionTail, Tailed};
pub use project::{Project, ProjectError};
pub use published::{ContractsLog, ContractsLogs, DiscoveryError, FoundRoute, allow_unreadable, find_route};
pub use registry::{
    ASK_AGAIN_AFTER, CachedSchema, Registry, RegistryClient, RegistryError, RequestFailure, SchemaCache, SchemaIds,
};
pub use topic_plan::{Drift, TopicPlan, recovery_advice};
pub use unsafe_settings::unsafe_settings;

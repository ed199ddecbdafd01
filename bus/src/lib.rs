//! Everything that touches Kafka or a registry: config, clients, transactions, and the formats on the wire.

mod config;
mod error;
mod hazards;
mod kafka;
mod lock;
mod project;
mod registry;
mod topic_plan;
mod wire;

pub use config::{
    BUILT_IN_ROUTE, Config, ConfigErrors, DevServer, HttpSettings, Overrides, RegistrySettings, Route, Scope,
};
pub use error::BusError;
pub use hazards::hazards;
pub use kafka::{
    Acl, Admin, Backlog, Bookmark, Delivery, Describing, Detached, EmbeddedBroker, Extent, Fetched, GroupEvent,
    Headers, Member, NewTopic, Onlooker, Outbox, Outgoing, Parcel, Record, Scan, ScanRange, SendError, Sender, Topic,
    TopicLayout, TopicSettings, await_transactions, await_transactions_on, judged_until, last_settled,
};
pub use lock::locked;
pub use project::{Project, ProjectError};
pub use registry::{Lookup, Registry, RegistryClient, RegistryError, SchemaIds};
pub use topic_plan::{Drift, TopicPlan, way_on};
pub use wire::{
    AcceptedTopic, Action, CopiesFrom, Deed, LedgerEntry, Lineage, OffsetNote, Origin, Proof, Refusal, ReplayKey,
    ReplayKeyId, SetAside, TopicId, TopicIds, VerdictRecord, header, verdict_partition,
};

/// The time in milliseconds since 1970, as Kafka counts it.
pub fn now_millis() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

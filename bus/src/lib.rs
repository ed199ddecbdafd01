//! Everything that touches Kafka or a registry: config, clients, transactions, and the formats on the wire.

mod config;
mod error;
mod kafka;
mod project;
mod registry;
mod wire;

pub use config::{BUILT_IN_ROUTE, CONFIG_FILE, Config, ConfigErrors, DevServer, HttpDoor, Overrides, Route, Scope};
pub use error::BusError;
pub use kafka::{
    Admin, Bookmark, Delivery, Detached, EmbeddedBroker, Fetched, GroupEvent, Headers, Member, NewTopic, Outbox,
    Outgoing, Parcel, Record, Scan, ScanRange, SendError, Sender, Topic, TopicLayout, TopicSettings,
    await_transactions, judged_until,
};
pub use project::{Project, ProjectError};
pub use registry::{Lookup, Registry, RegistryClient, RegistryError};
pub use wire::{Action, Deed, LedgerEntry, Lineage, Origin, Refusal, VerdictRecord, header, verdict_partition};

/// The time in milliseconds since 1970, as Kafka counts it.
pub fn now_millis() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

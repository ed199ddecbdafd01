//! The service: every staged record goes to the sink or to the dead letters, exactly once.
//!
//! `core` makes the decisions, with no I/O. `driver` owns the Kafka clients and the threads, and carries them out.

mod core;
mod driver;
mod error;
mod health;
mod metrics;
#[cfg(test)]
mod simulator;

pub use self::core::StartFrom;
pub use driver::{FileVersions, Gate, GateOptions, Monitor, Reloads, file_versions};
pub use error::GateError;
pub use health::{ContractsHealth, Health, KeysHealth, LaneHealth, RouteHealth};
pub use metrics::{Counts, Exposition, Hit, Kind, Latency, Outcomes, Place};

//! The producer's door: it judges a drop before a byte leaves, stages it, and tells what became of it.

mod any_door;
#[path = "built_in/contracts.rs"]
pub mod built_in;
mod client;
mod connection;
mod door;
mod in_flight;
pub mod input;
mod outcome;
mod pending_send;
mod receipt;
mod refusals;
mod run;
mod verdicts;
pub mod waiting;

pub use any_door::{AnyDoor, Checks, Draft, Sending};
pub use client::{Client, OpenError};
pub use pending_send::PendingSend;
pub use door::{Door, Publication};
pub use dropgate_config::Overrides;
pub use dropgate_schemas::typed::Body;
pub use dropgate_schemas::{Code, Refused, Violation};
pub use in_flight::{Flush, Unstaged};
pub use outcome::{Outcome, RefusedBy, Report};
pub use receipt::Receipt;
pub use run::{KeyScope, Run};

/// How long to wait for a verdict, or to flush, where the caller does not say.
pub const DEFAULT_WAIT: std::time::Duration = std::time::Duration::from_secs(30);

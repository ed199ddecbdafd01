//! The service: every staged record goes to the sink or to the dead letters, exactly once.
//!
//! Each route has a supervisor, which watches its topics and keeps one session running. A session owns a consumer and
//! a transactional producer. Whatever goes wrong, it ends, and the next one starts from the group's committed offsets.

mod admission;
mod caution;
mod edition;
mod error;
mod health;
mod lane;
mod ledger_watch;
mod lookout;
mod metrics;
mod monitor;
mod provision;
mod reload;
mod service;
mod session;
mod shared;
mod start;
mod supervisor;
mod topology;

pub use error::GateError;
pub use health::{ContractsHealth, Health, LaneHealth, RouteHealth};
pub use metrics::{Counts, Exposition, Hit, Kind, Latency, Outcomes, Place};
pub use monitor::Monitor;
pub use service::Gate;
pub use shared::GateOptions;
pub use start::StartFrom;

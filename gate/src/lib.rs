//! The service: every staged record goes to the sink or to the dead letters, exactly once.
//!
//! Each route has a supervisor, which watches its topics and keeps one session running. A session owns a consumer and
//! a transactional producer. Whatever goes wrong, it ends, and the next one starts from the group's committed offsets.

mod admission;
mod caution;
mod edition;
mod health;
mod lookout;
mod metrics;
mod reload;
mod service;
mod session;
mod start;
mod supervisor;
mod topics;

pub use health::{ContractsHealth, Health, LaneHealth, RouteHealth};
pub use metrics::{Counts, Exposition, Hit, Kind, Latency, Outcomes, Place};
pub use service::{Gate, GateError, GateOptions, Monitor};
pub use start::StartFrom;

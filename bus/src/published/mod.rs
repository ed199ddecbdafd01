//! Reading what gates have published about their routes.

mod discovery;
mod follower;
mod log;
mod logs;

pub use discovery::{DiscoveryError, FoundRoute, find_route};
pub use log::{ContractsLog, allow_unreadable};
pub use logs::ContractsLogs;

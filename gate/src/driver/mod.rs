//! The threads and Kafka clients around the core.

mod background;
mod clients;
mod file_versions;
mod history;
mod key_log;
mod key_snapshot;
mod key_store;
mod lag_monitor;
mod lane;
mod monitor;
mod offsets;
mod provision;
mod reload;
mod repair;
mod service;
mod shared;
mod slot;
mod stop;
mod supervisor;
mod survey;
mod worker_thread;

pub use monitor::Monitor;
pub use service::Gate;
pub use shared::{GateOptions, Reloads};

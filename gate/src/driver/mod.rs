//! The threads and Kafka clients around the core.

mod background;
mod clients;
mod file_versions;
mod history;
mod id_search;
mod key_log;
mod key_snapshot;
mod key_store;
mod lag_monitor;
mod lane;
mod monitor;
mod offsets;
mod pace;
mod provision;
mod publisher;
mod publishing;
mod reload;
mod repair;
mod service;
mod shared;
mod slot;
mod stop;
mod supervisor;
mod survey;
mod worker_thread;

pub use file_versions::{FileVersions, file_versions};
pub use monitor::Monitor;
pub use service::Gate;
pub use shared::{GateOptions, Reloads};

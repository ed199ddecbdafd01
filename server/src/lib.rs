//! All HTTP: metrics, health, the built-in registry, the HTTP door, and the console with its API.

mod access;
mod api;
mod door;
mod error;
mod history;
mod http;
mod page;
mod probe;
mod registry;
mod reload;
mod server;
mod state;
mod status;
mod threads;

pub use probe::{ProbeError, ask_health};
pub use server::{HttpServer, REGISTRY_PATH};

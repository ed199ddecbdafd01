//! All HTTP: metrics, health, the built-in registry, the HTTP door, MCP, the console with its API, and
//! the stage that posts to a handler.

mod access;
mod api;
mod background;
mod door;
mod error;
mod history;
mod http;
mod mcp;
mod page;
mod post_stage;
mod probe;
mod registry;
mod reload;
mod server;
mod stage_metrics;
mod state;
mod status;
mod surveys;
mod tasks;
mod threads;

pub use http::raise_open_file_limit;
pub use mcp::{McpOptions, StdioError, serve_mcp_on_stdio};
pub use post_stage::{HandlerUrl, run_post_stage};
pub use probe::{ProbeError, ask_health};
pub use server::{HttpListener, HttpServer, REGISTRY_PATH};

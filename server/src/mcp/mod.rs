//! MCP: a tool that publishes each contract, and read-only tools for operators. `http` and `stdio` serve the same tools.

mod arguments;
mod catalog;
mod folder;
mod handler;
mod http;
mod lines;
mod names;
mod operator;
mod options;
mod publish;
mod results;
mod stdio;

pub(crate) use http::routes;
pub use options::McpOptions;
pub use stdio::{StdioError, serve_mcp_on_stdio};

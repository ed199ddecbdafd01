//! `mcp`, which runs until its input ends or a signal stops it.

use anyhow::Result;
use dropgate_config::Scope;
use dropgate_producer::Run;
use dropgate_server::{McpOptions, serve_mcp_on_stdio};

use super::serve::catch_signals;
use crate::cli::{Common, McpArgs};
use crate::status::Status;

pub fn run(common: &Common, arguments: McpArgs) -> Result<Status> {
    let mut signals = catch_signals()?;
    let McpArgs { agent, run_id, stamp, contract, route, wait, operator } = arguments;
    let enclosing = Run::from_env().filter(|_| run_id.is_none());
    let options = McpOptions {
        agent,
        attempt: enclosing.as_ref().and_then(|run| run.attempt),
        run_id: run_id.or(enclosing.map(|run| run.run_id)),
        stamp,
        contracts: contract,
        route,
        wait,
        has_operator_tools: operator,
    };
    serve_mcp_on_stdio(common.project(Scope::DevOrConfigured)?, options, move || {
        signals.forever().next();
    })?;
    Ok(Status::Success)
}

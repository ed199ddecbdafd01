//! The options of `mcp`.

use std::time::Duration;

use clap::Args;

use super::stages::field_and_value;

#[derive(Args)]
pub struct McpArgs {
    /// The agent in each drop's stamp [default: mcp]
    #[arg(long, env = "DROPGATE_AGENT")]
    pub agent: Option<String>,
    /// The run in each drop's stamp [default: that of `dropgate run`, or a new one for each drop]
    #[arg(long, value_name = "ID")]
    pub run_id: Option<String>,
    /// Another field of each drop's stamp
    #[arg(long, value_name = "FIELD=VALUE", value_parser = field_and_value)]
    pub stamp: Vec<(String, String)>,
    /// Offer only this contract: NAME or NAME.vN. Repeat it for several [default: all]
    #[arg(long, value_name = "NAME")]
    pub contract: Vec<String>,
    /// Publish only to this route [default: all]
    #[arg(long)]
    pub route: Option<String>,
    /// How long a call waits for its verdict
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    pub wait: Duration,
    /// Add the read-only tools for dead letters, traces and health. They always mask sensitive fields
    #[arg(long)]
    pub operator: bool,
}

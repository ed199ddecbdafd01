//! The options of `check`, `send` and `tail`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::common::RouteArgs;
use super::dlq::DropFilterArgs;

#[derive(Args)]
pub struct Input {
    /// NAME for its newest live version, or NAME.vN
    #[arg(long, value_name = "NAME")]
    pub contract: String,
    /// JSON, JSON Lines, Avro containers, or .bin (one bare datum) [default: standard input]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

#[derive(Args)]
pub struct SendArgs {
    #[command(flatten)]
    pub input: Input,
    /// Needed only if several routes list the contract
    #[arg(long)]
    pub route: Option<String>,
    /// Leave the judging to the gate, so that a wrong drop becomes a dead letter
    #[arg(long)]
    pub unchecked: bool,
    /// The Kafka key of every drop [default: each drop's drop_id]
    #[arg(long)]
    pub key: Option<String>,
    /// The agent in the stamp of a drop that has none
    #[arg(long, env = "DROPGATE_AGENT", default_value = "dropgate-send")]
    pub agent: String,
    /// The run in the stamp of a drop that has none [default: that of `dropgate run`, or a new one]
    #[arg(long, value_name = "ID")]
    pub run_id: Option<String>,
    /// How long to wait for each verdict
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
}

#[derive(Args)]
pub struct TailArgs {
    #[command(flatten)]
    pub reading: RouteArgs,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,
    /// After what the sink holds, wait for more
    #[arg(long, short)]
    pub follow: bool,
    /// Skip what the sink holds, and wait for more
    #[arg(long)]
    pub new: bool,
    /// Also show a drop whose drop_id was shown before
    #[arg(long)]
    pub retries: bool,
    #[command(flatten, next_help_heading = "Filters (repeat one to mean any of its values)")]
    pub filter: DropFilterArgs,
}

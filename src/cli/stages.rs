//! The options of `stage`, `stages` and `trace`.

use std::time::Duration;

use chrono::{DateTime, Utc};
use clap::{ArgGroup, Args, Subcommand};
use dropgate_operator::parse_time;
use dropgate_operator::stages::Target;
use dropgate_server::HandlerUrl;

#[derive(Args)]
pub struct StageArgs {
    /// Processes with the same name share the drops and their progress
    pub name: String,
    /// The contract to read: NAME for its newest live version, or NAME.vN
    #[arg(long, value_name = "NAME")]
    pub contract: String,
    /// The handler's address
    #[arg(long, value_name = "URL")]
    pub post: HandlerUrl,
    /// Needed only if several routes list the contract
    #[arg(long)]
    pub route: Option<String>,
    /// The most requests at once [default: 64]
    #[arg(long, value_name = "N")]
    pub concurrency: Option<usize>,
    /// The number of failures after which a drop becomes a dead letter [default: 3]
    #[arg(long, value_name = "N")]
    pub attempts: Option<u32>,
    /// The time after which a request has failed [default: 5m]
    #[arg(long, value_parser = humantime::parse_duration)]
    pub timeout: Option<Duration>,
    /// The wait before a drop's second attempt; each later one is twice the last [default: 1s]
    #[arg(long, value_parser = humantime::parse_duration)]
    pub backoff: Option<Duration>,
    /// The time that open requests have to finish after SIGTERM [default: 20s]
    #[arg(long, value_parser = humantime::parse_duration)]
    pub grace: Option<Duration>,
    /// Unique among the stage's processes, and the same after a restart [default: the first that is free on this host]
    #[arg(long)]
    pub id: Option<String>,
    /// Stop once all that the sink held at the start is finished
    #[arg(long)]
    pub until_drained: bool,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct StagesArgs {
    #[command(subcommand)]
    pub command: Option<StagesCommand>,
    /// Only those on this route
    #[arg(long)]
    pub route: Option<String>,
}

#[derive(Subcommand)]
pub enum StagesCommand {
    /// Move a stage or a reader that is stopped, or say where a new one starts
    Reset {
        #[command(flatten)]
        stage: StageName,
        /// earliest, latest, or a time: 2026-01-31T14:30:00Z, 2026-01-31 (in UTC), or 2h for two hours ago
        #[arg(long, value_name = "WHERE")]
        to: Target,
        /// Move nothing, and show the offsets
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete the progress of a stage or a reader that is not coming back. Its letters stay
    Forget(StageName),
}

#[derive(Args)]
pub struct StageName {
    pub name: String,
    /// Needed for one that has not run yet, or if several have this name
    #[arg(long, value_name = "NAME")]
    pub contract: Option<String>,
    /// Needed only if several routes list the contract
    #[arg(long)]
    pub route: Option<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("drops").required(true).multiple(true)))]
pub struct TraceArgs {
    /// The drops of this run
    #[arg(long, alias = "run-id", value_name = "ID", group = "drops")]
    pub run: Option<String>,
    /// The drop with this drop_id
    #[arg(long, value_name = "ID", group = "drops")]
    pub drop: Option<String>,
    /// The drops with this value in a field of the stamp, or in its baggage. All that are given must match
    #[arg(long, value_name = "FIELD=VALUE", value_parser = field_and_value, group = "drops")]
    pub stamp: Vec<(String, String)>,
    /// The drop with this origin, or the letter with this id
    #[arg(long, value_name = "TOPIC/PARTITION/OFFSET", group = "drops")]
    pub id: Option<dropgate_records::Origin>,
    /// Read only what was staged since: 2026-01-31T14:30:00Z, 2026-01-31 (in UTC), or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<DateTime<Utc>>,
    /// The most records to look at more closely
    #[arg(long, value_name = "N", default_value = "10000")]
    pub limit: std::num::NonZeroUsize,
    /// Show and match sensitive fields of the stamp
    #[arg(long)]
    pub reveal: bool,
}

pub(super) fn field_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (field, value) = text.split_once('=').ok_or("write it as document_id=doc-7")?;
    Ok((field.into(), value.into()))
}

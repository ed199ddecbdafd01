//! `run` and `runs`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use chrono::{DateTime, Utc};
use clap::{Args, Subcommand};
use dropgate_operator::parse_time;
use dropgate_producer::built_in::Ending;
use dropgate_runner::{ExitRule, State};

#[derive(Args)]
#[command(after_help = "Exit codes: 0 complete; 1 failed; 3 harvest_unverified; 4 protocol_failed; 124 timed_out; \
    125 infra_failed; 126 refused; 130 cancelled; 137 killed.")]
pub struct RunArgs {
    /// The agent in the stamp [default: the command's name]
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub agent: Option<String>,
    /// [default: a new one]
    #[arg(long, value_name = "ID", value_parser = run_id)]
    pub run_id: Option<String>,
    /// Count up to take a run up again under its id
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
    pub attempt: i32,
    /// The name that a reader of the ending must expect
    #[arg(long, value_name = "NAME", default_value = "run", value_parser = name)]
    pub door: String,
    /// Stop the command after this long, such as 10m [default: never]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// The time between TERM and KILL
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub grace: Duration,
    /// A file that the command promises to write
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// The contract that the report must meet
    #[arg(long, value_name = "NAME", requires = "report")]
    pub contract: Option<String>,
    /// The command's instructions. The run is refused if they hold an unfilled {{placeholder}}
    #[arg(long, value_name = "FILE")]
    pub brief: Option<PathBuf>,
    /// A shell command that must succeed first
    #[arg(long, value_name = "COMMAND")]
    pub preflight: Option<OsString>,
    /// A file, folder or quoted pattern to save unless the run completes. Repeat it for more
    #[arg(long, value_name = "PATH")]
    pub harvest: Vec<PathBuf>,
    /// The ending for an exit code of the command's own, such as 75=infra_failed. Separate several with commas
    #[arg(long = "exit", value_name = "CODE=ENDING", value_delimiter = ',', value_parser = exit_rule)]
    pub exit_rules: Vec<ExitRule>,
    #[command(flatten)]
    pub runs_dir: RunsDirArg,
    #[arg(required = true, last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct RunsDirArg {
    /// Where each run gets its folder [default: .dropgate/runs, beside the config]
    #[arg(long = "runs-dir", global = true, env = "DROPGATE_RUNS_DIR", value_name = "DIR")]
    pub path: Option<PathBuf>,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct RunsArgs {
    #[command(subcommand)]
    pub command: Option<RunsCommand>,
    /// Repeat it to mean any of them
    #[arg(long, value_name = "NAME")]
    pub agent: Vec<String>,
    /// An ending, `running` or `lost`. Separate several with commas
    #[arg(long, value_name = "WORD", value_delimiter = ',')]
    pub ending: Vec<State>,
    /// Repeat it to mean any of them
    #[arg(long, alias = "run", value_name = "ID")]
    pub run_id: Vec<String>,
    /// Started at or after this: 2026-01-31T14:30:00Z, 2026-01-31 (in UTC), or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<DateTime<Utc>>,
    /// Started before this
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub until: Option<DateTime<Utc>>,
    /// Only the latest N
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Do not ask the bus
    #[arg(long)]
    pub local: bool,
    #[command(flatten)]
    pub runs_dir: RunsDirArg,
}

#[derive(Subcommand)]
pub enum RunsCommand {
    /// Send the starts and endings that wait on disk
    Flush,
}

fn name(text: &str) -> Result<String, &'static str> {
    if text.len() > 200 || text.trim().is_empty() { Err("use 1 to 200 bytes, not all blank") } else { Ok(text.into()) }
}

/// A run id must be safe as the name of a folder.
fn run_id(text: &str) -> Result<String, &'static str> {
    if text.starts_with('.') { Err("it cannot start with a dot") } else { super::deploy::plain_id(text) }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| *duration <= Duration::from_hours(24 * 366));
    duration.ok_or("write a time with its unit, such as 90s or 2h, of at most a year")
}

fn exit_rule(text: &str) -> anyhow::Result<ExitRule> {
    let (code, ending) = text.split_once('=').context("write CODE=ENDING, such as 75=infra_failed")?;
    let code = code.trim().parse().ok().filter(|code| (1..=255).contains(code)).context("the code must be 1 to 255")?;
    match ending.trim().parse()? {
        State::Ended(Ending::Refused) => bail!("`refused` promises that nothing was started"),
        State::Ended(Ending::ProtocolFailed) => bail!("`protocol_failed` comes from the report's contract"),
        State::Ended(ending) => Ok(ExitRule { code, ending }),
        State::Running | State::Lost => bail!("that is not an ending"),
    }
}

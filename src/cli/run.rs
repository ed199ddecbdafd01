//! `run` and `runs`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, Utc};
use clap::{Args, Subcommand};
use dropgate_operator::parse_time;
use dropgate_producer::built_in::Ending;
use dropgate_runner::State;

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
    #[arg(long, value_name = "TIME", value_parser = span)]
    pub timeout: Option<Duration>,
    /// The time between TERM and KILL
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = span)]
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
    #[arg(long = "exit", value_name = "CODE=ENDING", value_delimiter = ',', value_parser = exit_word)]
    pub exit_table: Vec<(i32, Ending)>,
    #[command(flatten)]
    pub home: Home,
    #[arg(required = true, last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Home {
    /// Where each run gets its folder [default: .dropgate/runs, beside the config]
    #[arg(long, global = true, env = "DROPGATE_RUNS_DIR", value_name = "DIR")]
    pub runs_dir: Option<PathBuf>,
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
    pub home: Home,
}

#[derive(Subcommand)]
pub enum RunsCommand {
    /// Send the starts and endings that wait on disk
    Flush,
}

fn name(text: &str) -> Result<String, &'static str> {
    (text.len() <= 200 && !text.trim().is_empty()).then(|| text.into()).ok_or("use 1 to 200 bytes, not all blank")
}

/// It names a folder.
fn run_id(text: &str) -> Result<String, &'static str> {
    if text.starts_with('.') { Err("it cannot start with a dot") } else { super::deploy::plain_id(text) }
}

fn span(text: &str) -> Result<Duration, &'static str> {
    let span = humantime::parse_duration(text).ok().filter(|span| *span <= Duration::from_hours(24 * 366));
    span.ok_or("write a time with its unit, such as 90s or 2h, of at most a year")
}

fn exit_word(text: &str) -> Result<(i32, Ending), String> {
    let (code, word) = text.split_once('=').ok_or("write CODE=ENDING, such as 75=infra_failed")?;
    let code = code.trim().parse().ok().filter(|code| (1..=255).contains(code)).ok_or("the code must be 1 to 255")?;
    match word.trim().parse()? {
        State::Ended(Ending::Refused) => Err("`refused` promises that nothing was started".into()),
        State::Ended(Ending::ProtocolFailed) => Err("`protocol_failed` comes from the report's contract".into()),
        State::Ended(ending) => Ok((code, ending)),
        State::Running | State::Lost => Err("that is not an ending".into()),
    }
}

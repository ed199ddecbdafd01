//! The commands of an operator: `dlq`, `backtest` and `audit`.

use std::path::PathBuf;

use chrono::{DateTime, Utc};
use clap::{Args, Subcommand, ValueEnum};
use dropgate_operator::dlq::{Filter, State};
use dropgate_operator::parse_time;
use dropgate_records::Origin;
use dropgate_schemas::Code;

use super::common::RouteArgs;

#[derive(Subcommand)]
pub enum DlqCommand {
    /// Count the letters by contract, reason, rule, path and agent
    Summary(Selection),
    /// List the letters, each with its offending field between » and «
    Ls {
        #[command(flatten)]
        selection: Selection,
        /// Stop after this many letters
        #[arg(long, value_name = "N")]
        limit: Option<u64>,
    },
    /// Show letters in full
    Show {
        /// In place of --id
        #[arg(value_name = "ID")]
        letters: Vec<Origin>,
        #[command(flatten)]
        selection: Selection,
    },
    /// Send letters back through staging, or to their stage, each exactly once. Those that would fail again stay where they are
    Replay(ReplayArgs),
    /// Close letters without replaying them
    Discard {
        #[command(flatten)]
        change: Change,
        /// The reason, for the ledger
        #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
        why: Option<String>,
        /// Discard nothing, and name and count the letters that would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Take a discard back: make discarded letters open again
    Reopen(Change),
    /// Write letters as JSON Lines, to be mended by hand for `replay --from`
    Export(Selection),
    /// Delete each partition's letters up to its first open one
    Purge(PurgeArgs),
    /// Make a dead letter of a staged record that holds its partition, because the registry gives no answer for its id
    SetAside {
        /// TOPIC/PARTITION/OFFSET, as the gate's health names it. Records behind it with the same schema id go too
        #[arg(value_name = "ID", required = true)]
        records: Vec<Origin>,
        #[command(flatten)]
        decision: Decision,
    },
}

#[derive(Args)]
pub struct Decision {
    /// The reason, for the ledger
    #[arg(long, value_name = "TEXT")]
    pub why: String,
    #[command(flatten)]
    pub who: Who,
    /// Needed only if there are several routes
    #[arg(long)]
    pub route: Option<String>,
}

#[derive(Args)]
pub struct Selection {
    #[command(flatten)]
    pub route: RouteArgs,
    #[command(flatten, next_help_heading = "Filters (repeat one to mean any of its values)")]
    pub filter: FilterArgs,
}

#[derive(Args)]
pub struct FilterArgs {
    /// The code of any of its violations, such as rule_failed
    #[arg(long, value_name = "CODE")]
    reason: Vec<Code>,
    /// The stage or reader that has set it aside. Replay and discard take such letters only by stage, reason or id
    #[arg(long, value_name = "NAME")]
    stage: Vec<String>,
    #[command(flatten)]
    drops: DropFilterArgs,
    /// [default: open; when looking at letters by id, all]
    #[arg(long, value_enum)]
    state: Vec<StateArg>,
}

// The filters that `tail` has too.
#[derive(Args)]
pub struct DropFilterArgs {
    /// A rule that it broke
    #[arg(long, value_name = "NAME")]
    rule: Vec<String>,
    /// NAME or NAME.vN
    #[arg(long, value_name = "NAME")]
    contract: Vec<String>,
    /// The agent in its stamp
    #[arg(long, value_name = "NAME")]
    agent: Vec<String>,
    /// The run in its stamp
    #[arg(long, alias = "run-id", value_name = "ID")]
    run: Vec<String>,
    #[command(flatten)]
    period: Period,
    /// Its origin, TOPIC/PARTITION/OFFSET
    #[arg(long, value_name = "ID")]
    id: Vec<Origin>,
}

#[derive(Args)]
pub struct Period {
    /// Staged at or after this: 2026-01-31T14:30:00Z, 2026-01-31 (in UTC), or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<DateTime<Utc>>,
    /// Staged before this
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, ValueEnum)]
enum StateArg {
    Open,
    Superseded,
    Replayed,
    Discarded,
    All,
}

impl Period {
    pub fn filter(&self) -> Filter {
        Filter { since: self.since, until: self.until, ..Filter::default() }
    }
}

impl DropFilterArgs {
    pub fn filter(&self) -> Filter {
        Filter {
            rules: self.rule.clone(),
            contracts: self.contract.clone(),
            agents: self.agent.clone(),
            runs: self.run.clone(),
            ids: self.id.iter().cloned().collect(),
            ..self.period.filter()
        }
    }
}

impl FilterArgs {
    /// The filter for a replay or a discard. It takes open letters unless a state is given.
    pub fn for_change(&self, more_ids: impl IntoIterator<Item = Origin>) -> Filter {
        let states = self.state.iter().flat_map(|state| match state {
            StateArg::Open => &[State::Open][..],
            StateArg::Superseded => &[State::Superseded],
            StateArg::Replayed => &[State::Replayed],
            StateArg::Discarded => &[State::Discarded],
            StateArg::All => &State::ALL,
        });
        Filter {
            reasons: self.reason.clone(),
            stages: self.stage.clone(),
            ids: self.drops.id.iter().cloned().chain(more_ids).collect(),
            states: if self.state.is_empty() { vec![State::Open] } else { states.copied().collect() },
            ..self.drops.filter()
        }
    }

    /// The filter for showing letters. One that is asked for by its id is shown in any state.
    pub fn for_reading(&self, more_ids: impl IntoIterator<Item = Origin>) -> Filter {
        let filter = self.for_change(more_ids);
        if self.state.is_empty() && !filter.ids.is_empty() { Filter { states: Vec::new(), ..filter } } else { filter }
    }
}

#[derive(Args)]
pub struct Who {
    /// The name for the ledger [default: the user and the host]
    #[arg(long = "who", value_name = "NAME")]
    name: Option<String>,
}

impl Who {
    pub fn name(&self) -> String {
        let user = || std::env::var("USER").unwrap_or("unknown".into());
        self.name.clone().unwrap_or_else(|| format!("{}@{}", user(), gethostname::gethostname().to_string_lossy()))
    }
}

#[derive(Args)]
pub struct Change {
    /// Take every open letter; needed where there is no filter
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub who: Who,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub struct ReplayArgs {
    /// Send nothing, and show what would pass, with the changes
    #[arg(long)]
    pub dry_run: bool,
    /// Also send those that would fail again
    #[arg(long)]
    pub force: bool,
    /// Mend each record with this JSON Patch
    #[arg(long, value_name = "FILE", group = "fix")]
    pub patch: Option<PathBuf>,
    /// Mend with a shell command, such as jq, that reads records as JSON Lines and writes one for each
    #[arg(long, value_name = "COMMAND", group = "fix")]
    pub exec: Option<String>,
    /// Replay the letters of a file that `dlq export` wrote, as they stand there
    #[arg(long, value_name = "FILE", group = "fix")]
    pub from: Option<PathBuf>,
    /// Write each record anew under this contract
    #[arg(long = "as", value_name = "CONTRACT")]
    pub as_contract: Option<String>,
    /// Give each record a new drop_id, to send one that was refused as key_reused as a new drop
    #[arg(long)]
    pub new_id: bool,
    /// At most this many letters a second
    #[arg(long, value_name = "N", value_parser = rate)]
    pub rate: Option<f64>,
    #[command(flatten)]
    pub change: Change,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| *rate > 0.0).ok_or("needs a number above 0")
}

#[derive(Args)]
pub struct PurgeArgs {
    /// Only letters staged before this: 2026-01-31T14:30:00Z, 2026-01-31 (in UTC), or 30d for thirty days ago
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub before: DateTime<Utc>,
    /// Delete nothing, and say what would go
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub who: Who,
    /// Needed only if there are several routes
    #[arg(long)]
    pub route: Option<String>,
}

#[derive(Args)]
pub struct BacktestArgs {
    #[command(flatten)]
    pub route: RouteArgs,
    #[command(flatten)]
    pub period: Period,
}

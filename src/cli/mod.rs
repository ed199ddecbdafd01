//! The command line. These comments are the help text.

mod dlq;
mod examples;
mod run;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use dropgate_bus::{Config, Overrides, Project, Scope};
use dropgate_gate::StartFrom;
use dropgate_schemas::Sensitive;
use dropgate_schemas::codegen::Language;

pub use dlq::{BacktestArgs, Change, DlqCommand, PurgeArgs, ReplayArgs};
pub use run::{RunArgs, RunsArgs, RunsCommand};

/// A contract gate for Kafka: what passes reaches the sink, and the rest becomes a dead letter with a typed reason.
#[derive(Parser)]
#[command(
    name = "dropgate",
    version,
    after_help = "Exit codes: 0 all well; 1 something was refused or does not hold; 2 the command could not do its job."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = "Options of every command")]
    pub common: Common,
}

impl Cli {
    pub fn definition() -> clap::Command {
        examples::add_to(Self::command(), "dropgate")
    }

    /// Exits for help, and for a wrong command line.
    pub fn read() -> Self {
        Self::from_arg_matches(&Self::definition().get_matches()).unwrap_or_else(|error| error.exit())
    }
}

#[derive(Args, Clone)]
pub struct Common {
    /// The config file [default: dropgate.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Kafka's bootstrap servers, in place of the config's
    #[arg(long, global = true, value_name = "HOST:PORT")]
    pub brokers: Option<String>,
    /// The contracts folder, in place of the config's
    #[arg(long, global = true, value_name = "DIR")]
    pub contracts: Option<PathBuf>,
    /// With `json`, results are JSON Lines on stdout, and logs JSON Lines on stderr
    #[arg(long, global = true, value_enum, default_value = "text")]
    pub output: Format,
}

impl Common {
    pub fn overrides(&self) -> Overrides {
        Overrides { file: self.config.clone(), brokers: self.brokers.clone(), contracts: self.contracts.clone() }
    }

    pub fn config(&self, scope: Scope) -> Result<Config> {
        Ok(Config::load(&self.overrides(), scope)?)
    }

    pub fn project(&self, scope: Scope) -> Result<Arc<Project>> {
        Ok(Arc::new(Project::open(self.config(scope)?)?))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch the whole pipeline with a simulated fleet, on the embedded broker
    Demo {
        /// End with a summary after this long [default: run until Ctrl-C]
        #[arg(long, value_name = "N")]
        seconds: Option<u32>,
        /// Run only the fleet, against the configured Kafka and a gate that has the reference contracts
        #[arg(long)]
        kafka: bool,
    },
    /// Start a project: a config, a contract and two example drops
    Init {
        #[arg(default_value = ".", value_name = "DIR")]
        folder: PathBuf,
    },
    /// Run this folder's contracts on the embedded broker, which other commands in the folder then use
    Dev,
    /// Run the gate on real Kafka; it creates missing topics
    Gate(GateArgs),
    /// Exit with 0 if records flow through the gate on this machine, for a container's health check
    Ready {
        /// The gate's HTTP address, in place of the config's
        #[arg(long, value_name = "IP:PORT")]
        listen: Option<SocketAddr>,
    },
    /// Judge files offline
    Check(Input),
    /// Publish through the door, and wait for the verdicts
    Send(SendArgs),
    /// Read the sink
    Tail(TailArgs),
    /// Work on contracts
    #[command(subcommand)]
    Schemas(SchemasCommand),
    /// Work on dead letters
    #[command(subcommand)]
    Dlq(Box<DlqCommand>),
    /// Try the contracts that --contracts names on past traffic, and exit with 1 if they would newly refuse any
    Backtest(BacktestArgs),
    /// Prove that every staged record is in the sink or among the dead letters exactly once, with the same bytes
    Audit {
        /// Needed only if there are several routes
        #[arg(long)]
        route: Option<String>,
    },
    /// Run any command, and give its ending a typed word: in result.json, as the last line of stdout, and on the bus
    Run(Box<RunArgs>),
    /// List runs with their endings, or as running or lost
    Runs(RunsArgs),
    /// Check a deployment, above all that only the gate may write to the sink
    Doctor(DoctorArgs),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct DoctorArgs {
    /// The gate's principal [default: whoever alone may write to the sink; in printed commands, User:dropgate]
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal)]
    pub gate: Option<String>,
    /// An agent that publishes. This and the next two can be repeated
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal, default_value = "User:dropgate-producer")]
    pub producer: Vec<String>,
    /// An agent that reads the sink
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal, default_value = "User:dropgate-reader")]
    pub reader: Vec<String>,
    /// Whoever works on dead letters, backtests and audits
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal, default_value = "User:dropgate-operator")]
    pub operator: Vec<String>,
    /// Check nothing, and print the ACL commands as a script
    #[arg(long)]
    pub acls: bool,
}

fn principal(text: &str) -> Result<String, &'static str> {
    let has_type = text.split_once(':').is_some_and(|(kind, name)| !kind.is_empty() && !name.is_empty());
    has_type.then(|| text.into()).ok_or("write it as Kafka does, such as User:gate")
}

#[derive(Args)]
pub struct GateArgs {
    /// Unique among running gates, and the same after a restart [default: the host name and the listen port]
    #[arg(long, value_parser = plain_id)]
    pub id: Option<String>,
    /// The HTTP address, in place of the config's
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
    /// Where to go on in partitions for which the gate has asked: `resume` (after the last record that was forwarded or, failing that, observed),
    /// `earliest`, `latest`, or TOPIC/PARTITION/OFFSET. It moves no other partition
    #[arg(long, value_name = "WHERE", value_delimiter = ',')]
    pub start_from: Vec<StartFrom>,
}

fn plain_id(text: &str) -> Result<String, &'static str> {
    let is_legal = (1..=100).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    is_legal.then(|| text.into()).ok_or("use 1 to 100 letters, digits, dots, hyphens or underscores")
}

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
pub struct RouteArgs {
    /// Needed only if there are several routes
    #[arg(long)]
    pub route: Option<String>,

    /// Show sensitive fields, and records that match no contract
    #[arg(long)]
    pub reveal: bool,
}

impl RouteArgs {
    pub fn sensitive(&self) -> Sensitive {
        if self.reveal { Sensitive::Reveal } else { Sensitive::Mask }
    }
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
}

#[derive(Subcommand)]
pub enum SchemasCommand {
    /// Report every fault of the contracts, with file, line and the fix
    Lint,
    /// Check that the versions of each contract can read one another's records, each against all
    Compat(CompatArgs),
    /// Generate types from the live contracts
    Gen(GenArgs),
    /// Give new contracts their ids in registry.lock, which freezes their shapes
    Lock {
        /// Write nothing, and exit with 1 if the lock lacks a contract
        #[arg(long)]
        check: bool,
    },
    /// Register the contracts, built-in ones included, for each route's staging topic and sink
    Register,
    /// Write a contract for each shape under the registry's subjects. It replaces no file
    Pull {
        /// [default: that of each route's staging topic]
        #[arg(value_name = "SUBJECT")]
        subjects: Vec<String>,
    },
}

#[derive(Args)]
pub struct CompatArgs {
    /// NAME for all of its versions, or several NAME.vN. Breaks with a retired version count only if it is named
    /// [default: every contract]
    #[arg(value_name = "CONTRACT")]
    pub names: Vec<String>,
    #[arg(long, value_enum, default_value = "backward")]
    pub mode: CompatMode,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CompatMode {
    /// Readers of a newer version read every older one's records
    Backward,
    /// Readers of an older version read every newer one's records
    Forward,
    /// Both
    Full,
}

#[derive(Args)]
pub struct GenArgs {
    #[arg(value_parser = PossibleValuesParser::new(Language::NAMES).try_map(|name| name.parse::<Language>()))]
    pub language: Language,
    /// The folder for the generated files
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub out: PathBuf,
    /// Write nothing, and exit with 1 if a generated file is stale
    #[arg(long)]
    pub check: bool,
    /// Generate Dropgate's own contracts, such as door_refusal, in place of the folder's
    #[arg(long)]
    pub built_in: bool,
}

//! The command line. These comments are the help text.

mod common;
mod deploy;
mod dlq;
mod drops;
mod examples;
mod mcp;
mod run;
mod schemas;
mod stages;

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use dropgate_records::Origin;

pub use common::{Common, Format, RouteArgs};
pub use deploy::{DoctorArgs, GateArgs};
pub use dlq::{BacktestArgs, Change, Decision, DlqCommand, PurgeArgs, ReplayArgs};
pub use drops::{Input, SendArgs, TailArgs};
pub use mcp::McpArgs;
pub use run::{RunArgs, RunsArgs, RunsCommand};
pub use schemas::{CompatArgs, CompatMode, GenArgs, ImportArgs, SchemasCommand};
pub use stages::{StageArgs, StageName, StagesArgs, StagesCommand, TraceArgs};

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

    /// Parses the command line. It exits for help, and for a mistake.
    pub fn read() -> Self {
        Self::from_arg_matches(&Self::definition().get_matches()).unwrap_or_else(|error| error.exit())
    }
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
        /// The console's address, on loopback [default: 127.0.0.1:9470, or any free port]
        #[arg(long, value_name = "IP:PORT", conflicts_with = "kafka")]
        listen: Option<SocketAddr>,
    },
    /// Start a project: a config, a contract and two example drops
    Init {
        #[arg(default_value = ".", value_name = "DIR")]
        folder: PathBuf,
        /// The project's name, which starts those of its topics and groups [default: the folder's name]
        #[arg(long)]
        name: Option<dropgate_config::ProjectName>,
    },
    /// Run this folder's contracts on the embedded broker, which other commands in the folder then use
    Dev,
    /// Run the gate on real Kafka; it creates the topics of new routes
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
    /// Serve MCP on standard input and output, with a tool that publishes each contract
    Mcp(Box<McpArgs>),
    /// Read the sink
    Tail(Box<TailArgs>),
    /// Show all that has come of some drops, and what led to them: drops, refusals, replays, stage failures and runs
    Trace(TraceArgs),
    /// Run a stage whose handler is an HTTP server: post each drop to it, and publish its outputs exactly once
    Stage(Box<StageArgs>),
    /// List every stage and reader, with its members, lag and failures
    Stages(StagesArgs),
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
        /// Leave out what lies before these offsets, such as those at which the gate was told to start
        #[arg(long, value_name = "TOPIC/PARTITION/OFFSET", value_delimiter = ',')]
        from: Vec<Origin>,
        /// In place of the gate: prove that each input of this stage is done, set aside or waiting
        #[arg(long, value_name = "NAME", conflicts_with = "from")]
        stage: Option<String>,
        /// Needed only if several stages have that name
        #[arg(long, value_name = "NAME", requires = "stage")]
        contract: Option<String>,
    },
    /// Let a route go on with a topic that was deleted or replaced, without what it held. It is created if it is missing
    AcceptTopic {
        topic: String,
        #[command(flatten)]
        decision: Decision,
    },
    /// Run any command, and report its typed ending: in result.json, as the last line of stdout, and on the bus
    Run(Box<RunArgs>),
    /// List runs with their endings, or as running or lost
    Runs(RunsArgs),
    /// Check a deployment, above all that only the gate may write to the sink
    Doctor(DoctorArgs),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

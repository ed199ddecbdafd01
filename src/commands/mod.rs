//! The commands. Each turns its arguments into calls of the other crates, and prints their results.

mod admin;
mod adoption;
mod audit;
mod backtest;
mod check;
mod compat;
mod demo;
mod dlq;
mod doctor;
mod generate;
mod group_table;
mod import;
mod init;
mod mcp;
mod pull;
mod recovery;
mod runs;
mod schemas;
mod send;
mod serve;
mod stages;
mod table;
mod tail;
mod trace;

use anyhow::Result;

use crate::cli::{Cli, Command, SchemasCommand, StageName};
use crate::output::Output;
use crate::status::Status;

pub fn run(Cli { command, common }: Cli) -> Result<Status> {
    let out = &mut Output::new(common.output, &command);
    let status = match command {
        Command::Demo { seconds, kafka, listen } => demo::run(&common, kafka, listen, seconds, out),
        Command::Init { folder, name } => init::run(&folder, name, out),
        Command::Dev => serve::dev(&common, out),
        Command::Gate(arguments) => serve::gate(&common, arguments),
        Command::Ready { listen } => serve::ready(&common, listen, out),
        Command::Check(input) => check::run(&common, &input, out),
        Command::Send(arguments) => send::run(&common, &arguments, out),
        Command::Mcp(arguments) => mcp::run(&common, *arguments),
        Command::Tail(arguments) => tail::tail(&common, &arguments, out),
        Command::Trace(arguments) => trace::run(&common, arguments, out),
        Command::Stage(arguments) => stages::serve(&common, *arguments, out),
        Command::Stages(arguments) => stages::run(&common, arguments, out),
        Command::Schemas(SchemasCommand::Lint) => schemas::lint(&common, out),
        Command::Schemas(SchemasCommand::Compat(arguments)) => compat::run(&common, &arguments, out),
        Command::Schemas(SchemasCommand::Gen(arguments)) => generate::run(&common, &arguments, out),
        Command::Schemas(SchemasCommand::Lock { check, renumber }) => schemas::lock(&common, check, &renumber, out),
        Command::Schemas(SchemasCommand::Register) => schemas::register(&common, out),
        Command::Schemas(SchemasCommand::Pull { subjects }) => pull::run(&common, subjects, out),
        Command::Schemas(SchemasCommand::Import(arguments)) => import::run(&common, &arguments, out),
        Command::Doctor(arguments) => doctor::run(&common, arguments, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::definition(), "dropgate", &mut script);
            out.raw(&script)?;
            Ok(Status::Success)
        }
        Command::Dlq(command) => dlq::run(&common, *command, out),
        Command::Backtest(arguments) => backtest::run(&common, &arguments, out),
        Command::Audit { route, stage: Some(name), contract, .. } => {
            stages::audit(&common, &StageName { name, contract, route }, out)
        }
        Command::Audit { route, from, .. } => audit::run(&common, route, &from, out),
        Command::AcceptTopic { topic, decision } => recovery::accept_topic(&common, &topic, &decision, out),
        Command::Run(arguments) => Ok(runs::run(&common, *arguments)),
        Command::Runs(arguments) => runs::list_or_flush(&common, arguments, out),
    };
    out.finish(status)
}

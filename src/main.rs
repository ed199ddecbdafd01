//! The `dropgate` command: arguments and printing only.

mod allocator;
mod cli;
mod commands;
mod output;
mod status;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use tracing_subscriber::EnvFilter;

use cli::{Cli, Format};

fn main() -> ExitCode {
    dropgate_runner::serve_if_reaper();
    let cli = Cli::read();
    start_logging(&cli);
    match commands::run(cli) {
        Ok(status) => status.into(),
        Err(error) => {
            output::note(&format!("error: {error:#}"));
            ExitCode::from(status::ERROR_CODE)
        }
    }
}

fn start_logging(cli: &Cli) {
    let level = match cli.command {
        cli::Command::Gate(_) | cli::Command::Stage(_) => "info",
        cli::Command::Dev => "warn,dropgate_gate::driver::reload=info",
        // A log line could follow the ending.
        cli::Command::Run(_) => "off",
        _ => "warn",
    };
    // The Avro parser warns of things that are legal, and the Kafka client of faults that the gate reports itself.
    // The MCP SDK logs every request, and what a client has sent.
    let filter = EnvFilter::try_from_env("DROPGATE_LOG")
        .unwrap_or_else(|_| format!("{level},apache_avro=off,rdkafka=off,librdkafka=off,rmcp=off").into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match cli.common.output {
        Format::Json => logs.json().flatten_event(true).init(),
        Format::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
    }
}

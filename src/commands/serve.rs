//! `gate` and `dev`, which run until a signal stops them, and `ready`.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Context, Result, bail};
use dropgate_config::{DevServer, Scope};
use dropgate_devkit::{EMBEDDED_NOTICE, Pipeline};
use dropgate_gate::{Gate, GateOptions, Monitor, Reloads};
use dropgate_server::{HttpListener, HttpServer, ask_health, raise_open_file_limit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::allocator::keep_releasing_memory;
use crate::cli::{Common, GateArgs};
use crate::output::{Output, note};
use crate::status::Status;

pub fn gate(common: &Common, arguments: GateArgs) -> Result<Status> {
    let signals = catch_signals()?;
    signals.add_signal(SIGHUP)?;
    let project = common.project(Scope::Serving)?;
    project.require_ids()?;
    let address = arguments.listen.unwrap_or(project.config.http.listen);
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; a second gate on one host needs its own --listen"))?;
    let http = listener.local_addr()?;
    let listener = HttpListener::new(listener, project.config.http.tls.as_ref())?;
    let id =
        arguments.id.unwrap_or_else(|| format!("{}-{}", gethostname::gethostname().to_string_lossy(), http.port()));
    tracing::info!(id, %http, brokers = project.config.brokers(), version = env!("CARGO_PKG_VERSION"), "starting");
    raise_open_file_limit();
    let gate = Gate::start(project, GateOptions { id, start_from: arguments.start_from, reloads: Reloads::Locked });
    let _server = HttpServer::serve(listener, gate.monitor.clone())?;
    handle_signals(signals, gate.monitor.clone());
    keep_releasing_memory();
    gate.wait()?;
    Ok(Status::Success)
}

pub fn ready(common: &Common, listen: Option<SocketAddr>, out: &mut Output) -> Result<Status> {
    let mut settings = common.config(Scope::Offline)?.http;
    settings.listen = listen.unwrap_or(settings.listen);
    let health = ask_health(&settings)?;
    out.result(&health, || {
        [if health["ready"] == true { "ready".into() } else { format!("not ready: {}", health["routes"]) }]
    })?;
    Ok(Status::success_if(health["ready"] == true))
}

pub fn dev(common: &Common, out: &mut Output) -> Result<Status> {
    let signals = catch_signals()?;
    let config = common.config(Scope::Offline)?;
    if let Some(running) = DevServer::find(&config.folder) {
        bail!("`dropgate dev` runs in this folder already, on {}", running.brokers);
    }
    raise_open_file_limit();
    let pipeline = Pipeline::follow_folder(config)?;
    let config = &pipeline.project.config;
    let server = DevServer { brokers: config.brokers().into(), registry_url: pipeline.registry_url() };
    let _announced = server.announce(&config.folder).context("cannot write .dropgate/dev.json")?;
    out.result(&server, || {
        let contracts = pipeline.project.contracts.iter().filter(|contract| !contract.is_built_in());
        let names: Vec<_> = contracts.map(ToString::to_string).collect();
        [
            format!("brokers    {}", server.brokers),
            format!("registry   {}", server.registry_url),
            format!("console    http://{}", pipeline.http),
            format!("contracts  {}", names.join(", ")),
        ]
    })?;
    out.flush()?;
    note(&format!(
        "\n{EMBEDDED_NOTICE}\n`dropgate send`, `tail` and `dlq ls` in this folder now use it. It follows changes to the contracts. Ctrl-C stops it."
    ));
    handle_signals(signals, pipeline.monitor().clone());
    keep_releasing_memory();
    pipeline.wait()?;
    Ok(Status::Success)
}

/// Catches TERM and INT. From here on they wait to be read, so one that comes early is not lost.
pub(super) fn catch_signals() -> Result<Signals> {
    Signals::new([SIGTERM, SIGINT]).context("cannot catch signals")
}

/// HUP reloads the contracts, and any other signal stops the gate.
fn handle_signals(mut signals: Signals, monitor: Monitor) {
    std::thread::spawn(move || {
        for signal in signals.forever() {
            if signal != SIGHUP {
                break;
            }
            monitor.reload();
        }
        tracing::info!("stopping");
        monitor.stop();
    });
}

//! All HTTP: metrics, health, the built-in registry, the HTTP door, and the console with its API.

mod access;
mod api;
mod door;
mod error;
mod history;
mod http;
mod page;
mod probe;
mod registry;
mod state;
mod status;

use std::io;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::middleware;
use dropgate_bus::Registry;
use dropgate_gate::Monitor;
use tokio::sync::watch;

use access::Role;
use door::HttpDoor;
use http::with_body_limit;
pub use probe::ask_health;
use state::AppState;

/// Where the built-in registry answers.
pub const REGISTRY_PATH: &str = "/registry";

/// Parsing a schema or a drop recurses.
const STACK_BYTES: usize = 16 << 20;
const MAX_SCHEMA_BYTES: usize = 2 << 20;
/// A change from the console lists the letters that were counted, which may be millions.
const MAX_CHANGE_BYTES: usize = 64 << 20;
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Serves until it is dropped. Requests that wait for a verdict then end as cancelled.
pub struct HttpServer {
    door: Arc<HttpDoor>,
    stopping: watch::Sender<bool>,
    stopped: mpsc::Receiver<()>,
}

impl HttpServer {
    pub fn serve(listener: TcpListener, monitor: Monitor) -> io::Result<Self> {
        let ((stopping, told_to_stop), (running, stopped)) = (watch::channel(false), mpsc::channel());
        let (project, is_on_loopback) = (monitor.project(), listener.local_addr()?.ip().to_canonical().is_loopback());
        let guarded = |routes, role| access::guarded(routes, role, &project.config.http, is_on_loopback);
        let (door, state) = (
            HttpDoor::new(monitor.clone(), stopping.subscribe()),
            AppState::open(monitor.clone(), stopping.subscribe())?,
        );
        let max_body_bytes = project.config.http.max_body_bytes;
        let mut for_producers = with_body_limit(door.routes(), max_body_bytes, "http.max_body_bytes");
        if matches!(project.registry, Registry::BuiltIn(_)) {
            let registry = with_body_limit(registry::routes(monitor), MAX_SCHEMA_BYTES, "the registry's limit");
            for_producers = for_producers.nest(REGISTRY_PATH, registry);
        }
        let api = with_body_limit(api::routes(state.clone()), MAX_CHANGE_BYTES, "the console's limit");
        let for_operators = page::routes().merge(api).fallback(async || StatusCode::NOT_FOUND);
        let routes = (status::routes(state.clone()).merge(guarded(for_producers, Role::Producer)))
            .merge(guarded(for_operators, Role::Operator))
            .layer(middleware::map_response(page::harden));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .thread_stack_size(STACK_BYTES)
            .max_blocking_threads(64)
            .enable_all()
            .build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        std::thread::Builder::new().name("http".into()).stack_size(STACK_BYTES).spawn(move || {
            runtime.spawn(async move { state.history.record(&state.monitor).await });
            runtime.block_on(http::serve(listener, routes, told_to_stop));
            drop::<mpsc::Sender<()>>(running);
        })?;
        Ok(Self { door, stopping, stopped })
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        let deadline = Instant::now() + STOP_TIMEOUT;
        self.stopping.send_replace(true);
        self.stopped.recv_timeout(STOP_TIMEOUT).unwrap_or_default();
        self.door.drain(deadline);
    }
}

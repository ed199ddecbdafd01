//! The HTTP server: its routes, its thread and its shutdown.

use std::io;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::{Router, middleware};
use dropgate_bus::Registry;
use dropgate_config::TlsFiles;
use dropgate_gate::Monitor;
use tokio::sync::watch;

use crate::access::{self, Guard, Role};
use crate::door::{self, HttpDoor};
use crate::http::{self, Certificate, with_body_limit};
use crate::state::AppState;
use crate::threads::{self, STACK_BYTES};
use crate::{api, mcp, page, registry, reload, status};

/// The path under which the built-in registry answers.
pub const REGISTRY_PATH: &str = "/registry";

const MAX_SCHEMA_BYTES: usize = 2 << 20;
/// A change from the console lists the letters that were counted, which may be millions.
const MAX_CHANGE_BYTES: usize = 64 << 20;
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// A port, with the certificate that it shows.
pub struct HttpListener {
    listener: TcpListener,
    certificate: Option<Certificate>,
}

impl HttpListener {
    /// Fails if the certificate cannot be used.
    pub fn new(listener: TcpListener, tls: Option<&TlsFiles>) -> io::Result<Self> {
        Ok(Self { listener, certificate: tls.map(Certificate::load).transpose()? })
    }
}

/// A gate's HTTP server. It serves until it is dropped, and requests that wait for a verdict then end as cancelled.
pub struct HttpServer {
    door: Arc<HttpDoor>,
    stopping: watch::Sender<bool>,
    /// Closes when the server's thread has answered its last request.
    stopped: mpsc::Receiver<()>,
}

impl HttpServer {
    pub fn serve(listener: HttpListener, monitor: Monitor) -> io::Result<Self> {
        let HttpListener { listener, certificate } = listener;
        let (stopping, is_stopping) = watch::channel(false);
        let (running, stopped) = mpsc::channel::<()>();
        let for_door = monitor.clone();
        let door = HttpDoor::new(move || for_door.project(), stopping.subscribe());
        let state = AppState::new(monitor, stopping.subscribe());
        let is_on_loopback = listener.local_addr()?.ip().to_canonical().is_loopback();
        let routes = routes(&state, &door, stopping.subscribe(), is_on_loopback);

        let runtime = threads::runtime()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        std::thread::Builder::new().name("http".into()).stack_size(STACK_BYTES).spawn(move || {
            runtime.spawn(async move { state.history.record(&state.monitor).await });
            runtime.block_on(http::serve(listener, certificate, routes, is_stopping));
            drop(running);
        })?;
        Ok(Self { door, stopping, stopped })
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        let deadline = Instant::now() + STOP_TIMEOUT;
        self.stopping.send_replace(true);
        // Nothing is ever sent: the wait ends when the thread does, or at the timeout.
        let _ = self.stopped.recv_timeout(STOP_TIMEOUT);
        self.door.drain(deadline);
    }
}

fn routes(
    state: &Arc<AppState>,
    door: &Arc<HttpDoor>,
    stopping: watch::Receiver<bool>,
    is_on_loopback: bool,
) -> Router {
    let project = state.monitor.project();
    let settings = &project.config.http;

    let operators = Guard::new(Role::Operator, settings, is_on_loopback);
    let mcp = mcp::routes(door.clone(), state.monitor.clone(), operators, stopping);
    let mut for_producers =
        with_body_limit(door::routes(door.clone()).merge(mcp), settings.max_body_bytes, "http.max_body_bytes");
    if matches!(project.registry, Registry::BuiltIn(_)) {
        let registry =
            with_body_limit(registry::routes(state.monitor.clone()), MAX_SCHEMA_BYTES, "the registry's limit");
        for_producers = for_producers.nest(REGISTRY_PATH, registry);
    }
    let for_producers =
        for_producers.layer(middleware::map_request_with_state(state.monitor.clone(), reload::await_reload));
    let api = with_body_limit(api::routes(state.clone()), MAX_CHANGE_BYTES, "the console's limit");
    let for_operators = page::routes().merge(api).fallback(async || StatusCode::NOT_FOUND);

    status::routes(state.clone())
        .merge(access::guarded(for_producers, Role::Producer, settings, is_on_loopback))
        .merge(access::guarded(for_operators, Role::Operator, settings, is_on_loopback))
        .layer(middleware::map_response(page::add_security_headers))
}

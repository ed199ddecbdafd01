//! The open connections, and which of them is closed when there are too many.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use openssl::ssl::SslAcceptor;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};

use super::caller::Caller;
use super::tls;

/// The size of a connection's buffer, and the limit for a request's line and headers.
const BUFFER_BYTES: usize = 64 << 10;
/// A caller that has been idle, slow or waiting for less than this keeps its connection.
const GRACE: Duration = Duration::from_secs(1);
const RECHECK_INTERVAL: Duration = Duration::from_millis(50);

struct Connection {
    caller: Arc<Caller>,
    task: AbortHandle,
}

pub(super) struct Connections {
    routes: Router,
    stopping: watch::Receiver<bool>,
    tasks: JoinSet<()>,
    open: HashMap<Id, Connection>,
    /// While a new connection waits for room, each answer closes its own. Busy callers then take turns.
    needs_room: Arc<AtomicBool>,
}

impl Connections {
    pub fn new(routes: Router, stopping: watch::Receiver<bool>) -> Self {
        Self { routes, stopping, tasks: JoinSet::new(), open: HashMap::new(), needs_room: Arc::default() }
    }

    /// A TLS handshake counts towards the time for the first request.
    pub fn add(&mut self, stream: TcpStream, acceptor: Option<SslAcceptor>) {
        if let Err(error) = stream.set_nodelay(true) {
            tracing::debug!(%error, "cannot set TCP_NODELAY");
        }
        let caller = Arc::new(Caller::new());
        let routes = self.routes.clone();
        let served = caller.clone();
        let needs_room = self.needs_room.clone();
        let mut stopping = self.stopping.clone();
        let task = self.tasks.spawn(async move {
            let Some(acceptor) = acceptor else {
                return serve_connection(stream, routes, served, needs_room, stopping).await;
            };
            let secured = tokio::select! {
                secured = tls::handshake(&acceptor, stream) => secured,
                _ = stopping.wait_for(|stopping| *stopping) => None,
            };
            if let Some(stream) = secured {
                serve_connection(stream, routes, served, needs_room, stopping).await;
            }
        });
        self.open.insert(task.id(), Connection { caller, task });
    }

    /// Waits until at most `max` are open. Idle and slow callers go first, and then those that wait for a verdict.
    pub async fn reduce_to(&mut self, max: usize) {
        self.remove_ended();
        while self.open.len() > max {
            self.needs_room.store(true, Ordering::Relaxed);
            if !self.close_slowest()
                && let Some(connection) = self.longest(Caller::verdict_wait)
            {
                connection.caller.displace();
            }
            if let Ok(Some(ended)) = tokio::time::timeout(RECHECK_INTERVAL, self.tasks.join_next_with_id()).await {
                self.remove(ended);
            }
        }
        self.needs_room.store(false, Ordering::Relaxed);
    }

    /// Closes the connection that has kept the gate waiting longest. False if none is slow.
    pub fn close_slowest(&self) -> bool {
        let Some(slowest) = self.longest(Caller::delay) else { return false };
        slowest.task.abort();
        true
    }

    pub fn close_timed_out(&mut self) {
        self.remove_ended();
        for connection in self.open.values().filter(|connection| connection.caller.has_timed_out()) {
            connection.task.abort();
        }
    }

    fn longest(&self, time: fn(&Caller) -> Duration) -> Option<&Connection> {
        let longest = self.open.values().max_by_key(|connection| time(&connection.caller))?;
        (time(&longest.caller) > GRACE).then_some(longest)
    }

    fn remove_ended(&mut self) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.remove(ended);
        }
    }

    fn remove(&mut self, ended: Result<(Id, ()), JoinError>) {
        self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
    caller: Arc<Caller>,
    needs_room: Arc<AtomicBool>,
    mut stopping: watch::Receiver<bool>,
) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: Request<Incoming>| {
        let caller = caller.clone();
        let needs_room = needs_room.clone();
        caller.set_working();
        request.extensions_mut().insert(caller.clone());
        let response = routes.call(request);
        async move {
            let Ok(mut response) = response.await;
            if needs_room.load(Ordering::Relaxed) {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            caller.set_idle();
            Ok::<_, Infallible>(response)
        }
    });
    let mut http = http1::Builder::new();
    http.max_buf_size(BUFFER_BYTES).max_header_size(BUFFER_BYTES);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    // An error is the caller's own: it has hung up, or does not speak HTTP.
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = stopping.wait_for(|stopping| *stopping) => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

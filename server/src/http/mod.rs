//! The HTTP server's connections. Their number and their idle time are limited, so a slow caller costs only itself.

mod body;
mod caller;
mod connections;
mod tls;

use std::time::Duration;

use axum::Router;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::sync::watch;

pub(crate) use body::with_body_limit;
pub(crate) use caller::Caller;
use connections::Connections;
pub(crate) use tls::Certificate;

/// Each connection may hold about 100 KB.
const MAX_CONNECTIONS: u64 = 2048;
const TIMEOUT_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Each route's clients hold dozens of files, and the usual soft limit is 1,024.
pub fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!(%error, limit = limit.current, "cannot raise the limit on open files");
    }
}

/// Half of the process's open files are left for Kafka and the registry.
fn max_connections() -> usize {
    let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (open_files / 2).clamp(1, MAX_CONNECTIONS) as usize
}

/// Serves until `stopping` is true, and then until the requests that are under way have been answered.
pub(crate) async fn serve(
    listener: TcpListener,
    certificate: Option<Certificate>,
    routes: Router,
    mut stopping: watch::Receiver<bool>,
) {
    let mut connections = Connections::new(routes, stopping.clone());
    tokio::select! {
        _ = stopping.wait_for(|stopping| *stopping) => {}
        () = accept(listener, certificate, &mut connections) => {}
    }
    connections.reduce_to(0).await;
}

async fn accept(listener: TcpListener, mut certificate: Option<Certificate>, connections: &mut Connections) {
    let max = max_connections();
    let mut timeout_checks = tokio::time::interval(TIMEOUT_CHECK_INTERVAL);
    loop {
        tokio::select! {
            _ = timeout_checks.tick() => {
                connections.close_timed_out();
                if let Some(certificate) = &mut certificate {
                    certificate.follow_files();
                }
            }
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    connections.reduce_to(max - 1).await;
                    connections.add(stream, certificate.as_ref().map(|certificate| certificate.acceptor.clone()));
                }
                Err(error) => {
                    tracing::debug!(%error, "cannot accept an HTTP connection");
                    // The process may be out of files.
                    connections.close_slowest();
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                }
            },
        }
    }
}

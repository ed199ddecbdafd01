//! The HTTP server's connections. Their number and their idle time are limited, so a slow caller costs only itself.

mod body;
mod caller;
mod connections;

use std::time::Duration;

use axum::Router;
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpListener;
use tokio::sync::watch;

pub(crate) use body::with_body_limit;
pub(crate) use caller::Caller;
use connections::Connections;

/// Each connection may hold about 100 KB.
const MAX_CONNECTIONS: u64 = 2048;
const TIMEOUT_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Half of the process's open files are left for Kafka and the registry.
fn max_connections() -> usize {
    let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (open_files / 2).clamp(1, MAX_CONNECTIONS) as usize
}

/// Serves until `stopping` is true, and then until the requests that are under way have been answered.
pub(crate) async fn serve(listener: TcpListener, routes: Router, mut stopping: watch::Receiver<bool>) {
    let mut connections = Connections::new(routes, stopping.clone());
    tokio::select! {
        _ = stopping.wait_for(|stopping| *stopping) => {}
        () = accept(listener, &mut connections) => {}
    }
    connections.reduce_to(0).await;
}

async fn accept(listener: TcpListener, connections: &mut Connections) {
    let max = max_connections();
    let mut timeout_checks = tokio::time::interval(TIMEOUT_CHECK_INTERVAL);
    loop {
        tokio::select! {
            _ = timeout_checks.tick() => connections.close_timed_out(),
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    connections.reduce_to(max - 1).await;
                    connections.add(stream);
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

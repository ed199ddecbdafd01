//! All HTTP: metrics, health and the built-in registry.

mod registry;
mod status;

use std::io;
use std::net::TcpListener;

use dropgate_bus::{Project, Registry};
use dropgate_gate::Monitor;

/// Where the built-in registry answers.
pub const REGISTRY_PATH: &str = "/registry";

/// Serves until it is dropped.
pub struct Console {
    _keep_alive: tokio::sync::oneshot::Sender<()>,
}

impl Console {
    pub fn serve(listener: TcpListener, project: &Project, monitor: Monitor) -> io::Result<Self> {
        let mut routes = status::routes(monitor);
        if let Registry::BuiltIn(lock) = &project.registry {
            routes = routes.nest(REGISTRY_PATH, registry::routes(project, lock));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let (keep_alive, dropped) = tokio::sync::oneshot::channel();
        // Parsing a schema recurses.
        std::thread::Builder::new().name("http".into()).stack_size(16 << 20).spawn(move || {
            let server =
                axum::serve(listener, routes).with_graceful_shutdown(async { dropped.await.unwrap_or_default() });
            if let Err(error) = runtime.block_on(server.into_future()) {
                tracing::error!(%error, "the HTTP server has stopped");
            }
        })?;
        Ok(Self { _keep_alive: keep_alive })
    }
}

//! All HTTP: metrics, health, the built-in registry and the HTTP door.

mod door;
mod registry;
mod status;

use std::io;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use axum::serve::ListenerExt;
use dropgate_bus::{Project, Registry};
use dropgate_gate::Monitor;
use tokio::sync::watch;

use door::HttpDoor;

/// Where the built-in registry answers.
pub const REGISTRY_PATH: &str = "/registry";

/// Parsing a schema or a drop recurses.
const STACK_BYTES: usize = 16 << 20;
const STOP_PATIENCE: Duration = Duration::from_secs(5);

/// Serves until it is dropped. Requests that wait for a verdict then end as cancelled.
pub struct Console {
    door: Arc<HttpDoor>,
    stopping: watch::Sender<bool>,
    stopped: mpsc::Receiver<()>,
}

impl Console {
    pub fn serve(listener: TcpListener, project: &Arc<Project>, monitor: Monitor) -> io::Result<Self> {
        let ((stopping, mut told_to_stop), (running, stopped)) = (watch::channel(false), mpsc::channel());
        let door = HttpDoor::new(project.clone(), listener.local_addr()?.ip().is_loopback(), stopping.subscribe());
        let mut routes = status::routes(monitor).merge(door.routes());
        if let Registry::BuiltIn(lock) = &project.registry {
            routes = routes.nest(REGISTRY_PATH, registry::routes(project, lock));
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .thread_stack_size(STACK_BYTES)
            .max_blocking_threads(64)
            .enable_all()
            .build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let listener = listener.tap_io(|connection| connection.set_nodelay(true).unwrap_or_default());
        std::thread::Builder::new().name("http".into()).stack_size(STACK_BYTES).spawn(move || {
            let server = axum::serve(listener, routes)
                .with_graceful_shutdown(async move { told_to_stop.changed().await.unwrap_or_default() });
            if let Err(error) = runtime.block_on(server.into_future()) {
                tracing::error!(%error, "the HTTP server has stopped");
            }
            drop::<mpsc::Sender<()>>(running);
        })?;
        Ok(Self { door, stopping, stopped })
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let deadline = Instant::now() + STOP_PATIENCE;
        self.stopping.send_replace(true);
        self.stopped.recv_timeout(STOP_PATIENCE).unwrap_or_default();
        self.door.drain(deadline);
    }
}

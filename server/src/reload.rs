//! The wait of a producer's request for a contract that has just been saved or reloaded.

use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use dropgate_gate::Monitor;

const RELOAD_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Lets a request pass once all gates can know the ids that it may be given. Under `dev`, the caller may also have read the
/// folder before the gate has.
pub(crate) async fn await_reload(State(monitor): State<Monitor>, request: Request) -> Request {
    let deadline = Instant::now() + RELOAD_TIMEOUT;
    while monitor.is_reloading() && Instant::now() < deadline {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    request
}

//! The wait of a producer's request for a contract that has just been saved, under `dev`.

use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use dropgate_gate::Monitor;

const RELOAD_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Lets a request pass once the gate has read the folder as it is now. The caller may have read it first.
pub(crate) async fn await_reload(State(monitor): State<Monitor>, request: Request) -> Request {
    let deadline = Instant::now() + RELOAD_TIMEOUT;
    while monitor.has_unread_drafts() && Instant::now() < deadline {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    request
}

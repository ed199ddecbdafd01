//! Opening a client can take seconds when its broker is away.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use dropgate_producer::OpenError;
use pyo3::prelude::*;

use crate::fork::{self, OPENING};
use crate::results::error;

/// Longer than all the requests of an opening, each at its time limit.
const FORKED_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs `open` on a thread, so that Ctrl-C need not wait for it.
pub fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    open: impl FnOnce() -> Result<T, OpenError> + Send + 'static,
) -> PyResult<T> {
    let (done, mut opened) = mpsc::channel();
    let began = Instant::now();
    std::thread::spawn(move || {
        let _no_fork = OPENING.read();
        done.send(open()).is_ok()
    });
    loop {
        let waiting = &mut opened;
        match py.detach(move || waiting.recv_timeout(Duration::from_millis(50))) {
            Err(RecvTimeoutError::Timeout) if fork::is_forked() && began.elapsed() > FORKED_TIMEOUT => {
                return Err(error(
                    "this process was forked while another thread held a lock that opening needs; start it with `spawn` or `forkserver`",
                ));
            }
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            received => return received.map_err(error)?.map_err(error),
        }
    }
}

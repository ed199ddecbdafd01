//! Opening that Ctrl-C can interrupt. It can take seconds when the broker is away.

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
    let (sender, mut receiver) = mpsc::channel();
    let began = Instant::now();
    std::thread::spawn(move || {
        let _no_fork = OPENING.read();
        // This fails only if Ctrl-C has ended the wait.
        let _ = sender.send(open());
    });
    loop {
        // A receiver is not `Sync`, so the closure needs an exclusive reference.
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(Duration::from_millis(50))) {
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

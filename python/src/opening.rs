//! Opening a client can take seconds when its broker is away.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use dropgate_producer::OpenError;
use pyo3::prelude::*;

use crate::results::error;

/// Runs `open` on a thread, so that Ctrl-C need not wait for it.
pub fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    open: impl FnOnce() -> Result<T, OpenError> + Send + 'static,
) -> PyResult<T> {
    let (done, mut opened) = mpsc::channel();
    std::thread::spawn(move || done.send(open()).is_ok());
    loop {
        let waiting = &mut opened;
        match py.detach(move || waiting.recv_timeout(Duration::from_millis(50))) {
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            received => return received.map_err(error)?.map_err(error),
        }
    }
}

//! The threads on which the server parses and blocks.

use tokio::runtime::{Builder, Runtime};

use crate::error::ApiError;

/// Parsing a schema or a drop recurses.
pub(crate) const STACK_BYTES: usize = 16 << 20;
const MAX_BLOCKING_THREADS: usize = 64;

/// A runtime with one thread for I/O, and others for [`blocking`].
pub(crate) fn runtime() -> std::io::Result<Runtime> {
    Builder::new_current_thread()
        .thread_stack_size(STACK_BYTES)
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .enable_all()
        .build()
}

/// Runs work that may block, off the server's thread.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work).await.map_err(|_| ApiError::ThreadFailed)?
}

//! The threads on which the server parses and blocks.

use crate::error::ApiError;

/// Parsing a schema or a drop recurses.
pub(crate) const STACK_BYTES: usize = 16 << 20;

/// Runs work that may block, off the server's thread.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work).await.map_err(|_| ApiError::ThreadFailed)?
}

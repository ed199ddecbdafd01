use std::time::Instant;

/// One moment by both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub instant: Instant,
    /// Milliseconds since 1970, as in a record's timestamp.
    pub unix_millis: i64,
}

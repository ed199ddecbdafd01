//! A reader's clients for rejecting items and getting them back. They are opened when they are first needed.

use super::rejection_writer::RejectionWriter;
use crate::requeued::{Requeued, RequeuedTail};

#[derive(Default)]
pub(super) struct Rejecting {
    pub writer: Option<RejectionWriter>,
    pub tail: Option<RequeuedTail>,
    /// A fetched step that waits for its record's schema.
    pub awaiting_schema: Option<Requeued>,
}

impl Rejecting {
    pub fn stop_following(&mut self) {
        self.tail = None;
        self.awaiting_schema = None;
    }
}

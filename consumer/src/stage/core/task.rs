//! One run of a handler, as a face and as the engine have it.

use std::sync::Arc;

use super::Time;
use super::entry::{Failure, Position};

pub type TaskId = u64;

/// One run of a handler.
pub struct Task<I> {
    pub id: TaskId,
    pub input: Arc<I>,
    /// From 1.
    pub attempt: u32,
    pub last_failure: Option<Arc<Failure>>,
}

#[derive(Clone, Copy)]
pub(super) struct RunningTask {
    pub position: Position,
    pub began: Time,
    pub is_alone: bool,
}

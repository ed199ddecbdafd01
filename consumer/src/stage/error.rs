//! The errors of a stage and of its handlers.

use std::time::Duration;

use dropgate_bus::BusError;
use dropgate_producer::{OpenError, Refused};

/// The reason why a stage did not start, or cannot go on. Nothing is lost: a later run resumes from the last commit.
#[derive(Debug, thiserror::Error)]
pub enum StageError {
    /// A name or an option is wrong.
    #[error("{0}")]
    Options(String),
    /// The input's contract, or an output's, cannot be used.
    #[error(transparent)]
    Open(#[from] OpenError),
    /// The stage has run before, and Kafka no longer has its offsets.
    #[error(
        "the stage `{stage}` has run before, but its group has no offset for partition {partition}; Kafka deletes the \
         offsets of a group that stays empty for offsets.retention.minutes. Say where to go on: dropgate stages reset \
         {stage} --to TIME"
    )]
    OffsetsLost {
        /// The stage's name.
        stage: String,
        /// The first partition without an offset.
        partition: i32,
    },
    /// The stage was stopped while it could not commit.
    #[error("the stage has stopped without its last commit, so those drops will be handled again: {cause}")]
    Uncommitted {
        /// The fault that it was waiting out.
        cause: String,
    },
}

impl From<BusError> for StageError {
    fn from(cause: BusError) -> Self {
        Self::Open(cause.into())
    }
}

/// The reason why a handler could not publish an output.
#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    /// The output is wrong.
    #[error(transparent)]
    Refused(#[from] Refused),
    /// The contracts folder has no route for the output.
    #[error(transparent)]
    Open(#[from] OpenError),
    /// The handler has already returned.
    #[error("the handler has ended, so it can publish nothing more")]
    Ended,
}

/// A handler's request to run again after this time. It uses no attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the handler asks to run again in {0:?}")]
pub struct RetryLater(pub Duration);

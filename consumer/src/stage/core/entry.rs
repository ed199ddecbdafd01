//! A drop from its arrival until its commit.

use std::sync::Arc;
use std::time::Duration;

use dropgate_schemas::{Code, Violation};

use super::outage::DropRecord;
use crate::recent::Identity;

/// What a drop costs beside its bytes.
const ENTRY_OVERHEAD: usize = 768;

/// The topic that a drop has come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Sink,
    Requeued,
}

impl Source {
    pub(super) const ALL: [Self; 2] = [Self::Sink, Self::Requeued];
}

/// A drop's offset in its source. `partition` is always the sink's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub partition: i32,
    pub source: Source,
    pub offset: i64,
}

/// A record that has been fetched.
pub struct Arrival<I> {
    pub position: Position,
    pub size: usize,
    pub identity: Option<Identity>,
    pub content: Content<I>,
}

pub enum Content<I> {
    /// `key` is a hash of its Kafka key.
    Drop {
        input: Arc<I>,
        key: Option<u64>,
    },
    Unreadable {
        input: Arc<I>,
        failure: Failure,
    },
    /// A record of another contract, or one that is known to be finished.
    Other,
}

/// The cause of a failed attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub code: Code,
    /// It never quotes a value.
    pub message: String,
    /// The handler's own words, which may.
    pub error: String,
    /// Those of an output that the door refused.
    pub violations: Vec<Violation>,
    /// Whether a service behind the handler was away or overloaded. That counts against a drop only while others succeed.
    pub is_transient: bool,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), error: String::new(), violations: Vec::new(), is_transient: false }
    }
}

/// The way in which one run of a handler has ended.
pub enum HandlerEnding<O> {
    Done { outputs: Vec<O>, bytes: usize },
    Failed(Failure),
    RetryLater(Duration),
}

/// What is committed for a drop.
pub enum Outcome<O> {
    Done(Vec<O>),
    SetAside { failure: Arc<Failure>, attempts: u32 },
}

/// A drop in a commit.
pub struct Finished<I, O> {
    pub input: Arc<I>,
    pub outcome: Arc<Outcome<O>>,
    /// That of its partition.
    pub epoch: i64,
}

pub(super) struct Entry<I, O> {
    pub input: Arc<I>,
    /// `None` also for one that never runs.
    pub key: Option<u64>,
    pub bytes: usize,
    /// The start of the retry window when it arrived.
    pub window_start: i64,
    pub outcome: Option<Arc<Outcome<O>>>,
    pub output_bytes: usize,
    /// Only once a run has ended without an outcome.
    pub history: Option<Box<History>>,
    /// Whether its handler runs only while no other does.
    pub is_isolated: bool,
}

#[derive(Default)]
pub(super) struct History {
    pub record: DropRecord,
    pub failures: u32,
    pub last_failure: Option<Arc<Failure>>,
    /// The number of times that a handler in another process has died while it had this drop, and while it had no other.
    pub shared_crashes: u32,
    pub lone_crashes: u32,
    /// Whether its last run has asked for a later one.
    pub is_deferred: bool,
}

impl<I, O> Entry<I, O> {
    /// A drop is held as it was written, and in the handler's version.
    pub fn new(input: Arc<I>, size: usize, window_start: i64) -> Self {
        Self {
            input,
            key: None,
            bytes: 2 * size + ENTRY_OVERHEAD,
            window_start,
            outcome: None,
            output_bytes: 0,
            history: None,
            is_isolated: false,
        }
    }

    /// Whether it is no suspect of a crash. One that is deferred could otherwise hold up the search for ever.
    pub fn is_cleared(&self) -> bool {
        self.outcome.is_some() || self.history.as_ref().is_some_and(|history| history.is_deferred)
    }
}

//! A stage's decisions, as a state machine with no I/O, threads or clock.
//!
//! The driver feeds it assignments and records, and performs the commits that it plans. A face takes its tasks, and
//! reports their endings. `I` is a drop as the handler gets it, and `O` one output; the engine only carries them.
#![deny(clippy::disallowed_methods)]

mod commits;
mod crashes;
mod engine;
mod entry;
mod log;
mod outage;
mod partition;
mod queues;
mod scheduling;
mod settings;
mod task;
#[cfg(test)]
mod tests;

pub use commits::Commit;
pub use engine::{Assignment, Engine, Flow};
pub use entry::{Arrival, Content, Failure, Finished, HandlerEnding, Outcome, Position, Source};
pub use partition::{AssignedPartition, Topics};
pub use settings::{Bounds, Settings};
pub use task::{Task, TaskId};

/// The time since the stage began.
pub type Time = std::time::Duration;

//! The stored formats of stages and readers: their offsets' metadata, their heartbeats, and their dead letters.

mod checkpoint;
mod failed_in;
mod heartbeat;
mod pending;
mod requeue;

pub use checkpoint::{Checkpoint, LogProgress, LoneCrashes, RequeuedProgress, Running, StageProgress, Suspicion};
pub use failed_in::FailedIn;
pub use heartbeat::{Heartbeat, StageCounts};
pub use pending::PendingOffsets;
pub use requeue::Requeue;

//! The stored formats of stages and readers: their offsets' metadata, their heartbeats, and their dead letters.

mod checkpoint;
mod heartbeat;
mod letter;
mod pending;

pub use checkpoint::{Checkpoint, LogProgress, LoneCrashes, RequeuedProgress, Running, StageProgress, Suspicion};
pub use heartbeat::{Heartbeat, StageCounts};
pub use letter::{FailedIn, Requeue};
pub use pending::PendingOffsets;

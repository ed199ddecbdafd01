//! Stages: read one contract, run many handlers at once, and commit their outputs with the inputs' offsets.
//!
//! [`core`] decides, and [`driver`] talks to Kafka on threads of its own. [`AnyStage`] is what each language's face uses.

mod any_stage;
mod core;
mod driver;
mod error;
mod heartbeats;
mod options;
mod outputs;
mod shared;
#[cfg(test)]
mod simulator;
mod tokio_face;
mod typed;

pub use self::core::{Failure, Settings, TaskId};
pub(crate) use self::driver::settings_for_writing;
pub use crate::position::requeued_start;
pub use any_stage::{AnyStage, Event};
pub use error::{PublishError, RetryLater, StageError};
pub use heartbeats::{StoredHeartbeat, erase_heartbeats, read_heartbeats, requeued_progress};
pub use options::StageOptions;
pub use outputs::{AnyTask, OutputOptions, TaskEnding};
pub use tokio_face::{StopRequests, signals};
pub use typed::{OutputPublication, Outputs, Stage};

//! The producer's door: it judges a drop before a byte leaves, stages it, and tells what became of it.

mod door;
mod outcome;
mod run;
mod verdicts;

pub use door::{Admitted, Checks, Door, DoorError};
pub use outcome::{Outcome, Receipt, RefusedBy};
pub use run::Run;

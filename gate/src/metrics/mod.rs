//! The gate's metrics. A record counts only once its transaction has committed.
//!
//! Labels come from the config and the contracts, except for the names of the busiest agents and runs.

mod busiest;
mod counts;
mod exposition;
mod latency;

pub(crate) use busiest::{CountsByField, NameField};
pub use counts::{Counts, Hit, Outcomes, Place};
pub use exposition::{Exposition, Kind};
pub use latency::Latency;

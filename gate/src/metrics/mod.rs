//! The gate's metrics. A record counts only once its transaction has committed.
//!
//! Labels come from the config and the contracts, never from a payload.

mod counts;
mod exposition;
mod latency;

pub use counts::{Counts, Hit, Outcomes, Place};
pub use exposition::{Exposition, Kind};
pub use latency::Latency;

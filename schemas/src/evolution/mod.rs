//! Reading one version's records as another: Avro's schema resolution, made strict about logical types.
//!
//! Readers and `schemas compat` use the same matching rules, so the check predicts exactly what a reader does.

mod breaks;
mod convert;
mod matching;

pub(crate) use breaks::breaks;
pub use breaks::{Break, Direction};
pub use convert::convert;

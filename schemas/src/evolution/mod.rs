//! Reading one version's records as another: Avro's schema resolution, made strict about logical types.
//!
//! The reader and `schemas compat` share its rules, so what the one promises is what the other does.

mod breaks;
mod convert;
mod matching;

pub(crate) use breaks::breaks;
pub use breaks::{Break, Direction};
pub use convert::convert;

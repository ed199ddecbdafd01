//! The JSON form: what people and models write and read.

mod encode;
mod records;
mod scalar;
mod tree;
mod union;
mod write;

pub(crate) use encode::{check_default, encode};
pub use records::JsonRecords;
pub use tree::{Json, JsonError};
pub use write::Sensitive;
pub(crate) use write::write_value;

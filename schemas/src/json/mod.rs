//! The JSON form: the text form of a record, which people and models write and read.

mod avro_json;
mod encode;
mod records;
mod scalar;
mod tree;
mod union;
pub(crate) mod value;
mod wrapping;
mod write;

pub(crate) use encode::{default_of, encode, encode_body, encode_value, with_decoded_default, with_decoded_value};
pub use records::JsonRecords;
pub(crate) use scalar::{Dialect, needs};
pub(crate) use tree::near_miss;
pub use tree::{Json, JsonError};
pub(crate) use union::has_tag_of;
pub(crate) use wrapping::{Wrapping, needs_wrapper, wrapping};
pub use write::Sensitive;
pub(crate) use write::{write_fields, write_value};

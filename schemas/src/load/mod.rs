//! Loading a folder of files as contracts. All errors are reported in one run.

mod adopt;
mod attributes;
mod cleanup;
mod compat;
mod compile;
mod contracts;
mod error;
mod ignored;
mod lint;
mod outline;
mod source;

pub use adopt::{Adopted, Adopter};
pub use compat::{Incompatibility, compat};
pub(crate) use compile::parse_file_name;
pub use contracts::is_contract_file;
pub use error::{LoadError, LoadErrors};
pub use lint::lint;

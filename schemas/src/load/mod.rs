//! Loading a folder of files as contracts. All errors are reported in one run.

mod adopt;
mod attributes;
mod checks;
mod cleanup;
mod compat;
mod compile;
mod contracts;
mod error;
mod ignored;
mod inherit;
mod lint;
mod outline;
mod pending;
mod pitfalls;
mod source;
mod syntax;

pub use adopt::{Adopted, Adopter};
pub use compat::{Incompatibility, compat};
pub(crate) use compile::parse_file_name;
pub use contracts::is_contract_file;
pub use error::{LoadError, LoadErrors};
pub(crate) use inherit::IMPORTED_RULE;
pub use lint::lint;
pub(crate) use outline::Outline;
pub(crate) use source::Source;
pub(crate) use syntax::explain;

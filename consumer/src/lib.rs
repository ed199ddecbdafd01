//! What an agent reads the sink with, always as a `read_committed` reader.

mod any_reader;
mod ask;
mod error;
mod reader;
#[doc(hidden)]
pub mod recent;
mod replies;
mod returns;
#[doc(hidden)]
pub mod schemas;
mod stored;
mod versions;

pub use any_reader::AnyReader;
pub use ask::{Asker, Ending, Question};
pub use error::ReadError;
pub use reader::{Item, Reader, Received};
pub use replies::{AnyQuestion, Replies};
pub use returns::{Return, read_return};
pub use stored::stored;
pub use versions::{Place, Selected, Versions};

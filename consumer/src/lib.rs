//! Reading the sink and the dead letters, always as a `read_committed` reader.

mod any_reader;
mod ask;
mod decoder;
mod letters;
mod reader;
mod recent;
mod replies;
mod schemas;
mod sink;
mod stored;
mod versions;

pub use any_reader::AnyReader;
pub use ask::{Asker, Ending, Question};
pub use decoder::Content;
pub use letters::{DeadLetter, DeadLetters};
pub use reader::{Item, Reader, Received};
pub use replies::{AnyQuestion, Replies};
pub use sink::{Retries, SinkReader, SinkRecord};
pub use stored::stored;
pub use versions::{Place, Selected};

/// A fault of the system. Nothing is skipped, so reading again is safe.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Bus(#[from] dropgate_bus::BusError),
    #[error(transparent)]
    Registry(#[from] dropgate_bus::RegistryError),
}

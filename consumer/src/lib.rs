//! Reading the sink and the dead letters, always as a `read_committed` reader.

mod decoder;
mod letters;
mod recent;
mod sink;

pub use decoder::Content;
pub use letters::{DeadLetter, DeadLetters};
pub use sink::{DEDUPLICATION_WINDOW, Retries, SinkReader, SinkRecord};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Bus(#[from] dropgate_bus::BusError),
    #[error(transparent)]
    Registry(#[from] dropgate_bus::RegistryError),
}

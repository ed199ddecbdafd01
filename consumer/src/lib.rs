//! Reading the sink, always as a `read_committed` reader, and an operator's work: dead letters, backtest, audit and doctor.

mod any_reader;
mod ask;
mod audit;
mod backtest;
mod decoder;
mod desk;
pub mod dlq;
pub mod doctor;
mod envelope;
mod examiner;
mod reader;
mod recent;
mod replies;
mod returns;
mod schemas;
mod sink;
mod stored;
mod time;
mod versions;

pub use any_reader::AnyReader;
pub use ask::{Asker, Ending, Question};
pub use audit::{Audit, Discrepancy, Flaw};
pub use backtest::{Backtest, Change};
pub use decoder::Content;
pub use desk::{Desk, DeskError};
pub use envelope::{Header, Key};
pub use reader::{Item, Reader, Received};
pub use replies::{AnyQuestion, Replies};
pub use returns::{Return, read_return};
pub use sink::{Retries, SinkReader, SinkRecord};
pub use stored::stored;
pub use time::parse_time;
pub use versions::{Place, Selected, Versions};

/// A fault of the system. Nothing is skipped, so reading again is safe.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Bus(#[from] dropgate_bus::BusError),
    #[error(transparent)]
    Registry(#[from] dropgate_bus::RegistryError),
}

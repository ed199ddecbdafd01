//! What an operator works with: dead letters, audit, backtest, doctor and tail.

mod audit;
mod backtest;
mod decoder;
mod desk;
pub mod dlq;
pub mod doctor;
mod envelope;
mod examiner;
mod sink;
mod time;

pub use audit::{Audit, Discrepancy, Flaw};
pub use backtest::{Backtest, Change};
pub use decoder::Content;
pub use desk::{AdminError, RouteAdmin};
pub use envelope::{Header, Key};
pub use sink::{Retries, SinkReader, SinkRecord};
pub use time::parse_time;

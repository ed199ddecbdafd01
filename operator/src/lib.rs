//! What an operator works with: dead letters, audit, backtest, doctor and tail.

mod admin;
mod audit;
mod backtest;
mod decoder;
pub mod dlq;
pub mod doctor;
mod envelope;
mod predictor;
mod sink;
mod time;

pub use admin::{AdminError, RouteAdmin};
pub use audit::{Audit, Discrepancy, Flaw};
pub use backtest::{Backtest, Change};
pub use decoder::Content;
pub use envelope::{Header, Key};
pub use sink::{Retries, SinkReader, SinkRecord};
pub use time::parse_time;

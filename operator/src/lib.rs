//! What an operator works with: dead letters, stages, audit, backtest, doctor, tail and trace.
//!
//! [`RouteAdmin`] has every operation on one route. [`doctor`] checks a whole deployment, and [`SinkReader`] is `tail`.

mod admin;
mod agreement;
mod audit;
mod backtest;
mod context;
mod decoder;
pub mod dlq;
pub mod doctor;
mod envelope;
mod error;
pub mod fleet;
mod parallel;
mod pointer;
mod predictor;
mod sink;
pub mod stages;
#[cfg(test)]
mod testing;
mod time;
pub mod trace;

pub use admin::RouteAdmin;
pub use audit::{Audit, Discrepancy, Flaw};
pub use backtest::{Backtest, Change, Changes};
pub use decoder::Content;
pub use envelope::{Header, Key};
pub use error::{AdminError, CommandError, FixError, LedgerError, LedgerLoss, RequestError, SetAsideError};
pub use sink::{Retries, SinkReader, SinkRecord};
pub use time::{InvalidTime, parse_time};

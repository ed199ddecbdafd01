//! The gate's decisions, as a state machine with no I/O, threads or clock.
//!
//! A [`Worker`] takes [`Event`]s and gives [`Action`]s. The driver carries those out on Kafka, and the simulator on a
//! model of it.

#![deny(clippy::disallowed_methods)]

mod action;
mod bisection;
mod budget_counts;
mod budgets;
mod contracts;
mod decide;
mod event;
mod holds;
mod inbox;
mod keys;
mod ledger;
mod lineage;
mod notes;
mod owners;
mod partitions;
mod reads;
mod render;
mod resolver;
mod sampler;
mod session;
mod settings;
mod stamp_fields;
mod start;
mod state;
mod status;
mod tally;
mod time;
mod topology;
mod transaction;
mod turns;
mod watchdog;
mod worker;

pub(crate) use action::{Action, KafkaCall, NotedOffset};
pub(crate) use budgets::SharedBudgets;
pub(crate) use event::{Event, History, LastCopy, Position, TakeoverEvent};
pub(crate) use keys::{KeyMemory, KeyWait, SnapshotCursor};
pub(crate) use render::OutputRecord;
pub use settings::StartFrom;
pub(crate) use settings::WorkerSettings;
pub(crate) use start::OpenQuestions;
pub(crate) use status::WorkerStatus;
pub(crate) use time::Now;
pub(crate) use topology::{Destination, Destinations, KeysTopic, Topology};
pub(crate) use watchdog::{Generation, Watchdog};
pub(crate) use worker::Worker;

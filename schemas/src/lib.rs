//! Contracts, and the one judge: contract + bytes + the record's time give a verdict.
//!
//! Nothing here touches Kafka, a runtime or the clock, so a backlog gets the verdict that it would have got live.

mod avro;
pub mod binding;
pub mod codegen;
mod contract;
mod evolution;
mod frame;
mod json;
mod judge;
mod limits;
mod load;
mod lock;
mod rules;
mod stamp;
mod suggest;
pub mod typed;
mod violation;

pub use avro::{Container, ContainerError, Schema, SchemaError};
pub use contract::{Contract, Contracts, NoSuchContract};
pub use evolution::{Break, Direction, convert};
pub use frame::{SCHEMA_ID_HEADER, SchemaId, frame, unframe};
pub use json::{Json, JsonError, JsonRecords, Sensitive};
pub use judge::Judge;
pub use limits::Limits;
pub use load::{Adopted, Adopter, Incompatibility, LoadError, LoadErrors, compat, is_contract_file, lint};
pub use lock::{LOCK_FILE, Lock, LockError, Locked};
pub use rules::{Mode, Stated};
pub use suggest::did_you_mean;
pub use violation::{Code, MAX_VIOLATIONS, Refused, Verdict, Violation};

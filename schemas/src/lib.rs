//! Contracts and the judge, which turns a contract, a record's bytes and the record's time into a verdict.
//!
//! Nothing here uses Kafka, an async runtime or the clock, so a record gets the same verdict whenever it is judged.
//!
//! ```
//! use dropgate_schemas::{Code, Contract, Json, Judge, Limits};
//!
//! let schema = r#"{
//!     "type": "record", "name": "Order", "stamped": false,
//!     "fields": [{"name": "quantity", "type": "int"}],
//!     "rules": [{"name": "positive", "check": "this.quantity > 0", "message": "order at least one"}]
//! }"#;
//! let contract = Contract::from_text("order.v1.avsc", schema)?;
//! let mut judge = Judge::default();
//!
//! let order = Json::parse(br#"{"quantity": 0}"#, &Limits::default())?;
//! let datum = judge.encode(&contract, &order).expect("it has the contract's shape");
//! let verdict = judge.judge(&contract, &datum, 1_790_000_000_000);
//! assert_eq!(verdict.violations[0].code, Code::RuleFailed);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod avro;
pub mod binding;
mod broken_rule;
pub mod codegen;
mod conflict;
mod constraints;
mod contract;
mod digest;
mod evolution;
mod fault;
mod frame;
mod import;
mod json;
mod judge;
mod limits;
mod load;
mod lock;
mod outline;
mod path;
mod portable;
mod rules;
mod stamp;
mod stamp_string;
pub mod strict;
mod suggest;
pub mod typed;
mod violation;

pub use avro::{Container, ContainerError, Schema, SchemaError};
pub use broken_rule::RuleOnRecord;
pub use contract::{Contract, Contracts, NoSuchContract};
pub use evolution::{Break, Direction, convert};
pub use frame::{SCHEMA_ID_HEADER, SchemaId, frame, no_such_branch, split_branch, unframe};
pub use import::{ImportOptions, Imported, Importer, Outcome as ImportOutcome};
pub use json::{Json, JsonError, JsonRecords, Sensitive};
pub use judge::Judge;
pub use limits::Limits;
pub use load::{Adopted, Adopter, Incompatibility, LoadError, LoadErrors, compat, is_contract_file, lint};
pub use lock::{LOCK_FILE, Lock, LockError, Locked};
pub use outline::{FieldOutline, RecordOutline, VersionChange};
pub use rules::{Mode, Stated};
pub use stamp_string::StampString;
pub use suggest::did_you_mean;
pub use violation::{Code, MAX_VIOLATIONS, Refused, Verdict, Violation};

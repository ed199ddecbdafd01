//! The producer's door: it judges a drop before a byte leaves, stages it, and reports its outcome.
//!
//! [`Door`] blocks its thread. [`aio::Door`] is the same door for tokio programs.
//!
//! ```no_run
//! # use dropgate_devkit::reference::ResearchRequest;
//! use dropgate_producer::{Client, DEFAULT_WAIT, Door, Outcome, Run};
//!
//! # fn example(request: ResearchRequest) -> anyhow::Result<()> {
//! let client = Client::connect()?;
//! let door = Door::<ResearchRequest>::open(&client, Run::new("planner"))?;
//! let receipt = door.publish(&request)?;
//! match receipt.wait(DEFAULT_WAIT) {
//!     Outcome::Accepted { origin, .. } => println!("accepted from {origin}"),
//!     other => println!("not accepted so far: {other:?}"),
//! }
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

pub mod aio;
mod any_door;
#[doc(hidden)]
pub mod background;
mod binding;
/// The generated types of Dropgate's own contracts.
#[allow(missing_docs, reason = "generated code has only the docs that its contracts have")]
#[path = "built_in/contracts.rs"]
pub mod built_in;
mod cause;
mod client;
mod connection;
mod counters;
mod datum_writer;
mod delivery;
mod door;
mod door_state;
mod draft;
mod drop_state;
mod error;
mod flush;
mod in_flight;
#[doc(hidden)]
pub mod input;
mod outcome;
mod outlet;
mod output_door;
mod output_refusals;
mod pending_send;
mod publication;
mod receipt;
mod refusals;
mod run;
mod sending;
mod staging;
mod terms;
#[cfg(test)]
mod testing;
mod verdicts;
#[doc(hidden)]
pub mod waiters;
#[doc(hidden)]
pub mod waiting;

pub use cause::AsCause;
pub use client::Client;
pub use door::Door;
pub use dropgate_config::Overrides;
pub use dropgate_schemas::typed::Body;
pub use dropgate_schemas::{Code, Refused, Violation};
pub use error::{NotAdmitted, OpenError, Unstaged};
pub use outcome::{Outcome, RefusedBy, Report};
pub use publication::Publication;
pub use receipt::{Receipt, ReceiptFuture};
pub use run::Run;
pub use waiting::DEFAULT_WAIT;

// For the language bindings and Dropgate's other crates.
#[doc(hidden)]
pub use {
    any_door::AnyDoor,
    binding::Binding,
    cause::Cause,
    counters::{DoorCounter, RefusalCounter, add_counter},
    datum_writer::{Batch, DatumWriter, NotStaged},
    draft::Draft,
    flush::Flush,
    output_door::{Destination, OutputDoor},
    pending_send::PendingSend,
    run::KeyScope,
    sending::{Checks, Sending},
    staging::StagingRecord,
};

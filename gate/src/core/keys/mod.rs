//! The memory of keyed drops, by which the gate tells a retry from a new drop.
//!
//! A retry may come in any partition, so all gates of a route remember all of its keys. They share them through one
//! partition of the keys topic, the log. Each transaction appends the keys that it accepts, and commits only once it has
//! read them back and has found no earlier claim to any of them. So the log's order decides between two gates.

mod check;
mod lookahead;
mod memory;
mod table;
mod uncommitted;
mod unsettled;

pub(super) use check::{KeyCheck, KeyOutcome};
pub(super) use memory::ClaimOutcome;
pub(crate) use memory::{KeyMemory, KeyWait};
pub(crate) use table::SnapshotCursor;
pub(super) use uncommitted::UncommittedKeys;

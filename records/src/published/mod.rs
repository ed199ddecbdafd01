//! What gates publish to a route's contracts topic, and what follows from it.

mod admission;
mod document;
mod entry;
mod state;
#[cfg(test)]
mod tests;

pub use admission::{DoorAdmission, Listing};
pub use document::{ContractDocument, PublishedSchema};
pub use entry::{ClaimedId, ContractSet, Entry, Fingerprint, Presence, Reports, SetMember};
pub use state::{IdConflict, LIVE_FOR, Published, SeenGate};

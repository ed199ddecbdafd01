//! What a route's gates would do with the drops of one shape.

use std::sync::Arc;

use super::document::ContractDocument;
use super::entry::{Fingerprint, Presence, SetMember};
use super::state::Published;

/// A contract in a gate's set.
pub struct Listing {
    pub member: SetMember,
    pub document: Arc<ContractDocument>,
}

/// The answer to a door that has drops of one shape.
#[derive(Debug, PartialEq, Eq)]
pub enum DoorAdmission {
    /// No gate has published anything.
    Unpublished,
    /// No gate has the contract.
    Unlisted,
    /// These gates have not taken it up yet, and would refuse its drops.
    Awaited(Vec<String>),
    /// Every gate judges it. The id is `None` if no gate knows it yet.
    Judged { id: Option<u32> },
}

impl Published {
    /// The contract of this shape in the latest set of a current gate that has it live, or else retired.
    pub fn listing(&self, shape: &Fingerprint) -> Option<Listing> {
        let members = self.current_sets().filter_map(|set| set.member(shape));
        let member = members.min_by_key(|member| member.retired)?;
        Some(Listing { document: self.document(&member.document)?.clone(), member: member.clone() })
    }

    pub fn door_admission(&self, shape: &Fingerprint) -> DoorAdmission {
        if self.current_sets().next().is_none() {
            return DoorAdmission::Unpublished;
        }
        let Some(Listing { member, .. }) = self.listing(shape) else { return DoorAdmission::Unlisted };
        let mut awaited = Vec::new();
        for gate in self.current_gates() {
            if !self.judges(gate, &member) {
                awaited.push(gate.gate.clone());
            }
        }
        if awaited.is_empty() { DoorAdmission::Judged { id: member.id } } else { DoorAdmission::Awaited(awaited) }
    }

    fn judges(&self, gate: &Presence, wanted: &SetMember) -> bool {
        let sets = gate.borrows.iter().chain([&gate.set]).filter_map(|set| self.set(set));
        let mut members = sets.filter_map(|set| set.member(&wanted.shape));
        members.any(|member| member.id.is_none() || wanted.id.is_none() || member.id == wanted.id)
    }

    /// Whether the folder of every current gate has a live contract of this shape.
    pub fn is_admitted_by_all(&self, shape: &Fingerprint) -> bool {
        self.current_sets().all(|set| set.member(shape).is_some_and(|member| !member.retired))
    }
}

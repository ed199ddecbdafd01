//! The model of a consumer group with static members.
//!
//! A rebalance does not wait for the old owners, as if each had just timed out. Only the generation fences them.

use std::collections::BTreeMap;

use dropgate_bus::BusError;

use super::plan::Millis;
use super::transactions::GateId;

pub(super) const SESSION_TIMEOUT: Millis = 10_000;

struct Member {
    /// The consumer that holds the gate's instance id now.
    consumer: u64,
    partitions: Vec<i32>,
    /// Set once its heartbeats have stopped.
    expires_at: Option<Millis>,
}

#[derive(Default)]
pub(super) struct Group {
    pub generation: u64,
    /// The number of staging partitions that the next rebalance shares out.
    pub partitions: usize,
    members: BTreeMap<GateId, Member>,
    consumers: u64,
}

impl Group {
    /// Gives the new consumer's number. A static member that returns gets its old partitions without a rebalance.
    pub fn join(&mut self, gate: GateId) -> u64 {
        self.consumers += 1;
        let partitions = self.members.remove(&gate).map(|earlier| earlier.partitions);
        let is_new = partitions.is_none();
        let member = Member { consumer: self.consumers, partitions: partitions.unwrap_or_default(), expires_at: None };
        self.members.insert(gate, member);
        if is_new {
            self.rebalance();
        }
        self.consumers
    }

    pub fn leave(&mut self, gate: GateId, consumer: u64) {
        if self.member(gate, consumer).is_ok() {
            self.members.remove(&gate);
            self.rebalance();
        }
    }

    pub fn stop_heartbeats(&mut self, gate: GateId, consumer: u64, now: Millis) {
        if let Some(member) = self.members.get_mut(&gate).filter(|member| member.consumer == consumer) {
            member.expires_at.get_or_insert(now + SESSION_TIMEOUT);
        }
    }

    pub fn expire(&mut self, now: Millis) {
        let before = self.members.len();
        self.members.retain(|_, member| member.expires_at.is_none_or(|time| now < time));
        if self.members.len() < before {
            self.rebalance();
        }
    }

    pub fn rebalance(&mut self) {
        self.generation += 1;
        let count = self.members.len();
        for (index, member) in self.members.values_mut().enumerate() {
            // The generation shifts the shares, so that partitions change hands.
            let is_own = |partition: &usize| (partition + self.generation as usize) % count == index;
            member.partitions = (0..self.partitions).filter(is_own).map(|partition| partition as i32).collect();
        }
    }

    /// The consumer's partitions. It fails with `Rebalanced` if the consumer has been removed from the group.
    pub fn member(&self, gate: GateId, consumer: u64) -> Result<&[i32], BusError> {
        match self.members.get(&gate) {
            Some(member) if member.consumer == consumer => Ok(&member.partitions),
            Some(_) => Err(BusError::failed("stay in the group", "another consumer has this instance id")),
            None => Err(BusError::Rebalanced),
        }
    }
}

//! The check that every staging partition has an owner.
//!
//! A static member that returns gets its old partitions without a rebalance, so those that staging gained meanwhile
//! would go to nobody. Every owner commits an offset at once, which makes such a partition easy to tell.

use std::time::{Duration, Instant};

use super::action::NotedOffset;

const CHECK_INTERVAL: Duration = Duration::from_secs(12);

pub(super) struct OwnerCheck {
    /// The number of partitions that are known to have an owner.
    owned: usize,
    waiting_since: Instant,
}

impl OwnerCheck {
    pub fn new(now: Instant) -> Self {
        Self { owned: 0, waiting_since: now }
    }

    /// True if the group's offsets are to be read now.
    pub fn take_due(&mut self, staging_partitions: usize, is_assigned: bool, now: Instant) -> bool {
        let is_in_doubt = is_assigned && self.owned < staging_partitions;
        let is_due = is_in_doubt && now - self.waiting_since > CHECK_INTERVAL;
        if is_due || !is_in_doubt {
            self.waiting_since = now;
        }
        is_due
    }

    /// Takes the group's offsets, by partition. True if one has no owner.
    pub fn finds_unowned(&mut self, offsets: &[Option<NotedOffset>]) -> bool {
        let has_unowned = offsets.contains(&None);
        if !has_unowned {
            self.owned = offsets.len();
        }
        has_unowned
    }
}

//! How far each assigned partition has come, and what holds it.

use std::collections::BTreeMap;
use std::time::Instant;

use dropgate_config::TopicRole;
use dropgate_records::OffsetNote;
use dropgate_schemas::SchemaId;

use super::action::NotedOffset;
use super::keys::KeyWait;
use super::reads::{CoveringRead, ReadNumber};
use super::resolver::Ends;

/// The reason why a partition is paused.
#[derive(Clone, Copy)]
pub(super) enum Hold {
    /// The schema of the next record, at this offset, is being looked up.
    Schema { id: SchemaId, offset: i64 },
    /// The next record claims to be a replay, and the ledger is being read.
    Ledger(ReadNumber),
    /// The next record is of no contract that this gate has, and the other gates' are being read.
    Contracts(ReadNumber),
    /// The next record's verdict goes to this partition, which has no leader.
    Verdicts(i32),
    /// The next record is a keyed drop, and it is not yet known whether it is a retry.
    Keys { wait: KeyWait, since: Instant },
    /// The next record is a keyed drop, and the log of keys has no leader.
    KeysLeader,
    /// Its sink or dead-letter partition is not there.
    Topics,
    /// A fetch has failed. The client's position may be wrong after that, so only a new session ends this hold.
    Fetch,
}

pub(super) struct Partition {
    pub number: i32,
    /// Every record before this offset is committed, or in the open transaction.
    pub next: i64,
    /// The group's offset, if it has this partition's `note` too.
    pub committed: Option<i64>,
    pub note: OffsetNote,
    /// The offsets from `next` on whose records are in the sink or among the dead letters already.
    pub copied: BTreeMap<i64, TopicRole>,
    pub hold: Option<Hold>,
    /// The high watermark as of the last fetch.
    pub end: Option<i64>,
    pub has_reached_end: bool,
    /// The last read of the ledger that one of its records has asked for.
    pub ledger_read: Option<CoveringRead>,
    /// The same for the contracts topic.
    pub contracts_read: Option<CoveringRead>,
}

impl Partition {
    /// A partition whose offset has yet to be committed.
    pub fn starting_at(NotedOffset { partition, offset, note }: NotedOffset) -> Self {
        Self {
            number: partition,
            next: offset,
            committed: None,
            note,
            copied: BTreeMap::new(),
            hold: None,
            end: None,
            has_reached_end: false,
            ledger_read: None,
            contracts_read: None,
        }
    }

    /// Whether what was fetched at this offset counts. From a held partition it does not, and will be fetched again.
    #[inline]
    pub fn expects(&self, offset: i64) -> bool {
        self.hold.is_none() && offset >= self.next
    }

    pub fn lag(&self) -> i64 {
        self.end.map_or(0, |end| (end - self.next).max(0))
    }

    fn is_committed(&self) -> bool {
        self.committed == Some(self.next)
    }
}

#[derive(Default)]
pub(super) struct Partitions {
    by_number: Vec<Option<Partition>>,
    /// False until the group has given an assignment, which may be empty.
    pub is_assigned: bool,
}

impl Partitions {
    pub fn assigned(partitions: Vec<Partition>) -> Self {
        let mut by_number = Vec::new();
        for partition in partitions {
            let index = partition.number as usize;
            by_number.resize_with(by_number.len().max(index + 1), || None);
            by_number[index] = Some(partition);
        }
        Self { by_number, is_assigned: true }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Partition> {
        self.by_number.iter().flatten()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.by_number.iter_mut().flatten()
    }

    #[inline]
    pub fn get_mut(&mut self, number: i32) -> Option<&mut Partition> {
        self.by_number.get_mut(number as usize)?.as_mut()
    }

    pub fn numbers(&self) -> Vec<i32> {
        self.iter().map(|partition| partition.number).collect()
    }

    pub fn ends(&self) -> Ends {
        self.iter().filter_map(|partition| Some((partition.number, partition.end?))).collect()
    }

    /// Whether each partition has been read to its end once, or is held.
    pub fn is_drained(&self) -> bool {
        self.is_assigned && self.iter().all(|partition| partition.has_reached_end || partition.hold.is_some())
    }

    /// Whether staging has records that could be fetched now.
    pub fn has_backlog(&self) -> bool {
        // An offset or two may be transaction markers.
        self.iter().any(|partition| partition.hold.is_none() && partition.lag() > 2)
    }

    pub fn is_committed(&self) -> bool {
        self.iter().all(Partition::is_committed)
    }

    pub fn uncommitted(&self) -> Vec<NotedOffset> {
        let offset_of = |partition: &Partition| {
            let doubt = partition.copied.last_key_value().is_some_and(|(last, _)| *last >= partition.next);
            let note = OffsetNote { doubt, ..partition.note };
            NotedOffset { partition: partition.number, offset: partition.next, note }
        };
        self.iter().filter(|partition| !partition.is_committed()).map(offset_of).collect()
    }

    pub fn mark_committed(&mut self) {
        for partition in self.iter_mut() {
            partition.committed = Some(partition.next);
            partition.copied = partition.copied.split_off(&partition.next);
        }
    }
}

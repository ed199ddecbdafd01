//! How far each assigned partition has come, and what holds it.

use std::collections::BTreeSet;

use dropgate_bus::OffsetAndMetadata;
use dropgate_records::OffsetNote;
use dropgate_schemas::SchemaId;

use crate::ledger_watch::Ticket;
use crate::start::Start;

#[derive(Clone, Copy)]
pub(super) enum Hold {
    /// The schema of the next record, at this offset, is being looked up.
    Schema { id: SchemaId, offset: i64 },
    /// The next record claims to be a replay, and the ledger is being read.
    Ledger(Ticket),
    /// The next record's verdict goes to this partition, which has no leader.
    Verdicts(i32),
    /// Its sink or dead-letter partition is not there.
    Topics,
    /// After a damaged batch the client's position is garbage, so only a new session ends this hold.
    Fetch,
}

struct Partition {
    /// Every record before this offset is committed, or in the open transaction.
    next: i64,
    committed: Option<i64>,
    hold: Option<Hold>,
    has_reached_end: bool,
    /// The offsets from `next` on that have their copies already.
    copied: BTreeSet<i64>,
    note: OffsetNote,
}

/// By partition number. `None` until the group has given an assignment, which may be empty.
#[derive(Default)]
pub(super) struct Partitions(Option<Vec<Option<Partition>>>);

impl Partitions {
    pub fn starting_at(starts: &[Start]) -> Self {
        let mut all = Vec::new();
        all.resize_with(starts.iter().map(|start| start.partition as usize + 1).max().unwrap_or(0), || None);
        for Start { partition, offset, is_committed, note } in starts {
            let committed = is_committed.then_some(*offset);
            all[*partition as usize] = Some(Partition {
                next: *offset,
                committed,
                hold: None,
                has_reached_end: false,
                copied: BTreeSet::new(),
                note: note.clone(),
            });
        }
        Self(Some(all))
    }

    fn iter(&self) -> impl Iterator<Item = (i32, &Partition)> {
        self.0.iter().flatten().zip(0..).filter_map(|(partition, number)| Some((number, partition.as_ref()?)))
    }

    #[inline]
    fn get(&self, partition: i32) -> Option<&Partition> {
        self.0.as_ref()?.get(partition as usize)?.as_ref()
    }

    #[inline]
    fn get_mut(&mut self, partition: i32) -> Option<&mut Partition> {
        self.0.as_mut()?.get_mut(partition as usize)?.as_mut()
    }

    pub fn is_assigned(&self) -> bool {
        self.0.is_some()
    }

    pub fn assigned(&self) -> Vec<i32> {
        self.iter().map(|(number, _)| number).collect()
    }

    /// Whether each partition has been read to its end, or is held.
    pub fn is_drained(&self) -> bool {
        self.is_assigned() && self.iter().all(|(_, partition)| partition.has_reached_end || partition.hold.is_some())
    }

    /// Whether what was fetched at this offset counts. From a held partition it does not, and will be fetched again.
    #[inline]
    pub fn expects(&self, partition: i32, offset: i64) -> bool {
        self.get(partition).is_some_and(|found| found.hold.is_none() && offset >= found.next)
    }

    #[inline]
    pub fn advance(&mut self, partition: i32, next: i64) {
        if let Some(found) = self.get_mut(partition) {
            found.next = next;
        }
    }

    pub fn is_flowing(&self, partition: i32) -> bool {
        self.get(partition).is_some_and(|found| found.hold.is_none())
    }

    pub fn awaits_refetch(&self, partition: i32) -> bool {
        self.get(partition).is_some_and(|found| matches!(found.hold, Some(Hold::Fetch)))
    }

    pub fn mark_end_reached(&mut self, partition: i32) {
        self.get_mut(partition).into_iter().for_each(|found| found.has_reached_end = true);
    }

    /// Its next commit replaces the note of doubt, or renews it.
    pub fn pass_over(&mut self, partition: i32, copied: BTreeSet<i64>) {
        if let Some(found) = self.get_mut(partition) {
            (found.copied, found.committed) = (copied, None);
        }
    }

    #[inline]
    pub fn is_copied(&self, partition: i32, offset: i64) -> bool {
        self.get(partition).is_some_and(|found| found.copied.contains(&offset))
    }

    pub fn uncommitted(&self) -> impl Iterator<Item = (i32, OffsetAndMetadata)> {
        self.iter().filter(|(_, found)| found.committed != Some(found.next)).map(|(number, found)| {
            let doubt = found.copied.last().is_some_and(|last| *last >= found.next);
            (number, OffsetAndMetadata { offset: found.next, metadata: OffsetNote { doubt, ..found.note }.to_json() })
        })
    }

    pub fn mark_committed(&mut self) {
        self.0.iter_mut().flatten().flatten().for_each(|found| {
            (found.committed, found.copied) = (Some(found.next), found.copied.split_off(&found.next));
        });
    }

    pub fn lag(&self, partition: i32, end: Option<i64>) -> i64 {
        self.get(partition).zip(end).map_or(0, |(found, end)| (end - found.next).max(0))
    }

    /// Tells whether the partition was flowing until now.
    pub fn hold(&mut self, partition: i32, hold: Hold) -> bool {
        let Some(found) = self.get_mut(partition).filter(|found| found.hold.is_none()) else { return false };
        found.hold = Some(hold);
        true
    }

    pub fn held_by(&self, partition: i32) -> Option<Hold> {
        self.get(partition)?.hold
    }

    /// Ends any hold of an assigned partition, and gives the offset to go on from.
    pub fn release(&mut self, partition: i32) -> i64 {
        let found = self.get_mut(partition).expect("the partition is assigned");
        found.hold = None;
        found.next
    }
}

//! What one gate knows of a route's log of keys. All of its workers share that.
//!
//! The log is read twice. A `read_uncommitted` reader shows each claim as soon as it is written, and a `read_committed`
//! one later shows whether it was committed. So a transaction that stays open holds up only the retries of its own drops.

use dropgate_config::Route;
use dropgate_records::{BatchLabel, KeyBatch, KeyId};
use foldhash::HashMap;

use super::table::{Accepted, KeyTable, SnapshotCursor};
use super::unsettled::UnsettledBatches;

/// Past this many keys in open transactions, keyed drops wait.
const MAX_UNSETTLED_KEYS: usize = 1_000_000;
/// Reading a batch takes about as long as reading this many keys.
const BATCH_COST: usize = 32;
/// A log with fewer keys is read so fast that it needs no snapshot.
const MIN_SNAPSHOT_INTERVAL: usize = 200_000;

/// Something that a worker waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyWait {
    /// The log has been read to its end once.
    Loaded,
    /// The transaction that wrote this offset of the log has ended.
    Settled(i64),
    /// The batches with this number have been read back.
    Claim(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::core) enum ClaimOutcome {
    Unread,
    /// No earlier transaction has any of its keys.
    Won,
    Lost,
}

pub(crate) struct KeyMemory {
    writer: u64,
    last_number: u64,
    table: KeyTable,
    is_loaded: bool,
    problem: Option<String>,
    /// Each batch before this offset is in the table, or was aborted.
    settled: i64,
    unsettled: UnsettledBatches,
    /// By number: the claims of this gate's open transactions.
    claims: HashMap<u64, ClaimOutcome>,
    /// The cost of reading the log since the last snapshot, in keys.
    since_snapshot: usize,
    is_snapshot_due: bool,
    evicted: u64,
}

impl KeyMemory {
    /// `writer` tells this gate's batches from all others.
    pub fn new(route: &Route, writer: u64) -> Self {
        Self {
            writer,
            last_number: 0,
            table: KeyTable::new(route),
            is_loaded: false,
            problem: None,
            settled: 0,
            unsettled: UnsettledBatches::default(),
            claims: HashMap::default(),
            since_snapshot: 0,
            is_snapshot_due: false,
            evicted: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The number of keys that the bound has evicted since the log was loaded.
    pub fn evicted(&self) -> u64 {
        self.evicted
    }

    pub fn settled_offset(&self) -> i64 {
        self.settled
    }

    /// The reason why the log cannot be read.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    /// The committed drop with this id, or what has to happen before that is known.
    ///
    /// `own` is the label of the caller's transaction, which has looked among its own keys.
    #[inline]
    pub(super) fn look_up(
        &self,
        id: KeyId,
        staged_at: u32,
        own: Option<BatchLabel>,
    ) -> Result<Option<Accepted>, KeyWait> {
        if !self.is_loaded {
            return Err(KeyWait::Loaded);
        }
        if let Some(accepted) = self.table.get(id, staged_at) {
            return Ok(Some(accepted));
        }
        let when_full = self.unsettled.oldest_offset().filter(|_| self.unsettled.keys() > MAX_UNSETTLED_KEYS);
        match self.unsettled.claimed_at(id, own).or(when_full) {
            Some(offset) => Err(KeyWait::Settled(offset)),
            None => Ok(None),
        }
    }

    pub(super) fn is_within_window(&self, first: u32, now: u32) -> bool {
        self.table.is_within_window(first, now)
    }

    pub fn is_over(&self, wait: KeyWait) -> bool {
        match wait {
            KeyWait::Loaded => self.is_loaded,
            // If the log has been replaced meanwhile, nothing is unsettled there.
            KeyWait::Settled(offset) => self.unsettled.oldest_offset().is_none_or(|oldest| oldest > offset),
            KeyWait::Claim(number) => self.claims.get(&number) != Some(&ClaimOutcome::Unread),
        }
    }

    #[cfg(test)]
    pub fn has_lost(&self, wait: KeyWait) -> bool {
        matches!(wait, KeyWait::Claim(number) if self.claims.get(&number) == Some(&ClaimOutcome::Lost))
    }

    pub fn new_label(&mut self) -> BatchLabel {
        self.last_number += 1;
        BatchLabel { writer: self.writer, number: self.last_number }
    }

    /// The label for a transaction's batches, which are looked out for from now on.
    pub(super) fn open_claim(&mut self) -> BatchLabel {
        let label = self.new_label();
        self.claims.insert(label.number, ClaimOutcome::Unread);
        label
    }

    pub(super) fn close_claim(&mut self, number: u64) -> ClaimOutcome {
        self.claims.remove(&number).unwrap_or(ClaimOutcome::Unread)
    }

    /// Takes the next batch from the `read_uncommitted` reader.
    pub fn on_written(&mut self, offset: i64, batch: &KeyBatch) {
        let is_contested = offset >= self.settled && self.unsettled.add(offset, batch);
        if batch.label.writer != self.writer {
            return;
        }
        let Some(outcome @ ClaimOutcome::Unread) = self.claims.get_mut(&batch.label.number) else { return };
        if is_contested || self.table.has_other_owner(batch) {
            *outcome = ClaimOutcome::Lost;
        } else if batch.is_last {
            *outcome = ClaimOutcome::Won;
        }
    }

    /// Takes the next batch from the `read_committed` reader.
    pub fn on_committed(&mut self, offset: i64, batch: &KeyBatch) {
        let evicted = self.table.add(batch);
        if self.is_loaded {
            self.evicted += evicted as u64;
        }
        self.settle_before(offset + 1);
        // All gates count alike, so just one of them takes each snapshot. One that loads makes up for any that was missed.
        self.since_snapshot += BATCH_COST + batch.keys.len();
        if self.since_snapshot >= MIN_SNAPSHOT_INTERVAL.max(2 * self.table.len()) {
            self.since_snapshot = 0;
            self.is_snapshot_due |= batch.label.writer == self.writer || !self.is_loaded;
        }
    }

    /// Notes that the `read_committed` reader has reached this offset, and has read all that was stable at its start.
    pub fn on_caught_up(&mut self, offset: i64) {
        self.settle_before(offset);
        self.is_loaded = true;
        self.problem = None;
    }

    fn settle_before(&mut self, offset: i64) {
        self.settled = offset;
        self.unsettled.remove_before(offset);
    }

    /// Notes that both readers have stopped. They will start again at the settled offset.
    pub fn on_interrupted(&mut self, problem: Option<String>) {
        self.unsettled.clear();
        self.is_loaded = false;
        self.problem = problem;
    }

    /// Notes that the log will be read from this offset, after a snapshot if there is one.
    pub fn on_log_opened(&mut self, offset: i64) {
        self.settled = offset;
        self.since_snapshot = 0;
        // The keys that this gate has from an earlier topic are in no snapshot yet.
        self.is_snapshot_due = self.table.len() > 0;
    }

    pub fn on_snapshot_batch(&mut self, batch: &KeyBatch) {
        self.table.add(batch);
    }

    /// Starts a snapshot, if this gate is to take one now. No batch may be committed until it has been read.
    pub fn take_due_snapshot(&mut self) -> Option<SnapshotCursor> {
        let is_due = self.is_loaded && std::mem::take(&mut self.is_snapshot_due);
        is_due.then(|| self.table.start_snapshot())
    }

    pub fn read_snapshot(&self, cursor: &mut SnapshotCursor, max_keys: usize) -> KeyBatch {
        self.table.read_snapshot(cursor, max_keys)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use dropgate_config::Config;
    use dropgate_records::{AgentId, KeySource, StoredKey, TopicId};

    use super::*;

    const OTHER_GATE: BatchLabel = BatchLabel { writer: 99, number: 1 };

    fn loaded(writer: u64) -> KeyMemory {
        let mut memory = KeyMemory::new(&Route { max_keys: 1000, ..Config::default().routes.remove(0) }, writer);
        memory.on_caught_up(0);
        memory
    }

    fn id(number: i64) -> KeyId {
        KeyId::of(None, "note", &number.to_string())
    }

    fn batch(label: BatchLabel, partition: i32, numbers: Range<i64>) -> KeyBatch {
        let mut batch = KeyBatch { label, is_last: true, ..KeyBatch::default() };
        for offset in numbers {
            let key =
                StoredKey { id: id(offset), body_digest: 1, source: 0, offset, staged_at: 1, agent: AgentId::of("") };
            batch.push(key, KeySource { is_replay_topic: false, topic_id: TopicId::default(), partition });
        }
        batch
    }

    fn claim(memory: &mut KeyMemory, offset: i64, partition: i32, numbers: Range<i64>) -> ClaimOutcome {
        let label = memory.open_claim();
        memory.on_written(offset, &batch(label, partition, numbers));
        memory.close_claim(label.number)
    }

    #[test]
    fn an_open_transaction_holds_up_only_its_own_keys_until_it_aborts() {
        let mut memory = loaded(1);
        memory.on_written(0, &batch(OTHER_GATE, 0, 0..2));
        assert_eq!(memory.look_up(id(1), 1, None), Err(KeyWait::Settled(0)));
        assert_eq!(memory.look_up(id(2), 1, None), Ok(None));
        assert_eq!(claim(&mut memory, 1, 1, 2..4), ClaimOutcome::Won);
        assert!(!memory.is_over(KeyWait::Settled(0)));
        memory.on_caught_up(1);
        assert_eq!(memory.look_up(id(1), 1, None), Ok(None));
        assert_eq!(memory.look_up(id(2), 1, None), Err(KeyWait::Settled(1)));
    }

    #[test]
    fn a_transaction_waits_for_another_one_s_keys_wherever_they_lie_among_its_own() {
        let mut memory = loaded(1);
        let own = memory.open_claim();
        memory.on_written(0, &batch(own, 0, 0..2));
        memory.on_written(1, &batch(OTHER_GATE, 1, 2..4));
        memory.on_written(2, &batch(own, 0, 4..6));
        assert_eq!(memory.look_up(id(3), 1, Some(own)), Err(KeyWait::Settled(1)));
        memory.on_caught_up(1);
        assert_eq!(memory.look_up(id(3), 1, Some(own)), Err(KeyWait::Settled(1)));
        memory.on_caught_up(2);
        assert_eq!(memory.look_up(id(3), 1, Some(own)), Ok(None));
        assert_eq!(memory.look_up(id(3), 1, None), Ok(None));
        assert_eq!(memory.look_up(id(5), 1, None), Err(KeyWait::Settled(2)));
    }

    #[test]
    fn a_claim_loses_to_an_earlier_one_whether_that_is_open_or_committed() {
        let mut memory = loaded(1);
        memory.on_committed(0, &batch(OTHER_GATE, 0, 0..1));
        memory.on_written(0, &batch(OTHER_GATE, 0, 0..1));
        memory.on_written(1, &batch(OTHER_GATE, 0, 5..6));
        assert_eq!(claim(&mut memory, 2, 1, 0..2), ClaimOutcome::Lost);
        assert_eq!(claim(&mut memory, 3, 1, 4..6), ClaimOutcome::Lost);
        memory.on_caught_up(4);
        assert_eq!(claim(&mut memory, 4, 0, 0..1), ClaimOutcome::Won, "the same record is judged again");
    }

    #[test]
    fn one_gate_takes_each_snapshot() {
        let mut gates = [loaded(1), loaded(2)];
        let mut snapshots = 0;
        for offset in 0..500 {
            let label = BatchLabel { writer: 1 + offset as u64 % 2, number: 1 };
            let batch = batch(label, 0, offset * 968..(offset + 1) * 968);
            for gate in &mut gates {
                gate.on_committed(offset, &batch);
                snapshots += usize::from(gate.take_due_snapshot().is_some());
            }
        }
        assert_eq!(snapshots, 2);
    }
}

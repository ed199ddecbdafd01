//! The model of Kafka's transactions: the logs that gates write, the group's offsets, and the markers that decide both.

use std::collections::{BTreeMap, BTreeSet};

use dropgate_records::KeyBatch;

use super::plan::Millis;
use crate::core::NotedOffset;

/// A gate's id, which stands for its transactional id and its group instance id.
pub(super) type GateId = usize;

const TRANSACTION_TIMEOUT: Millis = 10_000;

/// A partition that a transaction can write to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Log {
    Sink(i32),
    Dead(i32),
    Verdicts(i32),
    Keys(i32),
    GroupOffsets,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Visibility {
    Open(GateId),
    Committed,
    Aborted,
}

/// A sink record, a dead letter, a verdict or a batch of keys.
#[derive(Debug)]
pub(super) struct Output {
    /// The number of its staged record.
    pub number: usize,
    /// The first violation's code, unless the record was accepted.
    pub reason: Option<String>,
    /// For the verdict on a duplicate: the origin that it names.
    pub duplicate_of: Option<String>,
    pub keys: Option<KeyBatch>,
    pub size: usize,
    pub written_at: Millis,
    pub visibility: Visibility,
}

struct PendingOffset {
    gate: GateId,
    offset: NotedOffset,
    /// A later commit outside the transaction wins, whatever becomes of this one.
    is_superseded: bool,
}

#[derive(Default)]
struct Producer {
    epoch: u64,
    /// The partitions of the open transaction, as its coordinator knows them.
    logs: BTreeSet<Log>,
    expires_at: Option<Millis>,
}

#[derive(Default)]
pub(super) struct Transactions {
    pub logs: BTreeMap<Log, Vec<Output>>,
    /// By staging partition.
    pub committed_offsets: BTreeMap<i32, NotedOffset>,
    pending_offsets: Vec<PendingOffset>,
    producers: BTreeMap<GateId, Producer>,
}

impl Transactions {
    /// Fences the gate's earlier producer, aborts its transaction, and gives the new one's epoch.
    pub fn init(&mut self, gate: GateId) -> u64 {
        self.end(gate, Visibility::Aborted, |_| true);
        let producer = self.producers.entry(gate).or_default();
        producer.epoch += 1;
        producer.epoch
    }

    pub fn is_current(&self, gate: GateId, epoch: u64) -> bool {
        self.producers[&gate].epoch == epoch
    }

    fn add_to_transaction(&mut self, gate: GateId, log: Log, now: Millis) {
        let producer = self.producers.entry(gate).or_default();
        producer.logs.insert(log);
        producer.expires_at.get_or_insert(now + TRANSACTION_TIMEOUT);
    }

    pub fn append(&mut self, gate: GateId, log: Log, output: Output) {
        self.add_to_transaction(gate, log, output.written_at);
        self.logs.entry(log).or_default().push(output);
    }

    pub fn add_offsets(&mut self, gate: GateId, offsets: &[NotedOffset], now: Millis) {
        self.add_to_transaction(gate, Log::GroupOffsets, now);
        let pending = offsets.iter().map(|offset| PendingOffset { gate, offset: offset.clone(), is_superseded: false });
        self.pending_offsets.extend(pending);
    }

    /// Commits an offset outside any transaction.
    pub fn commit_offset(&mut self, offset: NotedOffset) {
        for pending in &mut self.pending_offsets {
            pending.is_superseded |= pending.offset.partition == offset.partition;
        }
        self.committed_offsets.insert(offset.partition, offset);
    }

    /// Ends the gate's transaction. A partition for which `gets_marker` is false keeps it open.
    pub fn end(&mut self, gate: GateId, outcome: Visibility, mut gets_marker: impl FnMut(Log) -> bool) {
        let producer = self.producers.entry(gate).or_default();
        producer.expires_at = None;
        for log in std::mem::take(&mut producer.logs) {
            if gets_marker(log) {
                self.write_marker(gate, log, outcome);
            }
        }
    }

    /// A marker decides all that the gate has open in the partition, whichever transaction wrote it.
    pub fn write_marker(&mut self, gate: GateId, log: Log, outcome: Visibility) {
        if log == Log::GroupOffsets {
            for pending in self.pending_offsets.extract_if(.., |pending| pending.gate == gate) {
                if outcome == Visibility::Committed && !pending.is_superseded {
                    self.committed_offsets.insert(pending.offset.partition, pending.offset);
                }
            }
        }
        for output in self.logs.get_mut(&log).into_iter().flatten() {
            if output.visibility == Visibility::Open(gate) {
                output.visibility = outcome;
            }
        }
    }

    /// Aborts the transactions that have timed out, which also fences their producers.
    pub fn expire(&mut self, now: Millis) {
        let is_expired = |producer: &Producer| producer.expires_at.is_some_and(|time| time <= now);
        while let Some((&gate, _)) = self.producers.iter().find(|(_, producer)| is_expired(producer)) {
            self.init(gate);
        }
    }

    pub fn forget_offsets(&mut self) {
        self.committed_offsets.clear();
        for pending in &mut self.pending_offsets {
            pending.is_superseded = true;
        }
    }

    pub fn is_settled(&self, partition: i32) -> bool {
        self.pending_offsets.iter().all(|pending| pending.offset.partition != partition)
    }

    pub fn outputs(&self, log: Log) -> &[Output] {
        self.logs.get(&log).map_or(&[], Vec::as_slice)
    }

    pub fn has_open(&self, log: Log) -> bool {
        self.outputs(log).iter().any(|output| matches!(output.visibility, Visibility::Open(_)))
    }

    /// What a `read_committed` reader sees, with each offset. An open transaction hides all that follows it.
    pub fn read(&self, log: Log) -> impl Iterator<Item = (i64, &Output)> {
        let stable = (0..).zip(self.outputs(log)).take_while(|(_, it)| !matches!(it.visibility, Visibility::Open(_)));
        stable.filter(|(_, output)| output.visibility == Visibility::Committed)
    }
}

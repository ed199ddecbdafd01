//! A worker's consumer and producer, as clients of the model.

use std::collections::BTreeMap;

use dropgate_bus::{BusError, Fetched, Refused, SendError};
use dropgate_config::TopicRole;
use dropgate_records::{CopiesFrom, RecordView, TopicIds};
use rand::prelude::*;

use super::checks::check_output;
use super::cluster::{Cluster, DEAD_PARTITIONS, unix_millis};
use super::plan::Millis;
use super::record::SimRecord;
use super::transactions::{GateId, Log, Output, Visibility};
use crate::core::{Event, History, KafkaCall, LastCopy, NotedOffset, OpenQuestions, Position, TakeoverEvent, Worker};

const OFFSET_FETCH_TIMEOUT: Millis = 10_000;
const OPEN_TRANSACTION_TIMEOUT: Millis = 5000;

struct Consumer {
    number: u64,
    /// The generation in which its partitions were assigned.
    generation: Option<u64>,
    cursors: BTreeMap<i32, Cursor>,
}

struct Cursor {
    offset: i64,
    is_paused: bool,
    reported_end: Option<i64>,
}

impl Cursor {
    fn at(offset: i64) -> Self {
        Self { offset, is_paused: false, reported_end: None }
    }
}

struct Producer {
    epoch: u64,
    is_in_transaction: bool,
    queue: Vec<(Log, Output)>,
}

pub(super) struct Clients {
    gate: GateId,
    consumer: Option<Consumer>,
    producer: Option<Producer>,
    /// Whether the broker has restarted under them, so that every call fails.
    is_disconnected: bool,
}

impl Clients {
    pub fn new(gate: GateId) -> Self {
        Self { gate, consumer: None, producer: None, is_disconnected: false }
    }

    /// Whether the call has to wait for a transaction to end, after it has waited this long.
    pub fn is_blocked(call: &KafkaCall, waited: Millis, cluster: &Cluster) -> bool {
        match call {
            KafkaCall::ReadPositions(partitions) => waited < OFFSET_FETCH_TIMEOUT && !are_settled(partitions, cluster),
            KafkaCall::FindCopies { partition, .. } => {
                waited < OPEN_TRANSACTION_TIMEOUT && has_open_copies(*partition, cluster)
            }
            _ => false,
        }
    }

    pub fn stop_heartbeats(&self, cluster: &mut Cluster) {
        if let Some(consumer) = &self.consumer {
            cluster.group.stop_heartbeats(self.gate, consumer.number, cluster.now);
        }
    }

    pub fn perform(
        &mut self,
        call: KafkaCall,
        worker: &Worker<SimRecord>,
        questions: &OpenQuestions,
        cluster: &mut Cluster,
    ) -> Result<Option<Event<SimRecord>>, SendError> {
        if self.is_disconnected && can_fail(&call) {
            return Err(BusError::failed("reach Kafka", "the broker has restarted").into());
        }
        let gate = self.gate;
        let mut answer = None;
        match call {
            KafkaCall::OpenProducer { .. } => {
                let epoch = cluster.transactions.init(gate);
                self.producer = Some(Producer { epoch, is_in_transaction: false, queue: Vec::new() });
            }
            KafkaCall::JoinGroup => {
                let number = cluster.group.join(gate);
                self.consumer = Some(Consumer { number, generation: None, cursors: BTreeMap::new() });
            }
            KafkaCall::PollGroup => answer = Some(self.poll_group(cluster)?),
            KafkaCall::RejoinGroup | KafkaCall::LeaveGroup => {
                cluster.coverage.rejoins += u64::from(matches!(call, KafkaCall::RejoinGroup));
                // A consumer that is still open joins again at its next poll.
                if let Some(consumer) = &self.consumer {
                    cluster.group.leave(gate, consumer.number);
                }
            }
            KafkaCall::CloseClients => {
                self.stop_heartbeats(cluster);
                *self = Self::new(gate);
            }

            KafkaCall::ReadPositions(partitions) => {
                answer = Some(Event::Takeover(read_positions(&partitions, questions, cluster)));
            }
            KafkaCall::ReadHistory { partitions, .. } => {
                let histories = partitions.iter().map(|partition| history(*partition, cluster)).collect();
                answer = Some(Event::Takeover(TakeoverEvent::History(histories)));
            }
            KafkaCall::FindUnsettled => {
                let transactions = &cluster.transactions;
                let unsettled = (0..cluster.staging.len() as i32).filter(|number| !transactions.is_settled(*number));
                let unsettled = unsettled.map(|number| (number, transactions.committed_offsets.get(&number).cloned()));
                answer = Some(Event::Takeover(TakeoverEvent::Unsettled(unsettled.collect())));
            }
            KafkaCall::WriteAbortMarkers(_) => {
                cluster.transactions.init(gate);
                for log in Vec::from_iter(cluster.transactions.logs.keys().copied()) {
                    cluster.transactions.write_marker(gate, log, Visibility::Aborted);
                }
                self.check_generation(cluster)?;
                cluster.transactions.write_marker(gate, Log::GroupOffsets, Visibility::Aborted);
            }
            KafkaCall::FindCopies { partition, offset, copies_from } => {
                answer = Some(Event::Takeover(find_copies(partition, offset, copies_from, cluster)?));
            }

            KafkaCall::Assign(offsets) => {
                self.consumer().cursors = offsets.into_iter().map(|(number, at)| (number, Cursor::at(at))).collect();
            }
            KafkaCall::Pause(partition) => self.cursor(partition).is_paused = true,
            KafkaCall::Resume { partition, offset } => *self.cursor(partition) = Cursor::at(offset),
            KafkaCall::Fetch { .. } => answer = Some(self.fetch(cluster)),

            KafkaCall::BeginTransaction => {
                let was_open = std::mem::replace(&mut self.producer().is_in_transaction, true);
                assert!(!was_open, "a transaction is begun twice");
            }
            KafkaCall::Send => {
                let producer = self.producer();
                assert!(producer.is_in_transaction, "records are sent outside a transaction");
                worker.for_each_output(|record| {
                    producer.queue.push(check_output(&record, gate, cluster));
                    Ok::<_, SendError>(())
                })?;
                // The producer may send before it is flushed.
                if cluster.rng.random_bool(0.3) {
                    self.flush(cluster)?;
                }
                answer = Some(Event::Sent);
            }
            KafkaCall::Flush { .. } => {
                self.flush(cluster)?;
                answer = Some(Event::Flushed);
            }
            KafkaCall::PrepareCommit { offsets, with_topic_ids } => {
                answer = Some(Event::Prepared { topic_ids: self.prepare_commit(&offsets, with_topic_ids, cluster)? });
            }
            KafkaCall::CommitTransaction => {
                assert!(self.producer().queue.is_empty(), "records are sent after the offsets");
                self.end_transaction(Visibility::Committed, cluster)?;
                answer = Some(Event::Committed);
            }
            KafkaCall::AbortTransaction => {
                // It is only an attempt. The next producer, or the timeout, aborts too.
                if self.producer.is_some() && !self.is_disconnected && !cluster.strikes(0.3) {
                    let _ = self.end_transaction(Visibility::Aborted, cluster);
                }
            }
            KafkaCall::CommitOffsets(offsets) => {
                self.check_generation(cluster)?;
                for offset in offsets {
                    cluster.transactions.commit_offset(offset);
                }
                answer = Some(Event::Committed);
            }
        }
        Ok(answer)
    }

    fn consumer(&mut self) -> &mut Consumer {
        self.consumer.as_mut().expect("the consumer is open")
    }

    fn cursor(&mut self, partition: i32) -> &mut Cursor {
        self.consumer().cursors.get_mut(&partition).expect("the partition is assigned")
    }

    fn producer(&mut self) -> &mut Producer {
        self.producer.as_mut().expect("the producer is open")
    }

    fn poll_group(&mut self, cluster: &mut Cluster) -> Result<Event<SimRecord>, BusError> {
        let is_in_transaction = self.producer.as_ref().is_some_and(|producer| producer.is_in_transaction);
        assert!(!is_in_transaction, "the group is polled inside a transaction");
        let gate = self.gate;
        let consumer = self.consumer();
        let partitions = match cluster.group.member(gate, consumer.number) {
            Err(BusError::Rebalanced) => {
                consumer.number = cluster.group.join(gate);
                cluster.group.member(gate, consumer.number)?
            }
            membership => membership?,
        };
        Ok(match consumer.generation {
            Some(generation) if generation == cluster.group.generation => Event::GroupUnchanged { error: None },
            Some(_) => {
                consumer.generation = None;
                consumer.cursors.clear();
                Event::Revoked
            }
            None => {
                consumer.generation = Some(cluster.group.generation);
                Event::Assigned(partitions.to_vec())
            }
        })
    }

    fn check_generation(&mut self, cluster: &mut Cluster) -> Result<(), BusError> {
        let gate = self.gate;
        let consumer = self.consumer();
        cluster.group.member(gate, consumer.number)?;
        if consumer.generation != Some(cluster.group.generation) {
            cluster.coverage.stale_commits += 1;
            return Err(BusError::Rebalanced);
        }
        Ok(())
    }

    fn check_epoch(&mut self, cluster: &mut Cluster) -> Result<(), BusError> {
        if !cluster.transactions.is_current(self.gate, self.producer().epoch) {
            cluster.coverage.fenced_calls += 1;
            return Err(BusError::Fenced { action: "write".into() });
        }
        Ok(())
    }

    /// Whether a fetch would give anything now.
    pub fn has_items(&self, cluster: &Cluster) -> bool {
        let mut cursors = self.consumer.iter().flat_map(|consumer| &consumer.cursors);
        cursors.any(|(number, cursor)| {
            !cursor.is_paused && cursor.reported_end != Some(cluster.staging[*number as usize].end)
        })
    }

    fn fetch(&mut self, cluster: &mut Cluster) -> Event<SimRecord> {
        let mut items = Vec::new();
        let mut ends = Vec::new();
        for (&partition, cursor) in &mut self.consumer().cursors {
            let is_damaged = cluster.strikes(cluster.plan.rates.failure / 4.0);
            let max_records = cluster.rng.random_range(1..20);
            let log = &cluster.staging[partition as usize];
            if cursor.is_paused || cursor.reported_end == Some(log.end) {
                continue;
            }
            ends.push((partition, log.end));
            if !(log.low..=log.end).contains(&cursor.offset) {
                let cause = BusError::OffsetOutOfRange { topic: "staging".into(), partition, detail: String::new() };
                items.push(Fetched::Gone { partition, cause });
                cursor.is_paused = true;
                continue;
            }
            if is_damaged {
                // librdkafka goes on after the batch that it could not read.
                items.push(Fetched::Error { partition, cause: BusError::failed("fetch", "the CRC is wrong") });
                cursor.offset = log.end.min(cursor.offset + 2);
            }
            let unread = &log.records[log.records.partition_point(|record| record.offset() < cursor.offset)..];
            items.extend(unread.iter().take(max_records).cloned().map(Fetched::Record));
            if let Some(next) = unread.get(max_records) {
                cursor.offset = next.offset();
            } else {
                cursor.offset = log.end;
                cursor.reported_end = Some(log.end);
                items.push(Fetched::End { partition, offset: log.end });
            }
        }
        Event::Fetched { items, ends }
    }

    /// Each partition's records are one batch, which a broker takes or refuses whole.
    fn flush(&mut self, cluster: &mut Cluster) -> Result<(), SendError> {
        self.check_epoch(cluster)?;
        let mut batches = BTreeMap::<Log, Vec<Output>>::new();
        for (log, output) in self.producer().queue.drain(..) {
            batches.entry(log).or_default().push(output);
        }
        let mut outcome = Ok(());
        for (log, batch) in batches {
            if !cluster.has_leader(log) {
                outcome = outcome.and(Err(BusError::failed("write", "the partition has no leader").into()));
            } else if batch.iter().any(|output| output.size > cluster.limit(log)) {
                cluster.coverage.refused_batches += u64::from(batch.len() > 1);
                let refused = Refused { topic: format!("{log:?}"), cause: "it is too large" };
                outcome = outcome.and(Err(SendError::Refused(refused)));
            } else {
                for output in batch {
                    cluster.transactions.append(self.gate, log, Output { written_at: cluster.now, ..output });
                }
            }
        }
        outcome
    }

    fn prepare_commit(
        &mut self,
        offsets: &[NotedOffset],
        with_topic_ids: bool,
        cluster: &mut Cluster,
    ) -> Result<Option<TopicIds>, SendError> {
        assert!(self.producer().is_in_transaction, "offsets are sent outside a transaction");
        self.flush(cluster)?;
        self.check_generation(cluster)?;
        cluster.transactions.add_offsets(self.gate, offsets, cluster.now);
        Ok(with_topic_ids.then(|| cluster.topic_ids()))
    }

    fn end_transaction(&mut self, outcome: Visibility, cluster: &mut Cluster) -> Result<(), BusError> {
        self.check_epoch(cluster)?;
        let producer = self.producer();
        producer.is_in_transaction = false;
        producer.queue.clear();
        let loses_markers = outcome == Visibility::Committed && cluster.strikes(cluster.plan.rates.lost_markers);
        if loses_markers {
            cluster.trace(format_args!("the broker restarts, and loses markers"));
            cluster.coverage.lost_markers += 1;
            self.is_disconnected = true;
        }
        // A loss that spares the offsets' own marker does not show; see docs/guarantees.md.
        let gets_marker = |log| !loses_markers || log != Log::GroupOffsets && cluster.rng.random_bool(0.5);
        cluster.transactions.end(self.gate, outcome, gets_marker);
        Ok(())
    }
}

/// False for the calls that have no way to fail.
pub(super) fn can_fail(call: &KafkaCall) -> bool {
    !matches!(
        call,
        KafkaCall::Fetch { .. } | KafkaCall::AbortTransaction | KafkaCall::LeaveGroup | KafkaCall::CloseClients
    )
}

fn are_settled(partitions: &[i32], cluster: &Cluster) -> bool {
    partitions.iter().all(|partition| cluster.transactions.is_settled(*partition))
}

fn copy_logs(partition: i32) -> [Log; 2] {
    [Log::Sink(partition), Log::Dead(partition % DEAD_PARTITIONS as i32)]
}

fn has_open_copies(partition: i32, cluster: &Cluster) -> bool {
    copy_logs(partition).into_iter().any(|log| cluster.transactions.has_open(log))
}

fn read_positions(partitions: &[i32], questions: &OpenQuestions, cluster: &mut Cluster) -> TakeoverEvent {
    if !are_settled(partitions, cluster) {
        return TakeoverEvent::OffsetsUnreadable(BusError::failed("read the group's offsets", "they are unsettled"));
    }
    let staging_id = cluster.topic_ids().staging;
    let position = |&partition: &i32| {
        let log = &cluster.staging[partition as usize];
        let mut stored = Ok(log.low..log.end);
        if cluster.strikes(cluster.plan.rates.failure) {
            stored = Err(BusError::failed("read the offsets", "the partition has no leader"));
        }
        Position { partition, committed: cluster.transactions.committed_offsets.get(&partition).cloned(), stored }
    };
    TakeoverEvent::Positions {
        positions: partitions.iter().map(position).collect(),
        questions: questions.clone(),
        staging_id,
    }
}

fn history(partition: i32, cluster: &Cluster) -> History {
    let last_copy = |log| {
        let originals = cluster.transactions.read(log).map(|(_, copy)| &cluster.staged[copy.number]);
        let last = originals.filter(|staged| staged.record.partition() == partition).last()?;
        Some(LastCopy { offset: last.record.offset(), matches_staging: !last.is_deleted })
    };
    History {
        last_copies: copy_logs(partition).into_iter().filter_map(last_copy).collect(),
        sink: 0..cluster.transactions.outputs(Log::Sink(partition)).len() as i64,
        observed: None,
    }
}

fn find_copies(
    partition: i32,
    start: i64,
    copies_from: Option<CopiesFrom>,
    cluster: &mut Cluster,
) -> Result<TakeoverEvent, BusError> {
    if has_open_copies(partition, cluster) {
        return Err(BusError::OpenTransaction { topic: "a destination".into(), partition });
    }
    let mut offsets = BTreeMap::new();
    for (log, role) in copy_logs(partition).into_iter().zip([TopicRole::Sink, TopicRole::Dead]) {
        for (at, copy) in cluster.transactions.read(log) {
            let is_current = copies_from.is_none_or(|from| match log {
                Log::Sink(_) => at >= from.sink_offset,
                _ => unix_millis(copy.written_at) >= from.letter_time,
            });
            let original = &cluster.staged[copy.number].record;
            if is_current && original.partition() == partition && original.offset() >= start {
                offsets.insert(original.offset(), role);
            }
        }
    }
    cluster.coverage.copies_found += offsets.len() as u64;
    Ok(TakeoverEvent::Copies { partition, offsets })
}

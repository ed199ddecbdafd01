//! The open transaction: what goes into it, how much may be in flight, and its commit.

use std::time::{Duration, Instant};

use dropgate_bus::{BusError, Refused, TopicSettings};
use dropgate_records::{RecordView, Refusal, TopicId, TopicIds};
use dropgate_schemas::{Code, Verdict, Violation};

use super::action::{Action, KafkaCall, NotedOffset};
use super::decide::Decision;
use super::keys::{ClaimOutcome, KeyOutcome};
use super::render::{self, Write};
use super::state::{SessionEnd, WorkerState};
use super::tally::Tally;

/// Records go to the producer in groups of at most this size, while they are still in the CPU's cache.
const SEND_BYTES: usize = 64 << 10;

/// After writing this much, the worker waits until the broker has taken all that came before it. So a slow sink stops
/// the fetching, and the producer holds at most twice this.
const WINDOW_BYTES: usize = 12 << 20;

/// A transaction with less than this is no sign of a backlog.
const BACKLOG_BYTES: usize = 256 << 10;

/// No topic is deleted, created again, filled and fetched from in this time.
const TOPIC_ID_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// The time within which a transaction must have read its keys back from the log.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(5);

/// The broker's clock may differ from ours by this much.
const CLOCK_MARGIN_MILLIS: i64 = 60_000;

#[derive(Clone, Copy, Default)]
struct Size {
    records: usize,
    bytes: usize,
}

pub(super) struct Transaction<R> {
    is_begun: bool,
    size: Size,
    /// The size at the last `Send`, and at the start of the current window.
    sent: Size,
    window_start: Size,
    /// What the next `Send` hands to the producer.
    writes: Vec<Write<R>>,
    /// The decision on the record in `writes`, while that is being sent alone.
    alone: Option<Decision>,
    /// The values for the log of keys, which the next `Send` hands over too.
    key_batches: Vec<Vec<u8>>,
    tally: Tally,
    topic_ids_checked_at: Option<Instant>,
    commit_began_at: Option<Instant>,
}

/// Whether the destination's settings give reason to doubt that it takes the record. Only the broker can tell.
#[inline]
pub(super) fn may_be_refused(record: &impl RecordView, decision: &Decision, state: &WorkerState) -> bool {
    let Some(destinations) = &state.topology.destinations else { return false };
    if decision.duplicate_of().is_some() {
        return false;
    }
    if !decision.verdict.passed() {
        return !destinations.dead.settings.surely_fits(record.size() + Refusal::MAX_BYTES);
    }
    let sink = &destinations.sink.settings;
    let millis_ahead = record.timestamp().saturating_sub(state.now.unix_millis);
    let safe_times = CLOCK_MARGIN_MILLIS - sink.max_millis_behind..=sink.max_millis_ahead - CLOCK_MARGIN_MILLIS;
    !sink.surely_fits(record.size()) || sink.compacted && record.key().is_none() || !safe_times.contains(&millis_ahead)
}

impl<R: RecordView> Transaction<R> {
    pub fn new() -> Self {
        Self {
            is_begun: false,
            size: Size::default(),
            sent: Size::default(),
            window_start: Size::default(),
            writes: Vec::new(),
            alone: None,
            key_batches: Vec::new(),
            tally: Tally::default(),
            topic_ids_checked_at: None,
            commit_began_at: None,
        }
    }

    #[inline]
    pub fn records(&self) -> usize {
        self.size.records
    }

    pub fn is_large(&self) -> bool {
        self.size.bytes >= BACKLOG_BYTES
    }

    pub fn writes(&self) -> &[Write<R>] {
        &self.writes
    }

    pub fn key_batches(&self) -> &[Vec<u8>] {
        &self.key_batches
    }

    /// Counts a record whose copy is committed already, so that its offset goes with the others.
    pub fn pass_over(&mut self) {
        self.size.records += 1;
    }

    /// Adds a record and its verdict. A route that only observes just counts it.
    #[inline]
    pub fn add(&mut self, record: R, decision: Decision, state: &mut WorkerState) {
        let plans =
            state.topology.destinations.as_ref().map(|to| {
                (render::copy(&record, &decision, to, state), render::verdict(&record, &decision, to, state))
            });
        self.count(&record, decision, state);
        let Some((copy, verdict)) = plans else { return };
        self.writes.push(Write { staged: record, copy, verdict });
        if self.size.bytes - self.window_start.bytes >= WINDOW_BYTES {
            self.send(state);
            state.push(KafkaCall::Flush { max_outstanding: self.size.records - self.window_start.records });
            self.window_start = self.size;
        } else if self.size.bytes - self.sent.bytes >= SEND_BYTES {
            self.send(state);
        }
    }

    #[inline]
    fn count(&mut self, record: &R, decision: Decision, state: &mut WorkerState) {
        self.size.records += 1;
        self.size.bytes += record.size() + TopicSettings::RECORD_OVERHEAD * (1 + decision.verdict.violations.len());
        match decision.key {
            KeyOutcome::Duplicate(_) => return self.tally.add_duplicate(decision.contract),
            KeyOutcome::New(key) if decision.verdict.passed() => state.keys.add(key),
            KeyOutcome::New(_) | KeyOutcome::None => {}
        }
        if let Some(charges) = &decision.charges
            && decision.verdict.passed()
        {
            state.budgets.add(record, charges);
        }
        if let Some(json) = &decision.door_refusal {
            self.tally.add_door_refusal(json);
        }
        self.tally.add(decision.contract, decision.verdict, record.timestamp());
    }

    /// Sends the transaction's first record, and waits for the broker. A refusal is then this record's own, and
    /// aborting it loses no other.
    #[cold]
    pub fn add_alone(&mut self, record: R, decision: Decision, state: &mut WorkerState) {
        let copy = state.topology.destinations.as_ref().and_then(|to| render::copy(&record, &decision, to, state));
        self.writes.push(Write { staged: record, copy, verdict: None });
        self.alone = Some(decision);
        self.send(state);
        state.push(KafkaCall::Flush { max_outstanding: 0 });
    }

    fn begin(&mut self, state: &mut WorkerState) {
        if !self.is_begun {
            self.is_begun = true;
            state.push(KafkaCall::BeginTransaction);
        }
    }

    /// Hands the producer what has been added since the last time.
    pub fn send(&mut self, state: &mut WorkerState) {
        if let Some(keys_topic) = state.topology.keys() {
            self.key_batches.extend(state.keys.take_full_batches(keys_topic.max_value_bytes));
        }
        if !self.writes.is_empty() || !self.key_batches.is_empty() {
            self.begin(state);
            self.sent = self.size;
            state.push(KafkaCall::Send);
        }
    }

    pub fn on_sent(&mut self) {
        self.key_batches.clear();
        if self.alone.is_none() {
            self.writes.clear();
        }
    }

    /// Counts the record that was sent alone, if there is one. Its verdict is certain only now.
    pub fn on_flushed(&mut self, state: &mut WorkerState) {
        let Some((record, decision)) = self.take_alone() else { return };
        let verdict =
            state.topology.destinations.as_ref().and_then(|to| render::verdict(&record, &decision, to, state));
        self.count(&record, decision, state);
        if verdict.is_some() {
            self.writes.push(Write { staged: record, copy: None, verdict });
        }
    }

    /// A record that the sink refuses becomes a dead letter, and a letter that is refused goes without the record.
    pub fn on_refused(&mut self, refused: Refused, state: &mut WorkerState) -> Result<(), SessionEnd> {
        let Some((record, mut decision)) = self.take_alone() else { return Err(SessionEnd::Refused(refused)) };
        if decision.verdict.passed() {
            let message = format!("is valid, but the sink's broker refuses it: {}", refused.cause);
            decision.verdict = Verdict::refused(vec![Violation::new(Code::Unforwardable, "", message)]);
        } else if !decision.is_truncated {
            decision.is_truncated = true;
        } else {
            return Err(BusError::from(refused).into());
        }
        state.cancel_kafka_calls();
        self.abort(state);
        state.open_producer();
        self.add_alone(record, decision, state);
        Ok(())
    }

    fn take_alone(&mut self) -> Option<(R, Decision)> {
        let decision = self.alone.take()?;
        Some((self.writes.pop()?.staged, decision))
    }

    /// Aborts, and forgets what has been counted for the records.
    pub fn abandon(&mut self, state: &mut WorkerState) {
        self.abort(state);
        state.keys.finish();
        state.budgets.on_aborted();
        state.names.take();
    }

    fn abort(&mut self, state: &mut WorkerState) {
        if std::mem::take(&mut self.is_begun) {
            state.push(KafkaCall::AbortTransaction);
        }
    }

    /// Starts the commit of the records and these offsets.
    pub fn commit(&mut self, offsets: Vec<NotedOffset>, state: &mut WorkerState) {
        self.commit_began_at = Some(state.now.instant);
        if state.topology.destinations.is_none() {
            return state.push(KafkaCall::CommitOffsets(offsets));
        }
        if let Some(keys_topic) = state.topology.keys() {
            self.key_batches.extend(state.keys.take_last_batches(keys_topic.max_value_bytes));
        }
        self.send(state);
        self.begin(state);
        let now = state.now.instant;
        let with_topic_ids = state.snapshot.project.config.backend.has_admin_api
            && self.topic_ids_checked_at.is_none_or(|last| now - last > TOPIC_ID_CHECK_INTERVAL);
        if with_topic_ids {
            self.topic_ids_checked_at = Some(now);
        }
        state.push(KafkaCall::PrepareCommit { offsets, with_topic_ids });
    }

    /// Commits only if the topics are still the same. A client takes a topic that was created again for the old one,
    /// and keeps its position in it.
    pub fn on_prepared(found: Option<TopicIds>, state: &mut WorkerState) -> Result<(), BusError> {
        if let Some(found) = found {
            let route = &state.settings.route;
            let expected = state.topology.ids;
            for (topic, expected, found) in [
                (&route.staging, expected.staging, found.staging),
                (&route.sink, expected.sink, found.sink),
                (&route.dead, expected.dead, found.dead),
            ] {
                if found.is_none() || TopicId::differ(expected, found) {
                    return Err(BusError::DeletedTopic { topic: topic.clone() });
                }
            }
        }
        match state.keys.open_wait() {
            Some(wait) => state.push(Action::AwaitKeys { wait, timeout: CLAIM_TIMEOUT }),
            None => state.push(KafkaCall::CommitTransaction),
        }
        Ok(())
    }

    /// Commits only if no earlier transaction has claimed any of this one's keys.
    pub fn on_claim_awaited(state: &mut WorkerState) -> Result<(), SessionEnd> {
        match state.keys.finish() {
            Some(ClaimOutcome::Won) => {
                state.push(KafkaCall::CommitTransaction);
                Ok(())
            }
            Some(ClaimOutcome::Lost) => Err(SessionEnd::KeyContested),
            Some(ClaimOutcome::Unread) | None => {
                let memory = state.keys.memory.lock();
                let cause = memory.problem().unwrap_or("the broker does not give them back");
                Err(BusError::failed(format!("check the keys in {}", state.settings.route.keys), cause).into())
            }
        }
    }

    /// The time since the last commit began.
    pub fn commit_duration(&self, now: Instant) -> Duration {
        self.commit_began_at.map_or(Duration::ZERO, |began| now - began)
    }

    pub fn on_committed(&mut self, state: &mut WorkerState) {
        state.budgets.on_committed();
        self.tally.names = state.names.take();
        let tally = std::mem::take(&mut self.tally).committed(state.snapshot.clone(), state.now.unix_millis);
        state.push(Action::Count(tally.into()));
        self.is_begun = false;
        self.size = Size::default();
        self.sent = Size::default();
        self.window_start = Size::default();
    }
}

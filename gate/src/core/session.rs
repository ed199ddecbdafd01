//! One consumer and one producer, from their creation to their first fault.

use std::time::{Duration, Instant};

use dropgate_bus::{BusError, Fetched};
use dropgate_config::TopicRole;
use dropgate_records::RecordView;

use super::action::{Action, KafkaCall};
use super::bisection::Bisection;
use super::decide::{Decision, Undecided, decide};
use super::event::Event;
use super::holds;
use super::inbox::Inbox;
use super::keys::{KeyOutcome, KeyWait};
use super::notes::ReplacedTopics;
use super::owners::OwnerCheck;
use super::partitions::{Hold, Partitions};
use super::render::Write;
use super::start::Takeover;
use super::state::{SessionEnd, WorkerState};
use super::transaction::{Transaction, may_be_refused};

/// A transaction is committed as soon as staging is drained. Under a backlog it grows to this age, because each commit
/// stalls the producer for some 20 ms. A run of small transactions does not put the upkeep off for longer either.
const MIN_UPKEEP_INTERVAL: Duration = Duration::from_millis(500);
/// Where commits are slow, as far from the brokers, it grows to this many times the last commit's duration.
const UPKEEP_INTERVAL_IN_COMMITS: u32 = 3;
const MAX_UPKEEP_INTERVAL: Duration = Duration::from_secs(2);
/// The time for which an open transaction waits for records that staging is known to hold.
const BACKLOG_WAIT: Duration = Duration::from_millis(20);
/// The time for which a keyed drop waits for the log of keys before its partition is held.
const KEYS_WAIT: Duration = Duration::from_millis(100);
const FETCH_RETRY_DELAY: Duration = Duration::from_secs(3);

/// A record that goes on as soon as the actions before it are done.
enum Deferred<R> {
    /// Its schema is being looked up, in the registry or among the other gates' contracts.
    Lookup(R),
    /// It is a keyed drop, and the log of keys is being waited for.
    Keys(R, KeyWait),
    /// It needs a transaction of its own, so the open one is being committed.
    Commit(R, Decision),
}

/// The last record that was judged, until the time that it took is known.
struct Cost {
    partition: i32,
    bytes: usize,
    since: Instant,
    /// The wait for the broker counts too for a record that is sent alone.
    awaits_flush: bool,
}

pub(super) struct Session<R> {
    takeover: Option<Takeover>,
    is_takeover_unannounced: bool,
    partitions: Partitions,
    inbox: Inbox<R>,
    deferred: Option<Box<Deferred<R>>>,
    cost: Option<Cost>,
    transaction: Transaction<R>,
    replaced_topics: ReplacedTopics,
    owner_check: OwnerCheck,
    /// The time of the next upkeep. `None` means at once.
    upkeep_at: Option<Instant>,
    upkeep_interval: Duration,
    refetch_at: Option<Instant>,
    /// A fault that ends the session once what came before it is committed.
    failure: Option<BusError>,
}

impl<R: RecordView> Session<R> {
    pub fn open(state: &mut WorkerState) -> Self {
        // The producer comes first: it aborts what its predecessor left open, which reading the offsets would wait for.
        state.open_producer();
        state.push(KafkaCall::JoinGroup);
        Self {
            takeover: None,
            is_takeover_unannounced: false,
            partitions: Partitions::default(),
            inbox: Inbox::default(),
            deferred: None,
            cost: None,
            transaction: Transaction::new(),
            replaced_topics: ReplacedTopics::default(),
            owner_check: OwnerCheck::new(state.now.instant),
            upkeep_at: None,
            upkeep_interval: MIN_UPKEEP_INTERVAL,
            refetch_at: None,
            failure: None,
        }
    }

    /// Aborts what is open, and prepares the search for a record that was refused.
    pub fn close(mut self, end: SessionEnd, state: &mut WorkerState) -> SessionEnd {
        state.cancel_kafka_calls();
        self.transaction.abandon(state);
        if !matches!(end, SessionEnd::Refused(_) | SessionEnd::KeyContested) {
            return end;
        }
        let reached = self.partitions.uncommitted().into_iter().map(|next| (next.partition, next.offset));
        let SessionEnd::Refused(refused) = end else {
            state.bisection = Bisection::after_lost_key(self.transaction.records(), reached);
            return end;
        };
        state.bisection = Bisection::after_refusal(self.transaction.records(), reached);
        // With one record there is nothing to narrow down. If that repeats, it is not the record that is refused.
        if self.transaction.records() > 1 { SessionEnd::Refused(refused) } else { SessionEnd::Failed(refused.into()) }
    }

    pub fn writes(&self) -> &[Write<R>] {
        self.transaction.writes()
    }

    pub fn key_batches(&self) -> &[Vec<u8>] {
        self.transaction.key_batches()
    }

    /// Charges the last record's partition with the time that has passed since the record was taken up.
    #[inline]
    pub fn charge_last_record(&mut self, now: Instant) {
        if let Some(cost) = self.cost.take_if(|cost| !cost.awaits_flush) {
            self.inbox.charge(cost.partition, cost.bytes, now - cost.since);
        }
    }

    /// Judges one record, or asks for actions. All earlier actions are done.
    #[inline]
    pub fn step(&mut self, state: &mut WorkerState) -> Result<(), SessionEnd> {
        if self.takeover.is_some() {
            return self.step_takeover(state);
        }
        if let Some(deferred) = self.deferred.take() {
            match *deferred {
                Deferred::Lookup(record) => self.on_record(record, state),
                Deferred::Keys(record, wait) => self.after_keys_wait(record, wait, state),
                Deferred::Commit(record, decision) => self.write(record, decision, state),
            }
            return Ok(());
        }
        // A record may be of a contract that has just been reloaded, so that cannot wait.
        if self.upkeep_at.is_none_or(|due| state.now.instant >= due) || state.next_project.is_some() {
            return self.start_upkeep(state);
        }
        match self.inbox.next(&mut state.actions) {
            Some(Fetched::Record(record)) => self.on_record(record, state),
            Some(other) => self.on_fetch_notice(other, state),
            None => {
                self.transaction.send(state);
                state.push(KafkaCall::Fetch { wait: self.fetch_wait(state.settings.idle_wait) });
            }
        }
        Ok(())
    }

    pub fn handle(&mut self, event: Event<R>, state: &mut WorkerState) -> Result<(), SessionEnd> {
        if let Some(takeover) = &mut self.takeover {
            return takeover.handle(event, state);
        }
        match event {
            Event::Fetched { items, ends } => {
                for (number, end) in ends {
                    if let Some(partition) = self.partitions.get_mut(number) {
                        partition.end = Some(end);
                    }
                }
                if items.is_empty() {
                    self.upkeep_at = None;
                }
                self.inbox.fill(items);
            }
            Event::Sent => self.transaction.on_sent(),
            Event::Flushed => {
                self.transaction.on_flushed(state);
                if let Some(cost) = &mut self.cost {
                    cost.awaits_flush = false;
                }
            }
            Event::Refused(refused) => self.transaction.on_refused(refused, state)?,
            Event::Prepared { topic_ids } => Transaction::<R>::on_prepared(topic_ids, state)?,
            Event::KeysAwaited if state.keys.open_wait().is_some() => Transaction::<R>::on_claim_awaited(state)?,
            Event::Committed => self.on_committed(state),
            Event::Revoked => self.forget_partitions(),
            Event::Assigned(partitions) => {
                self.forget_partitions();
                self.takeover = Some(Takeover::start(partitions, state));
            }
            Event::GroupUnchanged { error } => self.finish_upkeep(error, state)?,
            Event::SettledOffsets(Some(offsets)) if self.owner_check.finds_unowned(&offsets) => {
                state.push(KafkaCall::RejoinGroup);
                self.upkeep_at = None;
            }
            Event::Failed(cause) => return Err(cause.into()),
            _ => {}
        }
        Ok(())
    }

    fn fetch_wait(&self, idle_wait: Duration) -> Duration {
        if self.inbox.has_waiting() {
            Duration::ZERO
        } else if self.partitions.is_committed() {
            idle_wait
        } else if self.transaction.is_large() && self.partitions.has_backlog() {
            BACKLOG_WAIT
        } else {
            Duration::ZERO
        }
    }

    #[inline]
    fn on_record(&mut self, record: R, state: &mut WorkerState) {
        let offset = record.offset();
        let Some(partition) = self.partitions.get_mut(record.partition()).filter(|own| own.expects(offset)) else {
            return;
        };
        let copied_to = partition.copied.get(&offset).copied();
        if copied_to.is_some_and(|topic| topic != TopicRole::Sink || !record.is_idempotent()) {
            self.transaction.pass_over();
            return self.advance(record.partition(), offset + 1, state);
        }
        match decide(&record, partition, state) {
            Ok(decision) if copied_to.is_some() => {
                // Its key may have been lost although its copy was committed.
                if let KeyOutcome::New(key) = decision.key {
                    state.keys.add(key);
                }
                self.transaction.pass_over();
                self.advance(record.partition(), offset + 1, state);
            }
            Ok(decision) => self.write(record, decision, state),
            Err(Undecided::NeedsContracts) => self.deferred = Some(Deferred::Lookup(record).into()),
            Err(Undecided::AwaitsKeys(wait)) => {
                state.push(Action::AwaitKeys { wait, timeout: KEYS_WAIT });
                self.deferred = Some(Deferred::Keys(record, wait).into());
            }
            Err(Undecided::Hold(hold)) => holds::hold(partition, hold, &mut self.inbox, state),
            Err(Undecided::NeedsLookup(id)) => {
                state.resolver.request(id, &record, self.partitions.ends(), state.now, &mut state.actions);
                self.deferred = Some(Deferred::Lookup(record).into());
            }
        }
    }

    #[cold]
    fn after_keys_wait(&mut self, record: R, wait: KeyWait, state: &mut WorkerState) {
        if state.keys.memory.lock().is_over(wait) {
            self.on_record(record, state);
        } else if let Some(partition) = self.partitions.get_mut(record.partition()) {
            holds::hold(partition, Hold::Keys { wait, since: state.now.instant }, &mut self.inbox, state);
        }
    }

    #[inline]
    fn write(&mut self, record: R, decision: Decision, state: &mut WorkerState) {
        let partition = record.partition();
        let offset = record.offset();
        let max_records =
            if may_be_refused(&record, &decision, state) { 1 } else { state.bisection.max_records(partition, offset) };
        let is_deferred = self.transaction.records() >= max_records;
        let is_alone = max_records == 1 && !is_deferred;
        let bytes = record.value().map_or(0, <[u8]>::len);
        self.cost = Some(Cost { partition, bytes, since: state.now.instant, awaits_flush: is_alone });
        if is_deferred {
            self.deferred = Some(Deferred::Commit(record, decision).into());
            return self.transaction.commit(self.partitions.uncommitted(), state);
        }
        if is_alone {
            self.transaction.add_alone(record, decision, state);
        } else {
            self.transaction.add(record, decision, state);
        }
        self.advance(partition, offset + 1, state);
    }

    #[inline]
    fn advance(&mut self, number: i32, next: i64, state: &mut WorkerState) {
        if let Some(partition) = self.partitions.get_mut(number) {
            partition.next = next;
        }
        state.fetch_errors.remove(&number);
    }

    /// Takes an item that is not a record.
    fn on_fetch_notice(&mut self, notice: Fetched<R>, state: &mut WorkerState) {
        let number = notice.partition();
        let partition = self.partitions.get_mut(number);
        match (notice, partition) {
            (Fetched::End { offset, .. }, Some(partition)) if partition.expects(offset) => {
                partition.has_reached_end = true;
                // This steps over markers and aborted records, so that a drained partition shows no lag.
                self.advance(number, offset, state);
            }
            (Fetched::Gone { .. }, Some(partition)) if matches!(partition.hold, Some(Hold::Fetch)) => {}
            (Fetched::Gone { cause, .. }, _) => {
                // The next session's takeover names the offsets that are missing.
                self.failure = Some(cause);
                self.upkeep_at = None;
            }
            (Fetched::Error { cause, .. }, partition) => {
                state.fetch_errors.insert(number, cause.to_string());
                self.refetch_at.get_or_insert(state.now.instant + FETCH_RETRY_DELAY);
                if let Some(partition) = partition {
                    holds::hold(partition, Hold::Fetch, &mut self.inbox, state);
                }
            }
            (Fetched::End { .. } | Fetched::Record(_), _) => {}
        }
    }

    fn on_committed(&mut self, state: &mut WorkerState) {
        let had_records = self.transaction.records() > 0;
        let interval = UPKEEP_INTERVAL_IN_COMMITS * self.transaction.commit_duration(state.now.instant);
        self.upkeep_interval = interval.clamp(MIN_UPKEEP_INTERVAL, MAX_UPKEEP_INTERVAL);
        self.transaction.on_committed(state);
        self.partitions.mark_committed();
        state.rebalances = 0;
        if had_records {
            state.clear_problem();
        }
    }

    /// Commits, and then follows the contracts, the topics and the group. None of them changes inside a transaction.
    fn start_upkeep(&mut self, state: &mut WorkerState) -> Result<(), SessionEnd> {
        self.upkeep_at = None;
        if !self.partitions.is_committed() {
            self.transaction.commit(self.partitions.uncommitted(), state);
            return Ok(());
        }
        if std::mem::take(&mut self.is_takeover_unannounced) {
            let partitions = self.partitions.numbers();
            tracing::info!(route = state.settings.route.name, ?partitions, "took over partitions");
            state.fetch_errors.retain(|partition, _| partitions.contains(partition));
            state.push(Action::CloseQuestions(partitions));
        }
        if state.is_stop_requested {
            return Err(SessionEnd::Stopped);
        }
        if let Some(cause) = self.failure.take() {
            return Err(cause.into());
        }
        if self.refetch_at.is_some_and(|due| state.now.instant >= due) {
            return Err(SessionEnd::Restart);
        }
        state.follow_contracts();
        follow_topology(state)?;
        state.push(KafkaCall::PollGroup);
        Ok(())
    }

    fn finish_upkeep(&mut self, consumer_error: Option<String>, state: &mut WorkerState) -> Result<(), SessionEnd> {
        let now = state.now.instant;
        if self.replaced_topics.is_any_accepted(&mut state.ledger, now) {
            return Err(SessionEnd::Restart);
        }
        holds::review_all(&mut self.partitions, &mut self.inbox, self.replaced_topics.fault(), state);
        if self.owner_check.take_due(state.topology.staging_partitions, self.partitions.is_assigned, now) {
            state.push(Action::ReadSettledOffsets);
        }
        if self.partitions.is_drained() {
            state.clear_problem();
        } else if let Some(cause) = consumer_error
            && !self.partitions.is_assigned
            && state.status().problem.as_ref() != Some(&cause)
        {
            tracing::warn!(route = state.settings.route.name, cause, "waiting to join the group");
            state.set_problem(cause);
        }
        self.upkeep_at = Some(now + self.upkeep_interval);
        Ok(())
    }

    fn forget_partitions(&mut self) {
        self.partitions = Partitions::default();
        self.inbox = Inbox::default();
    }

    #[cold]
    fn step_takeover(&mut self, state: &mut WorkerState) -> Result<(), SessionEnd> {
        let Some(takeover) = &mut self.takeover else { return Ok(()) };
        let Some((partitions, replaced_topics)) = takeover.step(state)? else { return Ok(()) };
        self.takeover = None;
        self.partitions = Partitions::assigned(partitions);
        self.replaced_topics = replaced_topics;
        // The upkeep that follows commits the offsets at once, so a partition that later has none has surely lost it.
        self.is_takeover_unannounced = true;
        Ok(())
    }
}

fn follow_topology(state: &mut WorkerState) -> Result<(), SessionEnd> {
    // A session's positions and notes hold for one set of topics.
    if state.next_topology.as_ref().is_some_and(|next| next.ids != state.topology.ids) {
        return Err(SessionEnd::Restart);
    }
    if let Some(next) = state.next_topology.take() {
        let earlier = std::mem::replace(&mut state.topology, next);
        if let (Some(now), Some(earlier)) = (&state.topology.destinations, &earlier.destinations)
            && now.needs_new_producer(earlier)
        {
            state.open_producer();
        }
    }
    Ok(())
}

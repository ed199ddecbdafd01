//! One consumer and one producer, from their opening to the first fault.

use std::collections::{HashMap, VecDeque};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use dropgate_bus::{ASK_AGAIN_AFTER, Fetched, GroupConsumer, GroupEvent};
use dropgate_producer::waiting::block_until;
use dropgate_records::{RecordView, TopicId};

use super::fault::{Fault, lock};
use super::intake::{self, Intake};
use super::takeover;
use super::writer::{Writer, Written};
use crate::error::ReadError;
use crate::requeued::{Requeued, RequeuedTail};
use crate::stage::core::{Flow, Position, Source};
use crate::stage::shared::{Shared, SleepingDriver};

/// The longest that the group's events and the requeued topic wait.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Session<'a> {
    shared: &'a Shared,
    intake: &'a mut Intake,
    writer: Writer<'a>,
    consumer: GroupConsumer,
    fetch_waker: Waker,
    polled_at: Instant,
    sink_id: Option<TopicId>,
    /// By partition: the offset below which records only refill the retry window.
    resume_at: HashMap<i32, i64>,
    requeued: Option<RequeuedTail>,
    /// What has been fetched, and waits for a schema.
    held_from_sink: VecDeque<Fetched>,
    held_from_requeued: Option<Requeued>,
    schema_failed_at: Option<Instant>,
    /// Whether a client has reported a fault that it works around by itself, such as a broker that is away.
    has_client_warned: bool,
}

impl<'a> Session<'a> {
    pub fn open(shared: &'a Shared, intake: &'a mut Intake) -> Result<Self, Fault> {
        // The producer comes first, so that the offsets are read only after an earlier transaction has ended.
        let writer = Writer::open(shared)?;
        let identity = &shared.identity;
        let consumer =
            GroupConsumer::join_as_stage(shared.config(), &identity.sink, &identity.group, &identity.member)?;
        Ok(Self {
            shared,
            intake,
            writer,
            fetch_waker: consumer.fetch_waker(),
            consumer,
            polled_at: Instant::now(),
            sink_id: None,
            resume_at: HashMap::new(),
            requeued: None,
            held_from_sink: VecDeque::new(),
            held_from_requeued: None,
            schema_failed_at: None,
            has_client_warned: false,
        })
    }

    /// Runs until the stage has stopped. `is_first` is true until the process has had an assignment.
    pub fn run(mut self, is_first: &mut bool) -> Result<(), Fault> {
        let result = self.run_to_last_commit(is_first);
        if matches!(result, Ok(()) | Err(Fault::Fatal(_))) {
            self.consumer.leave();
        }
        let Self { consumer, held_from_sink, .. } = self;
        drop(held_from_sink);
        consumer.close(CLOSE_TIMEOUT);
        result
    }

    fn run_to_last_commit(&mut self, is_first: &mut bool) -> Result<(), Fault> {
        loop {
            if self.polled_at.elapsed() >= POLL_INTERVAL {
                self.poll_group(is_first)?;
                self.read_requeued()?;
                self.polled_at = Instant::now();
            }
            let now = self.shared.now();
            let mut state = lock(self.shared)?;
            if self.shared.options.until_drained && state.engine.is_drained() && !state.engine.is_closing() {
                state.engine.stop(now);
            }
            let is_assigned = state.engine.is_assigned();
            let is_closing = state.engine.is_closing();
            if state.has_ended || is_closing && !is_assigned && !state.engine.has_outcomes() {
                return Ok(());
            }
            let due_in = state.engine.commit_due_at().saturating_sub(now);
            let flow_changes = Vec::from_iter(std::iter::from_fn(|| state.engine.next_flow_change()));
            drop(state);

            for change in flow_changes {
                match change {
                    Flow::Pause { partition } => self.consumer.pause(partition)?,
                    Flow::Resume { partition, offset } => self.consumer.resume(partition, offset)?,
                }
            }
            let wait = if !is_assigned {
                POLL_INTERVAL
            } else if is_closing || due_in.is_zero() {
                match self.commit()? {
                    Written::Committed { .. } if is_closing => return Ok(()),
                    Written::Committed { .. } => Duration::ZERO,
                    Written::Held(_) => POLL_INTERVAL,
                }
            } else {
                due_in.min(POLL_INTERVAL)
            };
            self.read_sink(wait)?;
        }
    }

    fn poll_group(&mut self, is_first: &mut bool) -> Result<(), Fault> {
        // A client keeps its position in a topic that was deleted and created again.
        let sink_id = self.consumer.poll_topic_id();
        if TopicId::differ(self.sink_id, sink_id) {
            tracing::warn!(
                topic = self.shared.route.sink,
                "the sink was deleted and created again; reading it from its beginning"
            );
            return Err(Fault::Rejoin);
        }
        while let Some(event) = self.consumer.next_event()? {
            match event {
                GroupEvent::Revoked => self.release()?,
                GroupEvent::Offered(partitions) => self.assign(&partitions, std::mem::take(is_first))?,
            }
        }
        if let Some(cause) = self.consumer.take_error() {
            self.has_client_warned = true;
            self.set_problem(Some(cause + self.shared.config().backend.absence_hint));
        } else if sink_id.is_some() && std::mem::take(&mut self.has_client_warned) {
            self.set_problem(None);
        }
        Ok(())
    }

    fn set_problem(&self, problem: Option<String>) {
        if let Ok(mut state) = lock(self.shared) {
            state.set_problem(&self.shared.identity.name, problem);
        }
    }

    fn release(&mut self) -> Result<(), Fault> {
        lock(self.shared)?.engine.begin_release();
        self.commit()?;
        lock(self.shared)?.engine.suspend();
        self.held_from_sink.clear();
        self.held_from_requeued = None;
        self.requeued = None;
        Ok(self.consumer.release()?)
    }

    fn assign(&mut self, offered: &[i32], is_first: bool) -> Result<(), Fault> {
        let shared = self.shared;
        let assignment = match takeover::read(shared, &self.consumer, offered) {
            Ok(assignment) => assignment,
            Err(fault) => {
                // A member cannot leave while an offer is open.
                self.consumer.start(&[])?;
                return Err(fault);
            }
        };
        if is_first && takeover::may_lack_owner(&self.consumer, &assignment)? {
            self.consumer.start(&[])?;
            self.consumer.leave();
            return Err(Fault::Rejoin);
        }
        self.sink_id = assignment.topics.sink_id;
        let mut state = lock(shared)?;
        let starts = state.engine.assign(assignment);
        for (partition, start) in starts.iter().filter(|(_, start)| !start.deleted.is_empty()) {
            state.engine.arrive(intake::deleted(*partition, &start.deleted));
        }
        let next_requeued = state.engine.next_requeued();
        drop(state);
        tracing::info!(stage = shared.identity.name, partitions = ?offered, "the stage has its partitions");

        self.resume_at = starts.iter().map(|(partition, start)| (*partition, start.resume_at)).collect();
        self.consumer.start(&Vec::from_iter(starts.iter().map(|(partition, start)| (*partition, start.fetch_from))))?;
        let open_tail = |offset| RequeuedTail::open(shared.config(), &shared.route, &shared.identity.group, offset);
        self.requeued = next_requeued.map(open_tail).transpose()?;
        Ok(())
    }

    fn commit(&mut self) -> Result<Written, Fault> {
        let shared = self.shared;
        let planned = lock(shared)?.engine.plan_commit(shared.now());
        let written = match &planned {
            Some(commit) => self.writer.write(&self.consumer, commit)?,
            None => Written::Committed { oversized: 0 },
        };
        let mut state = lock(shared)?;
        let now = shared.now();
        match &written {
            Written::Held(cause) => {
                state.engine.postpone(now);
                state.set_problem(&shared.identity.name, Some(cause.to_string()));
            }
            Written::Committed { oversized } => {
                if planned.is_some() {
                    state.engine.committed(now);
                    state.engine.recount_as_set_aside(*oversized);
                }
                if self.schema_failed_at.is_none() && (planned.is_some() || !self.has_client_warned) {
                    state.set_problem(&shared.identity.name, None);
                }
            }
        }
        state.wake_face_if_due(now);
        // The drops and outputs are freed outside the lock.
        drop(state);
        Ok(written)
    }

    fn is_waiting_for_schema(&self) -> bool {
        self.schema_failed_at.is_some_and(|failed_at| failed_at.elapsed() < ASK_AGAIN_AFTER)
    }

    fn note_schema(&mut self, failure: Option<ReadError>) {
        if failure.is_some() || self.schema_failed_at.is_some() {
            self.schema_failed_at = failure.as_ref().map(|_| Instant::now());
            self.set_problem(failure.map(|cause| cause.to_string()));
        }
    }

    /// Takes in one batch, if the engine has room. It waits at most `wait` for that, or for the end of a handler.
    fn read_sink(&mut self, wait: Duration) -> Result<(), Fault> {
        let shared = self.shared;
        let mut state = lock(shared)?;
        let has_outcomes = state.engine.has_outcomes();
        let is_fetching = state.engine.wants_records();
        // A handler may have ended since `wait` was chosen.
        let wait =
            if has_outcomes { wait.min(state.engine.commit_due_at().saturating_sub(shared.now())) } else { wait };
        let wait = if state.engine.is_assigned() { wait } else { POLL_INTERVAL };
        if !is_fetching || self.is_waiting_for_schema() {
            let mut state = Some(state);
            block_until(wait, |waker| match state.take() {
                Some(mut state) => {
                    state.driver = Some(SleepingDriver { waker: waker.clone(), has_outcomes, is_fetching });
                    Poll::Pending
                }
                None => Poll::Ready(()),
            });
            return Ok(());
        }
        state.driver = Some(SleepingDriver { waker: self.fetch_waker.clone(), has_outcomes, is_fetching });
        drop(state);
        if self.held_from_sink.is_empty() {
            // librdkafka counts in whole milliseconds.
            let wait = Duration::from_millis(wait.as_micros().div_ceil(1000) as u64);
            self.held_from_sink = self.consumer.fetch_batch(wait).into();
        }
        self.take_in_held()
    }

    fn take_in_held(&mut self) -> Result<(), Fault> {
        let mut arrivals = Vec::with_capacity(self.held_from_sink.len());
        let mut ends = Vec::new();
        while let Some(fetched) = self.held_from_sink.pop_front() {
            let record = match fetched {
                Fetched::Record(record) => record,
                Fetched::End { partition, offset } => {
                    ends.push((partition, offset));
                    continue;
                }
                Fetched::Gone { cause, .. } | Fetched::Error { cause, .. } => return Err(cause.into()),
            };
            let position = Position { partition: record.partition(), source: Source::Sink, offset: record.offset() };
            let is_finished = self.resume_at.get(&position.partition).is_some_and(|first| position.offset < *first);
            let arrival = if is_finished {
                self.intake.finished(position, &record)
            } else {
                self.intake.unfinished(position, &record)
            };
            match arrival {
                Ok(arrival) => arrivals.push(arrival),
                Err(cause) => {
                    self.held_from_sink.push_front(Fetched::Record(record));
                    self.note_schema(Some(cause));
                    break;
                }
            }
        }
        if self.held_from_sink.is_empty() && self.held_from_requeued.is_none() {
            self.note_schema(None);
        }
        let mut state = lock(self.shared)?;
        state.driver = None;
        for arrival in arrivals {
            state.engine.arrive(arrival);
        }
        // An end comes after its partition's earlier records, and changes nothing after later ones.
        for (partition, offset) in ends {
            state.engine.reach_in_sink(partition, offset);
        }
        state.wake_face_if_due(self.shared.now());
        Ok(())
    }

    fn read_requeued(&mut self) -> Result<(), Fault> {
        let shared = self.shared;
        while !self.is_waiting_for_schema()
            && lock(shared)?.engine.wants_requeued()
            && let Some(tail) = &mut self.requeued
        {
            let step = match self.held_from_requeued.take() {
                Some(step) => Some(step),
                None => tail.next()?,
            };
            let Some(step) = step else { break };
            let arrival = step.record.as_ref().map(|record| {
                let position =
                    Position { partition: record.partition, source: Source::Requeued, offset: step.next - 1 };
                self.intake.unfinished(position, record)
            });
            match arrival.transpose() {
                Ok(arrival) => {
                    let mut state = lock(shared)?;
                    if let Some(arrival) = arrival {
                        state.engine.arrive(arrival);
                    }
                    state.engine.reach_in_requeued(step.next);
                    state.wake_face_if_due(shared.now());
                }
                Err(cause) => {
                    self.held_from_requeued = Some(step);
                    self.note_schema(Some(cause));
                }
            }
        }
        Ok(())
    }
}

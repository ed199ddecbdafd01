//! One member of a lane's consumer group: session after session, until the gate stops.
//!
//! Whatever fails, the session ends, and the next starts from the group's committed offsets with new clients.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{BusError, Project};
use dropgate_records::RecordView;
use parking_lot::Mutex;

use super::action::{Action, KafkaCall, NotedOffset};
use super::bisection::Bisection;
use super::event::Event;
use super::keys::KeyMemory;
use super::render::OutputRecord;
use super::session::Session;
use super::settings::WorkerSettings;
use super::state::{Question, SessionEnd, WorkerState};
use super::status::WorkerStatus;
use super::time::Now;
use super::topology::Topology;
use crate::GateError;

const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(1);
/// A rebalance is no fault, but this many without a commit between them are.
const MAX_REBALANCES: u32 = 5;
/// The time between two looks at the offsets of a route that waits for an operator.
const ANSWER_POLL_INTERVAL: Duration = Duration::from_secs(2);

enum Phase<R> {
    BetweenSessions,
    InSession(Box<Session<R>>),
    /// Another gate, which is told where to start, will move the group's offsets.
    AwaitingAnswer(Vec<Question>),
}

/// The gate's state machine, for records of the type `R`.
pub(crate) struct Worker<R> {
    state: WorkerState,
    phase: Phase<R>,
    backoff: Duration,
}

impl<R: RecordView> Worker<R> {
    /// `status` is what the driver shows until the worker reports another.
    pub fn new(
        settings: WorkerSettings,
        project: Arc<Project>,
        topology: Arc<Topology>,
        keys: Arc<Mutex<KeyMemory>>,
        status: WorkerStatus,
        now: Now,
    ) -> Self {
        let state = WorkerState::new(settings, project, topology, keys, status, now);
        Self { state, phase: Phase::BetweenSessions, backoff: Duration::ZERO }
    }

    /// The next thing for the driver to do. `None` means that the worker is to be called again at once.
    ///
    /// A call judges at most one record, so the time of the next call tells what that record has cost.
    #[inline]
    pub fn next_action(&mut self, now: Instant) -> Option<Action> {
        self.state.now.instant = now;
        if let Phase::InSession(session) = &mut self.phase {
            session.charge_last_record(now);
        }
        if self.state.actions.is_empty() {
            self.step();
            return None;
        }
        self.state.actions.pop_front()
    }

    pub fn handle(&mut self, event: Event<R>, now: Now) {
        let state = &mut self.state;
        state.now = now;
        match (event, &mut self.phase) {
            (Event::StopRequested, _) => state.is_stop_requested = true,
            (Event::TopologyChanged(topology), _) => state.next_topology = Some(topology),
            (Event::ContractsReloaded(project), _) => state.next_project = Some(project),
            (Event::SchemaResolved { id, answer }, _) => {
                state.resolver.answer(id, answer, &state.snapshot, now.instant, &mut state.actions);
            }
            (Event::LedgerRead(outcome), _) => state.ledger.finish_read(outcome),
            (Event::ContractsRead(outcome), _) => {
                state.contracts_reads.finish(outcome.err().map(|cause| cause.to_string()));
            }
            (event, Phase::InSession(session)) => {
                if let Err(end) = session.handle(event, state) {
                    self.end_session(end);
                }
            }
            (Event::SettledOffsets(Some(offsets)), Phase::AwaitingAnswer(questions))
                if is_any_answered(questions, &offsets) =>
            {
                state.push(Action::ResumeRoute);
                self.phase = Phase::BetweenSessions;
            }
            _ => {}
        }
    }

    /// Gives `send` each record of [`KafkaCall::Send`], in order.
    #[inline]
    pub fn for_each_output<E>(&self, mut send: impl FnMut(OutputRecord<'_, R>) -> Result<(), E>) -> Result<(), E> {
        let Phase::InSession(session) = &self.phase else { return Ok(()) };
        let staging = &self.state.settings.route.staging;
        let mut origin = String::new();
        session.writes().iter().try_for_each(|write| write.try_for_each(staging, &mut origin, &mut send))?;
        session.key_batches().iter().try_for_each(|value| send(OutputRecord::of_keys(value)))
    }

    #[inline]
    fn step(&mut self) {
        let state = &mut self.state;
        if state.ledger.reads.start(state.now.instant) {
            return state.push(Action::ReadLedger);
        }
        if state.contracts_reads.start(state.now.instant) {
            return state.push(Action::ReadContracts);
        }
        match &mut self.phase {
            Phase::InSession(session) => {
                if let Err(end) = session.step(state) {
                    self.end_session(end);
                }
            }
            _ if state.is_stop_requested => state.push(Action::Exit),
            Phase::BetweenSessions => self.start_session(),
            Phase::AwaitingAnswer(_) => {
                state.push(Action::Wait(ANSWER_POLL_INTERVAL));
                state.push(Action::ReadSettledOffsets);
            }
        }
    }

    #[cold]
    fn start_session(&mut self) {
        let state = &mut self.state;
        if let Some(topology) = state.next_topology.take() {
            if topology.ids.staging != state.topology.ids.staging {
                // These go by offsets, which mean nothing in a topic that was created again.
                state.resolver.forget_offsets();
                state.bisection = Bisection::default();
                state.fetch_errors.clear();
            }
            state.topology = topology;
        }
        self.phase = Phase::InSession(Session::open(state).into());
    }

    #[cold]
    fn end_session(&mut self, end: SessionEnd) {
        let Phase::InSession(session) = std::mem::replace(&mut self.phase, Phase::BetweenSessions) else { return };
        let end = session.close(end, &mut self.state);
        if matches!(end, SessionEnd::Stopped | SessionEnd::NeedsStart(_)) {
            self.state.push(KafkaCall::LeaveGroup);
        }
        self.state.push(KafkaCall::CloseClients);
        let route = self.state.settings.route.name.as_str();
        match end {
            SessionEnd::Stopped | SessionEnd::Restart => {}
            SessionEnd::Refused(cause) => {
                tracing::info!(route, %cause, "looking for the record that the broker refuses");
            }
            SessionEnd::KeyContested => {
                tracing::info!(route, "a keyed drop has come in two partitions at once; judging it again");
            }
            SessionEnd::Failed(BusError::Rebalanced) if self.state.rebalances < MAX_REBALANCES => {
                tracing::info!(route, "the group has rebalanced; going on from the committed offsets");
                self.state.rebalances += 1;
            }
            SessionEnd::Failed(cause) => {
                tracing::warn!(route, %cause, "starting again from the committed offsets");
                self.back_off(&cause);
            }
            SessionEnd::NeedsStart(questions) => self.await_answer(questions),
        }
    }

    /// The first retry comes at once.
    fn back_off(&mut self, cause: &BusError) {
        let was_well = self.state.status().problem.is_none();
        self.backoff = if was_well { Duration::ZERO } else { (2 * self.backoff).clamp(MIN_BACKOFF, MAX_BACKOFF) };
        self.state.set_problem(cause.to_string());
        self.state.push(Action::Wait(self.backoff));
    }

    fn await_answer(&mut self, questions: Vec<Question>) {
        let texts = questions.iter().map(|question| (question.partition, question.text.clone()));
        let error = GateError::NeedsStart(texts.collect());
        self.state.set_status(WorkerStatus::with_problem(error.to_string()));
        self.state.push(Action::StopRoute(error));
        self.phase = Phase::AwaitingAnswer(questions);
    }
}

/// `offsets` has the group's offsets as they are now, by partition.
fn is_any_answered(questions: &[Question], offsets: &[Option<NotedOffset>]) -> bool {
    questions.iter().any(|question| offsets.get(question.partition as usize) != Some(&question.committed))
}

//! From an assignment to the offset at which each of its partitions starts.
//!
//! This also repairs what a lost marker leaves behind. Kafka 4.4.0 skips the marker for a partition that has no leader
//! just then (KAFKA-20734), as when a sole broker stops or starts. The transaction stays open there, and its producer's
//! next marker decides it, whatever was committed. It shows as offsets that never settle. The worker then notes doubt on
//! the last settled offsets, aborts whatever is open, and judges from those offsets again, passing over each record of
//! which a copy was committed.

use std::time::{Duration, Instant};

use dropgate_bus::BusError;
use dropgate_records::{CopiesFrom, OffsetNote, TopicId};

use super::choice::Known;
use super::questions::{OpenQuestions, is_of_earlier_topic, is_usable};
use crate::core::action::{Action, KafkaCall, NotedOffset};
use crate::core::event::{Event, History, Position, TakeoverEvent};
use crate::core::notes::ReplacedTopics;
use crate::core::partitions::Partition;
use crate::core::state::{Question, SessionEnd, WorkerState};

/// `accept-topic` creates a topic a moment before it notes that in the ledger.
const ACCEPTANCE_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPTANCE_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A partition for which the group has no usable offset.
struct Unplaced {
    known: Known,
    committed: Option<NotedOffset>,
    /// Whether it had none when the gate started, so that `--start-from` applies to it.
    is_open_question: bool,
    /// The place where its copies begin if it starts anew.
    copies_from: Option<CopiesFrom>,
}

enum Phase {
    /// The offsets or the history are being read.
    Reading,
    /// The ledger may yet say that an operator has accepted a new staging topic.
    AwaitingAcceptance { until: Instant },
    /// The offsets are being read again before an operator is asked. If this member has been too slow to keep its
    /// partitions, the copies that it has found are those of their new owner.
    Confirming(Vec<Question>),
    /// Each partition has its offset, and is being searched for copies if that is in doubt.
    Placed(ReplacedTopics),
    /// A transaction that hangs is being aborted. The session then ends with this cause.
    Repairing(BusError),
}

pub(in crate::core) struct Takeover {
    phase: Phase,
    placed: Vec<Partition>,
    unplaced: Vec<Unplaced>,
}

impl Takeover {
    pub fn start(partitions: Vec<i32>, state: &mut WorkerState) -> Self {
        state.push(KafkaCall::ReadPositions(partitions));
        Self { phase: Phase::Reading, placed: Vec::new(), unplaced: Vec::new() }
    }

    pub fn handle<R>(&mut self, event: Event<R>, state: &mut WorkerState) -> Result<(), SessionEnd> {
        match event {
            // Against an outdated id, the offsets of the new topic would look like those of an earlier one.
            Event::Takeover(TakeoverEvent::Positions { staging_id, .. })
                if TopicId::differ(state.topology.ids.staging, staging_id) =>
            {
                return Err(BusError::DeletedTopic { topic: state.settings.route.staging.clone() }.into());
            }
            Event::Takeover(TakeoverEvent::Positions { positions, .. })
                if let Phase::Confirming(questions) = &mut self.phase =>
            {
                let has_moved = questions.iter().zip(positions).any(|(asked, now)| asked.committed != now.committed);
                return Err(if has_moved {
                    SessionEnd::Restart
                } else {
                    SessionEnd::NeedsStart(std::mem::take(questions))
                });
            }
            Event::Takeover(TakeoverEvent::Positions { positions, questions, .. }) => {
                self.on_positions(positions, &questions, state)?;
            }
            Event::Takeover(TakeoverEvent::History(histories)) => self.on_history(&histories, state),
            Event::Takeover(TakeoverEvent::Copies { partition: number, offsets }) => {
                if let Some(partition) = self.placed.iter_mut().find(|partition| partition.number == number) {
                    tracing::warn!(
                        route = state.settings.route.name,
                        partition = number,
                        offset = partition.next,
                        copied = offsets.len(),
                        "going on after a doubtful commit"
                    );
                    partition.copied = offsets;
                    // The next commit renews the doubt, or ends it.
                    partition.committed = None;
                }
            }
            Event::Takeover(TakeoverEvent::OffsetsUnreadable(cause)) => {
                self.phase = Phase::Repairing(cause);
                state.push(KafkaCall::FindUnsettled);
            }
            Event::Takeover(TakeoverEvent::Unsettled(unsettled)) => settle(unsettled, state),
            Event::Failed(cause @ BusError::OpenTransaction { .. })
                if let Some(searched) = self.placed.iter().rfind(|partition| partition.note.doubt) =>
            {
                self.phase = Phase::Repairing(cause);
                state.cancel_kafka_calls();
                write_abort_markers(searched.number, state);
            }
            Event::Failed(cause) => return Err(cause.into()),
            _ => {}
        }
        Ok(())
    }

    /// The partitions, once they are ready. All earlier actions are done.
    pub fn step(&mut self, state: &mut WorkerState) -> Result<Option<(Vec<Partition>, ReplacedTopics)>, SessionEnd> {
        match &mut self.phase {
            Phase::Repairing(cause) => return Err(cause.clone().into()),
            Phase::Placed(replaced) => return Ok(Some((std::mem::take(&mut self.placed), std::mem::take(replaced)))),
            Phase::AwaitingAcceptance { .. } if state.is_stop_requested => return Err(SessionEnd::Stopped),
            Phase::AwaitingAcceptance { until }
                if state.now.instant < *until && !state.ledger.accepts(state.topology.ids.staging) =>
            {
                state.ledger.reads.poll(state.now.instant);
                state.push(Action::Wait(ACCEPTANCE_POLL_INTERVAL));
            }
            Phase::AwaitingAcceptance { .. } => self.choose(state),
            Phase::Reading | Phase::Confirming(_) => unreachable!("each read is answered before the next step"),
        }
        Ok(None)
    }

    fn on_positions(
        &mut self,
        positions: Vec<Position>,
        questions: &OpenQuestions,
        state: &mut WorkerState,
    ) -> Result<(), SessionEnd> {
        let ids = state.topology.ids;
        for Position { partition, committed, stored } in positions {
            // A partition with no leader need not hold up the others. If its records are gone, its first fetch will tell.
            let assumed = stored.clone().unwrap_or(0..i64::MAX);
            if let Some(committed) = committed.clone().filter(|committed| is_usable(committed, &assumed, ids)) {
                self.placed.push(Partition { committed: Some(committed.offset), ..Partition::starting_at(committed) });
                continue;
            }
            let stored = stored?;
            let offset = committed.as_ref().map(|committed| committed.offset);
            let is_open_question = questions.contains(partition, offset);
            let known = Known {
                partition,
                committed: offset,
                low: stored.start,
                high: stored.end,
                is_replaced: committed.as_ref().is_some_and(|committed| is_of_earlier_topic(committed, ids)),
                is_new_route: state.settings.is_new_route && is_open_question,
                ..Known::default()
            };
            self.unplaced.push(Unplaced { known, committed, is_open_question, copies_from: None });
        }
        let route = &state.settings.route;
        // An observer forwards nothing. A broker with a size limit deletes what does not fit, and its user is told so.
        if route.observes || state.snapshot.project.config.backend.size_limit.is_some() {
            for unplaced in std::mem::take(&mut self.unplaced) {
                let Known { partition, low, .. } = unplaced.known;
                let offset =
                    unplaced.answer(state).filter(|offset| unplaced.known.can_start_at(*offset)).unwrap_or(low);
                self.placed.push(Partition::starting_at(NotedOffset {
                    partition,
                    offset,
                    note: OffsetNote::default(),
                }));
            }
        }
        if self.unplaced.is_empty() {
            self.assign(state);
        } else {
            let partitions = self.unplaced.iter().map(|unplaced| unplaced.known.partition).collect();
            let with_observed = !route.is_replay_lane() && self.unplaced.iter().any(|unplaced| unplaced.known.high > 0);
            state.push(KafkaCall::ReadHistory { partitions, with_observed });
        }
        Ok(())
    }

    fn on_history(&mut self, histories: &[History], state: &mut WorkerState) {
        for (unplaced, history) in self.unplaced.iter_mut().zip(histories) {
            unplaced.known.add_history(history);
            unplaced.copies_from =
                Some(CopiesFrom { sink_offset: history.sink.end, letter_time: state.now.unix_millis });
        }
        if self.unplaced.iter().any(|unplaced| unplaced.known.is_replaced && unplaced.answer(state).is_none()) {
            self.phase = Phase::AwaitingAcceptance { until: state.now.instant + ACCEPTANCE_TIMEOUT };
        } else {
            self.choose(state);
        }
    }

    fn choose(&mut self, state: &mut WorkerState) {
        let mut questions = Vec::new();
        for unplaced in std::mem::take(&mut self.unplaced) {
            let partition = unplaced.known.partition;
            match unplaced.start_offset(state) {
                Ok(offset) => {
                    let mut note = unplaced.committed.map(|committed| committed.note).unwrap_or_default();
                    if unplaced.known.is_replaced {
                        note = OffsetNote { copies_from: unplaced.copies_from, doubt: false, ..note };
                    }
                    self.placed.push(Partition::starting_at(NotedOffset { partition, offset, note }));
                }
                Err(text) => questions.push(Question { partition, committed: unplaced.committed, text }),
            }
        }
        if questions.is_empty() {
            return self.assign(state);
        }
        state.push(KafkaCall::ReadPositions(questions.iter().map(|question| question.partition).collect()));
        self.phase = Phase::Confirming(questions);
    }

    fn assign(&mut self, state: &mut WorkerState) {
        self.phase = Phase::Placed(ReplacedTopics::renew_notes(&mut self.placed, state));
        state.push(KafkaCall::Assign(self.placed.iter().map(|partition| (partition.number, partition.next)).collect()));
        if state.topology.destinations.is_none() {
            return;
        }
        for Partition { number, next, note, .. } in self.placed.iter().filter(|partition| partition.note.doubt) {
            state.push(KafkaCall::FindCopies { partition: *number, offset: *next, copies_from: note.copies_from });
        }
    }
}

impl Unplaced {
    /// The offset that `--start-from` gives it.
    fn answer(&self, state: &WorkerState) -> Option<i64> {
        self.known.answer(&state.settings.route, &state.settings.start_from).filter(|_| self.is_open_question)
    }

    /// The error is the question for an operator.
    fn start_offset(&self, state: &WorkerState) -> Result<i64, String> {
        let route = &state.settings.route;
        let Known { low, high, is_replaced, .. } = self.known;
        let Some(doubt) = self.known.doubt(route) else { return Ok(low) };
        let is_accepted = is_replaced && state.ledger.accepts(state.topology.ids.staging);
        match self.answer(state).or(is_accepted.then_some(low)) {
            Some(offset) if self.known.can_start_at(offset) => {
                tracing::warn!(route = route.name, offset, "{doubt}; going on");
                Ok(offset)
            }
            Some(offset) => Err(format!("{doubt}; --start-from gives {offset}, which is outside {low} to {high}")),
            None => Err(doubt),
        }
    }
}

/// Notes doubt on the last settled offsets, and then aborts what keeps them unsettled.
///
/// This includes other members' partitions, since they may have been this one's.
fn settle(unsettled: Vec<(i32, Option<NotedOffset>)>, state: &mut WorkerState) {
    let Some(&(first, _)) = unsettled.first() else { return };
    tracing::warn!(route = state.settings.route.name, "the group's offsets are unsettled; ending what is open");
    // A partition's first commit has no records, so one without an offset is in no doubt.
    let mut doubts = Vec::from_iter(unsettled.into_iter().filter_map(|(_, settled)| settled));
    for settled in &mut doubts {
        settled.note.doubt = true;
    }
    if !doubts.is_empty() {
        state.push(KafkaCall::CommitOffsets(doubts));
    }
    write_abort_markers(first, state);
}

fn write_abort_markers(partition: i32, state: &mut WorkerState) {
    if state.topology.destinations.is_some() {
        let note = OffsetNote { doubt: true, ..OffsetNote::default() };
        state.push(KafkaCall::WriteAbortMarkers(NotedOffset { partition, offset: 0, note }));
    }
}

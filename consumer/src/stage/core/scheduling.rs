//! Starting handlers, and what follows from each ending.

use std::sync::Arc;

use dropgate_schemas::Code;

use super::Time;
use super::crashes::LONE_CRASHES;
use super::engine::{Engine, entry_at, history_of, log_at};
use super::entry::{Failure, HandlerEnding, Outcome, Position};
use super::outage::Probe;
use super::task::{RunningTask, Task, TaskId};

/// The number of times that a handler's own process may die with a drop before that drop runs alone.
const SHARED_CRASHES: u32 = 2;

impl<I, O> Engine<I, O> {
    /// The next handler to run, if one may start now.
    pub fn next_task(&mut self, now: Time) -> Option<Task<I>> {
        if !self.may_start(now) {
            return None;
        }
        let is_alone = !self.queues.isolated.is_empty();
        let position = if is_alone { self.next_isolated()? } else { self.next_ordinary()? };
        let id = self.next_task;
        self.next_task += 1;
        self.running.insert(id, RunningTask { position, began: now, is_alone });
        self.outage.started(now);
        let entry = entry_at(&mut self.partitions, position);
        let history = entry.history.as_ref();
        Some(Task {
            id,
            input: entry.input.clone(),
            attempt: 1 + history.map_or(0, |history| self.outage.attempts_used(&history.record)),
            last_failure: history.and_then(|history| history.last_failure.clone()),
        })
    }

    fn may_start(&self, now: Time) -> bool {
        // Outputs may wait for an earlier drop of their partition, so one handler can always run.
        let has_room = self.output_bytes < self.bounds.output_bytes || self.running.is_empty();
        self.is_assigned()
            && self.stop_at.is_none()
            && !self.is_postponed
            && has_room
            && self.running.len() < self.settings.concurrency
            && self.running_alone().is_none()
            && self.outage.may_start(now)
    }

    /// Whether a face has anything to do: a task that may start, or one to cancel.
    pub fn has_news(&self, now: Time) -> bool {
        !self.cancelled.is_empty() || self.queues.ready() > 0 && self.may_start(now)
    }

    /// Whether no handler runs, and none is about to.
    pub fn is_idle(&self) -> bool {
        self.running.is_empty() && self.queues.ready() == 0
    }

    fn running_alone(&self) -> Option<Position> {
        self.running.first_key_value().filter(|(_, task)| task.is_alone).map(|(_, task)| task.position)
    }

    /// The drop that runs alone, or that will once a commit says so.
    pub(super) fn lone_position(&self) -> Option<Position> {
        if self.running.is_empty() { self.queues.isolated.front().copied() } else { self.running_alone() }
    }

    fn next_isolated(&mut self) -> Option<Position> {
        let position = self.lone_position()?;
        log_at(&mut self.partitions, position).permits(position.offset, true).then_some(())?;
        self.queues.isolated.pop_front()
    }

    fn next_ordinary(&mut self) -> Option<Position> {
        loop {
            let queues = &mut self.queues;
            let position = match self.outage.next_probe() {
                Some(Probe::Oldest) => queues.fresh.pop_front().or_else(|| queues.retries.pop_front())?,
                Some(Probe::Newest) => queues.fresh.pop_back().or_else(|| queues.retries.pop_front())?,
                Some(Probe::Retry) | None => queues.retries.pop_front().or_else(|| queues.fresh.pop_front())?,
            };
            let log = log_at(&mut self.partitions, position);
            if log.permits(position.offset, false) {
                return Some(position);
            }
            log.parked.insert(position.offset);
        }
    }

    /// The tasks whose endings no longer count. Their handlers should be cancelled.
    pub fn take_cancelled(&mut self) -> Vec<TaskId> {
        std::mem::take(&mut self.cancelled)
    }

    /// Takes the ending of a task, unless that was cancelled.
    pub fn finish(&mut self, id: TaskId, ending: HandlerEnding<O>, now: Time) {
        let Some(task) = self.running.remove(&id) else { return };
        let position = task.position;
        match ending {
            HandlerEnding::Done { outputs, bytes } => {
                self.outage.succeeded(task.began);
                self.conclude(position, Outcome::Done(outputs), bytes);
            }
            HandlerEnding::Failed(failure) => self.fail(task, Arc::new(failure), now),
            HandlerEnding::RetryLater(wait) => {
                let entry = entry_at(&mut self.partitions, position);
                let history = history_of(entry, position.source);
                self.outage.failed(&mut history.record, now, now);
                history.is_deferred = true;
                entry.is_isolated = history.shared_crashes >= SHARED_CRASHES;
                self.queues.delay(position, now.saturating_add(wait));
            }
        }
    }

    fn fail(&mut self, task: RunningTask, failure: Arc<Failure>, now: Time) {
        let position = task.position;
        self.counts.failures += 1;
        if failure.code == Code::Unreadable {
            return self.conclude(position, Outcome::SetAside { failure, attempts: 0 }, 0);
        }
        let entry = entry_at(&mut self.partitions, position);
        let history = history_of(entry, position.source);
        // A handler that has timed out was already stuck long before.
        let is_timeout = failure.code == Code::HandlerTimedOut;
        let failed_at = if is_timeout { task.began + self.settings.timeout / 2 } else { now };
        // A model that gives a wrong answer is up, and the violations may help it at the next attempt.
        let is_first_refusal = history.failures == 0 && !failure.violations.is_empty() && self.settings.attempts > 1;
        if !is_first_refusal {
            self.outage.failed(&mut history.record, failed_at, now);
        }
        history.last_failure = Some(failure.clone());
        history.failures += 1;
        history.is_deferred = false;

        if failure.code != Code::HandlerCrashed {
            self.outage.use_attempt(&mut history.record, failure.is_transient, now);
        } else if !task.is_alone {
            history.shared_crashes += 1;
        } else {
            history.lone_crashes += u32::from(!self.outage.is_in_outage() || self.outage.is_known_bad(&history.record));
            if history.lone_crashes >= LONE_CRASHES {
                return self.conclude(position, Outcome::SetAside { failure, attempts: LONE_CRASHES }, 0);
            }
        }
        // After the last attempt too there is a wait, in which the failures of other drops can show an outage.
        let attempts = self.outage.attempts_used(&history.record);
        let is_last = attempts >= self.settings.attempts;
        let is_paced_by_probes = self.outage.is_in_outage();
        let wait = self.settings.backoff_after(if is_last || is_paced_by_probes { 1 } else { history.failures });
        entry.is_isolated |= history.shared_crashes >= SHARED_CRASHES;
        self.queues.delay(position, now.saturating_add(wait));
    }

    fn conclude(&mut self, position: Position, outcome: Outcome<O>, output_bytes: usize) {
        let log = log_at(&mut self.partitions, position);
        let entry = log.entries.get_mut(&position.offset).expect("a queued drop is not committed");
        entry.outcome = Some(Arc::new(outcome));
        entry.output_bytes = output_bytes;
        log.finished += 1;
        log.output_bytes += output_bytes;
        self.output_bytes += output_bytes;
        if let Some(next) = self.queues.leave_key(position.partition, entry.key) {
            let is_isolated = entry_at(&mut self.partitions, next).is_isolated;
            let queue = if is_isolated { &mut self.queues.isolated } else { &mut self.queues.fresh };
            queue.push_back(next);
        }
    }

    /// Does what is due: timeouts, the ends of backoffs, and the end of the grace.
    pub fn tick(&mut self, now: Time) {
        if self.stop_at.is_some_and(|stop_at| now >= stop_at) {
            self.cancelled.extend(std::mem::take(&mut self.running).into_keys());
        }
        let timeout = self.settings.timeout;
        while let Some((&id, task)) = self.running.first_key_value()
            && now >= task.began.saturating_add(timeout)
        {
            let failure = Failure::new(Code::HandlerTimedOut, format!("the handler took longer than {timeout:?}"));
            self.finish(id, HandlerEnding::Failed(failure), now);
            self.cancelled.push(id);
        }
        while let Some(position) = self.queues.pop_due(now) {
            self.end_backoff(position);
        }
    }

    fn end_backoff(&mut self, position: Position) {
        let entry = entry_at(&mut self.partitions, position);
        let history = history_of(entry, position.source);
        let attempts = self.outage.attempts_used(&history.record);
        if attempts >= self.settings.attempts
            && let Some(failure) = history.last_failure.clone()
        {
            self.conclude(position, Outcome::SetAside { failure, attempts }, 0);
        } else if entry.is_isolated {
            self.queues.isolated.push_back(position);
        } else {
            self.queues.retries.push_back(position);
        }
    }

    /// Starts no more handlers, and cancels those that still run after the grace. A second call ends the grace.
    pub fn stop(&mut self, now: Time) {
        self.stop_at = Some(if self.stop_at.is_some() { now } else { now.saturating_add(self.settings.grace) });
    }

    /// Whether the stage is stopping, and its last handler has ended.
    pub fn is_closing(&self) -> bool {
        self.stop_at.is_some() && self.running.is_empty()
    }
}

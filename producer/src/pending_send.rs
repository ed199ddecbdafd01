//! A drop between the judge and the producer's queue. Threads, tasks and Python each wait for this step in their own way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_schemas::{Refused, Violation};

use crate::delivery::{DeliveryContext, failure_cause};
use crate::door_state::DoorState;
use crate::drop_state::DropState;
use crate::in_flight::InFlight;
use crate::outcome::Outcome;
use crate::receipt::Receipt;
use crate::run::Run;
use crate::staging::{QueueFull, StagingRecord};
use crate::waiting::{DEFAULT_WAIT, block_until};

/// The pause of a thread that finds the queue full. librdkafka does not announce free room.
const THREAD_RETRY_PAUSE: Duration = Duration::from_millis(1);
/// The same for a task. It is longer, because thousands of tasks may share one thread.
const TASK_RETRY_PAUSE: Duration = Duration::from_millis(5);

/// A judged drop that the producer's queue may not have taken yet. If this is dropped before that, nothing is sent.
#[doc(hidden)]
#[must_use = "the drop is sent only when this is advanced"]
pub struct PendingSend {
    door: Arc<DoorState>,
    state: Arc<DropState>,
    /// `None` once the drop is queued, refused or given up.
    record: Option<StagingRecord>,
    /// Only for a drop that may be too large: the run that published it, for the report of a refusal.
    oversized_from: Option<Arc<Run>>,
    began: Instant,
}

impl PendingSend {
    pub(crate) fn new(door: &Arc<DoorState>, run: &Run, state: Arc<DropState>, mut record: StagingRecord) -> Self {
        record.verdict_token = Some(door.connection.verdicts.issue_token(&state));
        record.is_idempotent = state.retry_safe;
        let oversized_from = (!door.connection.surely_fits(record.size())).then(|| Arc::new(run.clone()));
        Self { door: door.clone(), state, record: Some(record), oversized_from, began: Instant::now() }
    }

    pub(crate) fn refused(door: &Arc<DoorState>, violations: Vec<Violation>) -> Self {
        let state = DropState::new(None, false);
        state.update(Outcome::refused_at_door(violations));
        Self { door: door.clone(), state, record: None, oversized_from: None, began: Instant::now() }
    }

    pub fn receipt(&self) -> Receipt {
        Receipt::new(self.state.clone(), self.door.connection.clone())
    }

    /// The receipt, unless the door has refused the drop.
    pub fn admitted(&self) -> Result<Receipt, Refused> {
        match self.state.read_door_refusal() {
            Some(violations) => Err(Refused { contract: self.door.contract.to_string(), violations }),
            None => Ok(self.receipt()),
        }
    }

    /// True once the drop is queued or refused. For one that may be too large, the broker must have answered too.
    ///
    /// It blocks at most `timeout`, and only if the queue is full or the drop is that large.
    pub fn advance(&mut self, timeout: Duration) -> bool {
        let called = Instant::now();
        while self.try_enqueue().is_err() {
            if called.elapsed() >= timeout {
                return false;
            }
            std::thread::sleep(THREAD_RETRY_PAUSE);
        }
        self.oversized_from.is_none()
            || block_until(timeout, |waker| self.state.poll_answered(waker))
            || self.is_overdue()
    }

    /// Blocks until [`advance`](Self::advance) is true.
    pub fn finish(mut self) -> Self {
        while !self.advance(Duration::from_millis(100)) {}
        self
    }

    /// Waits until the drop is queued or refused.
    ///
    /// The poll that queues the drop is the last, so a cancelled call has sent nothing. That is why this does not wait
    /// for the broker to judge the size of a large drop.
    pub async fn enqueue(&mut self) {
        // Without this, a loop of publishes would never yield to other tasks.
        tokio::task::coop::consume_budget().await;
        while self.try_enqueue().is_err() {
            tokio::time::sleep(TASK_RETRY_PAUSE).await;
        }
    }

    fn is_overdue(&self) -> bool {
        self.began.elapsed() > DEFAULT_WAIT
    }

    /// Never blocks. If the queue stays full for too long, the drop ends as unavailable.
    fn try_enqueue(&mut self) -> Result<(), QueueFull> {
        let Some(record) = &self.record else { return Ok(()) };
        if let Err(full) = self.try_send(record) {
            if !self.is_overdue() {
                return Err(full);
            }
            let cause = "the producer's queue stayed full".into();
            record_outcome(&self.door, self.state.clone(), Outcome::Unavailable { cause });
        }
        self.record = None;
        Ok(())
    }

    fn try_send(&self, record: &StagingRecord) -> Result<(), QueueFull> {
        let connection = &self.door.connection;
        let context = DeliveryContext {
            retry_safe: self.state.retry_safe,
            record_bytes: record.size(),
            max_bytes: connection.max_bytes,
            absence_hint: connection.absence_hint,
        };
        let door = self.door.clone();
        let state = self.state.clone();
        let oversized_from = self.oversized_from.clone();
        let epoch = door.drops.with(InFlight::add);
        let on_delivery = move |delivery| {
            let outcome = context.outcome(delivery);
            if let Some(run) = &oversized_from
                && let Outcome::Refused { violations, .. } = &outcome
            {
                door.report_refusal(run, violations);
            }
            record_outcome(&door, state, outcome);
            // This comes last, so that a flush which it wakes sees the failure and the report.
            door.drops.change(|drops| drops.remove(epoch));
        };
        let queued = self.door.outlet.try_send(record, &self.state, on_delivery);
        if queued.is_err() {
            self.door.drops.change(|drops| drops.remove(epoch));
        }
        queued
    }
}

/// Gives the outcome to the drop's receipts, and a failure to the next flush too.
fn record_outcome(door: &DoorState, state: Arc<DropState>, outcome: Outcome) {
    let failure = failure_cause(&outcome);
    state.update(outcome);
    if let Some(cause) = failure {
        door.drops.with(|drops| drops.record_failure(state, cause));
    }
}

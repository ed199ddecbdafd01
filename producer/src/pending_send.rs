//! A drop between the judge and the producer's queue. Each language waits for this step in its own way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{Delivery, ProducerRecord};
use dropgate_schemas::{Code, Refused, Violation};

use crate::any_door::Shared;
use crate::receipt::Slot;
use crate::waiting::block;
use crate::{DEFAULT_WAIT, Outcome, Receipt, RefusedBy, Run, refusals};

struct Waiting {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    token: String,
}

#[must_use = "the drop leaves only when its departure is advanced"]
pub struct PendingSend {
    door: Arc<Shared>,
    slot: Arc<Slot>,
    /// Until the queue has taken it.
    waiting: Option<Waiting>,
    /// For a drop that may be too large: who published it. The door then waits for the broker's word.
    on_trial: Option<Run>,
    began: Instant,
}

impl PendingSend {
    pub(crate) fn new(
        door: &Arc<Shared>,
        run: &Run,
        slot: Arc<Slot>,
        key: Option<Vec<u8>>,
        value: Option<Vec<u8>>,
    ) -> Self {
        let waiting = Waiting { key, value, token: door.connection.verdicts.expect(&slot) };
        let on_trial = (!door.connection.surely_fits(waiting.size())).then(|| run.clone());
        Self { door: door.clone(), slot, waiting: Some(waiting), on_trial, began: Instant::now() }
    }

    pub(crate) fn ended(door: &Arc<Shared>, outcome: Outcome) -> Self {
        Self {
            door: door.clone(),
            slot: Slot::new(None, false, Some(outcome)),
            waiting: None,
            on_trial: None,
            began: Instant::now(),
        }
    }

    pub fn receipt(&self) -> Receipt {
        Receipt { slot: self.slot.clone(), _verdicts: self.door.connection.clone() }
    }

    /// Tells whether the door has had its say. That is at once, unless the queue is full or the drop is very large.
    pub fn advance(&mut self, time: Duration) -> bool {
        let (called, is_overdue) = (Instant::now(), self.began.elapsed() > DEFAULT_WAIT);
        while self.waiting.as_ref().is_some_and(|waiting| !waiting.enqueue(&self.door, &self.slot)) {
            if is_overdue {
                let cause = "the producer's queue stayed full".to_owned();
                self.slot.update(Outcome::Unavailable { cause: cause.clone() });
                self.door.in_flight.fail(self.slot.clone(), cause);
                break;
            } else if called.elapsed() >= time {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        self.waiting = None;
        let Some(run) = &self.on_trial else { return true };
        let answer = block(time, |waker| self.slot.news.poll(waker, |news| news.clone()));
        if let Some(Outcome::Refused { by: RefusedBy::Door, violations, .. }) = &answer {
            refusals::report(&self.door, run, violations);
        }
        self.on_trial.take_if(|_| answer.is_some() || is_overdue).is_some()
    }

    /// Blocks until the door has had its say.
    pub fn finish(mut self) -> Self {
        while !self.advance(Duration::from_millis(100)) {}
        self
    }

    /// The receipt, unless the door has refused the drop.
    pub fn admitted(&self) -> Result<Receipt, Refused> {
        let is_refused = self.slot.news.with(|news| matches!(news, Some(Outcome::Refused { by: RefusedBy::Door, .. })));
        let receipt = self.receipt();
        match is_refused.then(|| receipt.outcome()) {
            Some(Outcome::Refused { violations, .. }) => {
                Err(Refused { contract: self.door.contract.to_string(), violations })
            }
            _ => Ok(receipt),
        }
    }
}

impl Waiting {
    fn size(&self) -> usize {
        [&self.key, &self.value].into_iter().flatten().map(Vec::len).sum()
    }

    /// False if the queue is full.
    fn enqueue(&self, door: &Shared, slot: &Arc<Slot>) -> bool {
        let (slot, in_flight, connection) = (slot.clone(), door.in_flight.clone(), &door.connection);
        let (limit, size, round) = (connection.max_bytes(), self.size(), in_flight.begin());
        let hint = connection.absence_hint;
        let report = move |delivery| {
            let retry_safe = slot.is_repeatable;
            let (failure, outcome) = match delivery {
                Delivery::Stored(origin) => (None, Outcome::Pending { origin: origin.to_string(), retry_safe }),
                Delivery::Failed(cause) => (Some(cause.clone() + hint), Outcome::Unavailable { cause: cause + hint }),
                Delivery::Unknown(cause) => (Some(cause.clone()), Outcome::Unknown { cause, retry_safe }),
                Delivery::TooLarge => {
                    let violation = too_large(size, limit);
                    (Some(violation.to_string()), Outcome::refused_at_door(vec![violation]))
                }
            };
            slot.update(outcome);
            if let Some(cause) = failure {
                in_flight.fail(slot, cause);
            }
            in_flight.end(round);
        };
        let parcel = ProducerRecord {
            topic: &connection.route.staging,
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            token: Some(&self.token),
        };

        let is_taken = connection.sender.try_send(&parcel, report);
        if !is_taken {
            door.in_flight.end(round);
        }
        is_taken
    }
}

fn too_large(size: usize, limit: Option<usize>) -> Violation {
    let limit = limit.map(|limit| format!(", {limit},")).unwrap_or_default();
    let message = format!(
        "needs to fit the staging topic's max.message.bytes{limit} when compressed; uncompressed it has {size} bytes"
    );
    Violation::new(Code::LimitExceeded, "", message)
}

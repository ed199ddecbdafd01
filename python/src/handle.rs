//! The native side of a receipt or a question.

use std::task::{Poll, Waker};
use std::time::Duration;

use dropgate_consumer::{AnyQuestion, Ending};
use dropgate_producer::waiting::block_until;
use dropgate_producer::{Outcome, PendingSend, Receipt, Refused};
use dropgate_schemas::{Judge, Limits};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::fork::OwnProcess;
use crate::results::{Object, duration, error, new, outcome, refusal};
use crate::shape::Shape;
use crate::wakeup_socket::WakeupSocket;

/// A question, and the class of its reply.
pub struct Question {
    pub question: AnyQuestion,
    pub reply_shape: Py<Shape>,
}

struct State {
    receipt: Receipt,
    shape: Py<Shape>,
    /// Only for a request.
    question: Option<Question>,
    /// Only for a drop that was not queued at once.
    pending: Option<Box<Mutex<PendingSend>>>,
}

impl State {
    fn poll_ended(&self, waker: &Waker) -> Poll<()> {
        match &self.question {
            Some(Question { question, .. }) => question.poll_ended(waker),
            None => self.receipt.poll_final(waker),
        }
    }
}

/// A handle on a published drop or request.
#[pyclass(frozen, module = "dropgate._native")]
pub struct Handle {
    state: OwnProcess<State>,
    /// If this is false, the package calls `advance` until that is true.
    #[pyo3(get)]
    was_queued_at_once: bool,
}

impl Handle {
    /// Tries to queue the drop, without blocking. A refusal at the door is raised, unless it is a question's ending.
    pub fn send(
        py: Python<'_>,
        mut pending: PendingSend,
        shape: Py<Shape>,
        question: Option<Question>,
    ) -> PyResult<Self> {
        let was_queued_at_once = pending.advance(Duration::ZERO);
        let mut state = State { receipt: pending.receipt(), shape, question, pending: None };
        if !was_queued_at_once {
            state.pending = Some(Box::new(pending.into()));
        } else if state.question.is_none()
            && let Err(refused) = pending.admitted()
        {
            return Err(refusal(py, refused));
        }
        Ok(Self { state: OwnProcess::new(state), was_queued_at_once })
    }
}

#[pymethods]
impl Handle {
    #[getter]
    fn drop_id(&self) -> PyResult<Option<&str>> {
        Ok(self.state.get()?.receipt.drop_id())
    }

    /// See [`PendingSend::advance`].
    fn advance(&self, py: Python<'_>, seconds: f64) -> PyResult<bool> {
        let state = self.state.get()?;
        let Some(pending) = &state.pending else { return Ok(true) };
        let admitted = py.detach(|| {
            let mut pending = pending.lock();
            pending.advance(duration(seconds)).then(|| pending.admitted())
        });
        match admitted {
            // A request's refusal is its question's ending.
            Some(Err(refused)) if state.question.is_none() => Err(refusal(py, refused)),
            Some(_) => Ok(true),
            None => Ok(false),
        }
    }

    /// True if the result is final within `seconds`.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<bool> {
        let state = self.state.get()?;
        let wait = |timeout| block_until(timeout, |waker| state.poll_ended(waker));
        Ok(wait(Duration::ZERO) || (seconds > 0.0 && py.detach(|| wait(duration(seconds)))))
    }

    /// True if the result is final. If not, its next change wakes `waiter_id` through the socket.
    fn poll(&self, socket: &WakeupSocket, waiter_id: u64) -> PyResult<bool> {
        Ok(self.state.get()?.poll_ended(&socket.waker(waiter_id)).is_ready())
    }

    /// The drop's outcome or the question's ending, so far.
    fn result<'py>(&self, py: Python<'py>) -> Object<'py> {
        let State { receipt, question, .. } = self.state.get()?;
        let outcome = |known| outcome(py, known, receipt.drop_id());
        let Some(Question { question, reply_shape }) = question else { return outcome(receipt.outcome()) };
        match question.ending() {
            // The reply has been decoded already, within the limits that apply to it.
            Ending::Answered(selected) => {
                new!(py, "Answered", reply_shape.get().item(py, selected, &mut Judge::new(Limits::CEILING))?)
            }
            Ending::Refused { by, origin, violations } => outcome(Outcome::Refused { by, origin, violations }),
            Ending::TimedOut { request } => new!(py, "TimedOut", outcome(request)?),
            Ending::Cancelled => outcome(Outcome::Cancelled { retry_safe: false }),
        }
    }

    /// The `RefusedError` of a drop that was refused.
    fn refusal<'py>(&self, py: Python<'py>) -> Object<'py> {
        let State { receipt, shape, .. } = self.state.get()?;
        let known = receipt.outcome();
        let Outcome::Refused { violations, .. } = known.clone() else { return Err(error("the drop was not refused")) };
        let refused = Refused { contract: shape.get().contract.to_string(), violations };
        new!(py, "RefusedError", refused.to_string(), outcome(py, known, receipt.drop_id())?)
    }

    fn cancel(&self) -> PyResult<()> {
        let state = self.state.get()?;
        match &state.question {
            Some(Question { question, .. }) => question.cancel(),
            None => state.receipt.cancel(),
        }
        Ok(())
    }
}

//! What the door gives for each drop or request.

use parking_lot::Mutex;
use std::task::Waker;
use std::time::Duration;

use dropgate_consumer::{AnyQuestion, Ending};
use dropgate_producer::waiting::block;
use dropgate_producer::{Outcome, PendingSend, Receipt};
use dropgate_schemas::{Judge, Limits};
use pyo3::prelude::*;

use crate::bell::Bell;
use crate::fork::OwnProcess;
use crate::results::{Object, duration, new, outcome, refusal};
use crate::shape::Shape;

struct State {
    receipt: Receipt,
    question: Option<(AnyQuestion, Py<Shape>)>,
    /// Only for a drop that did not leave at once.
    departure: Option<Box<Mutex<PendingSend>>>,
}

impl State {
    fn has_ended(&self, waker: &Waker) -> bool {
        self.question.as_ref().map_or_else(|| self.receipt.is_final(waker), |(question, _)| question.has_ended(waker))
    }
}

#[pyclass(frozen, module = "dropgate._native")]
pub struct Ticket {
    state: OwnProcess<State>,
    #[pyo3(get)]
    has_left: bool,
}

impl Ticket {
    /// A refusal at the door is raised, unless it is a question's ending.
    pub fn issue(
        py: Python<'_>,
        mut departure: PendingSend,
        question: Option<(AnyQuestion, Py<Shape>)>,
    ) -> PyResult<Self> {
        let has_left = departure.advance(Duration::ZERO);
        if has_left && question.is_none() {
            drop(departure.admitted().map_err(|refused| refusal(py, refused))?);
        }
        let state = State {
            receipt: departure.receipt(),
            question,
            departure: (!has_left).then(|| Box::new(departure.into())),
        };
        Ok(Self { state: OwnProcess::new(state), has_left })
    }
}

#[pymethods]
impl Ticket {
    #[getter]
    fn drop_id(&self) -> PyResult<Option<&str>> {
        Ok(self.state.get()?.receipt.drop_id())
    }

    fn advance(&self, py: Python<'_>, seconds: f64) -> PyResult<bool> {
        let State { departure: Some(departure), question, .. } = self.state.get()? else { return Ok(true) };
        let said = py.detach(|| {
            let mut departure = departure.lock();
            departure.advance(duration(seconds)).then(|| departure.admitted().err())
        });
        match said {
            Some(Some(refused)) if question.is_none() => Err(refusal(py, refused)),
            said => Ok(said.is_some()),
        }
    }

    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<bool> {
        let state = self.state.get()?;
        let wait = |time| block(time, |waker| state.has_ended(waker).then_some(())).is_some();
        Ok(wait(Duration::ZERO) || seconds > 0.0 && py.detach(|| wait(duration(seconds))))
    }

    fn watch(&self, bell: &Bell, number: u64) -> PyResult<bool> {
        Ok(self.state.get()?.has_ended(&bell.waker(number)))
    }

    fn result<'py>(&self, py: Python<'py>) -> Object<'py> {
        let State { receipt, question, .. } = self.state.get()?;
        let outcome = |known| outcome(py, known, receipt.drop_id());
        let Some((question, reply)) = question else { return outcome(receipt.outcome()) };
        match question.ending() {
            // It has been decoded within the project's limits already.
            Ending::Answered(selected) => {
                new!(py, "Answered", reply.get().item(py, selected, &mut Judge::new(Limits::CEILING))?)
            }
            Ending::Refused { by, origin, violations } => outcome(Outcome::Refused { by, origin, violations }),
            Ending::TimedOut { request } => new!(py, "TimedOut", outcome(request)?),
            Ending::Cancelled => outcome(Outcome::Cancelled { retry_safe: false }),
        }
    }

    fn cancel(&self) -> PyResult<()> {
        let State { receipt, question, .. } = self.state.get()?;
        question.as_ref().map_or_else(|| receipt.cancel(), |(question, _)| question.cancel());
        Ok(())
    }
}

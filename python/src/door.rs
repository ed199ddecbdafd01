//! The door, and what it gives for each drop or request.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::task::Waker;
use std::time::Duration;

use dropgate_consumer::{AnyQuestion, Ending, Replies};
use dropgate_producer::waiting::block;
use dropgate_producer::{AnyDoor, Departure, Draft, OpenError, Outcome, Receipt, Run, Sending};
use dropgate_schemas::{Judge, Limits};
use pyo3::prelude::*;

use crate::bell::Bell;
use crate::client::Client;
use crate::fork::OwnProcess;
use crate::results::{Object, duration, error, new, outcome, refusal};
use crate::shape::Shape;

#[derive(FromPyObject)]
struct PythonRun {
    agent: String,
    run_id: String,
    attempt: Option<i32>,
}

#[pyclass(frozen, module = "dropgate._native")]
pub struct Door {
    door: OwnProcess<(AnyDoor, Option<Replies>)>,
    shape: Py<Shape>,
    /// With it, each drop is a request.
    reply: Option<Py<Shape>>,
    run: Run,
    is_closed: AtomicBool,
}

#[pymethods]
impl Door {
    #[new]
    fn new(
        py: Python<'_>,
        client: &Client,
        shape: Py<Shape>,
        reply: Option<Py<Shape>>,
        run: PythonRun,
        stamp: &str,
    ) -> PyResult<Self> {
        let (client, PythonRun { agent, run_id, attempt }) = (client.0.get()?, run);
        let run = Run { agent, run_id, attempt, stamp: serde_json::from_str(stamp).map_err(error)? };
        let door = py.detach(|| -> Result<_, OpenError> {
            let listen = |reply: &Py<Shape>| Replies::listen(client, client.contract_like(&reply.get().contract)?);
            Ok((
                AnyDoor::open(client, client.contract_like(&shape.get().contract)?)?,
                reply.as_ref().map(listen).transpose()?,
            ))
        });
        Ok(Self { door: OwnProcess::new(door.map_err(error)?), shape, reply, run, is_closed: false.into() })
    }

    fn depart(
        &self,
        body: &Bound<'_, PyAny>,
        stamp: Option<&Bound<'_, PyAny>>,
        key: Option<&[u8]>,
        idempotency_key: Option<&str>,
    ) -> PyResult<Ticket> {
        let ((door, replies), py) = (self.door.get()?, body.py());
        let draft = self.shape.get().json_of(body, stamp)?.map_or_else(Draft::Unreadable, Draft::Typed);
        // No Python code runs from here on, so another thread cannot close the door before the drop is queued.
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(error("the door is closed"));
        }
        let mut departure = door.depart(&self.run, draft, Sending { key, idempotency_key, ..Sending::default() });
        let question = replies
            .as_ref()
            .zip(self.reply.as_ref())
            .map(|(replies, reply)| (replies.expect(&departure), reply.clone_ref(py)));
        let has_left = departure.advance(Duration::ZERO);
        if has_left && question.is_none() {
            drop(departure.admitted().map_err(|refused| refusal(py, refused))?);
        }
        let state = State {
            receipt: departure.receipt(),
            question,
            departure: (!has_left).then(|| Box::new(departure.into())),
        };
        Ok(Ticket { state: OwnProcess::new(state), has_left })
    }

    fn shut(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    fn drain(&self, py: Python<'_>, seconds: f64) -> PyResult<bool> {
        let (door, _) = self.door.get()?;
        Ok(py.detach(|| door.drain(duration(seconds))))
    }

    fn check_staged(&self, py: Python<'_>) -> PyResult<()> {
        let (door, _) = self.door.get()?;
        py.detach(|| door.flush(Duration::ZERO))
            .map_err(|unstaged| error(format_args!("{}: {unstaged}", door.contract())))
    }
}

struct State {
    receipt: Receipt,
    question: Option<(AnyQuestion, Py<Shape>)>,
    /// Only for a drop that did not leave at once.
    departure: Option<Box<Mutex<Departure>>>,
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

#[pymethods]
impl Ticket {
    #[getter]
    fn drop_id(&self) -> PyResult<Option<&str>> {
        Ok(self.state.get()?.receipt.drop_id())
    }

    fn advance(&self, py: Python<'_>, seconds: f64) -> PyResult<bool> {
        let State { departure: Some(departure), question, .. } = self.state.get()? else { return Ok(true) };
        let said = py.detach(|| {
            let mut departure = departure.lock().unwrap_or_else(PoisonError::into_inner);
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

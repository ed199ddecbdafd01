//! The door, for drops and for requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dropgate_consumer::Replies;
use dropgate_producer::{AnyDoor, Cause, DoorCounter, Draft, KeyScope, Run, Sending};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::client::Client;
use crate::fork::OwnProcess;
use crate::handle::{Handle, Question};
use crate::opening::interruptibly;
use crate::place;
use crate::results::{duration, error};
use crate::shape::Shape;

/// The shape, the stamp and the place of a drop that was read.
type PythonCause<'py> = (Py<Shape>, Bound<'py, PyAny>, Bound<'py, PyAny>);

#[derive(FromPyObject)]
struct PythonRun {
    agent: String,
    run_id: String,
    attempt: Option<i32>,
    #[pyo3(attribute("_key_scope"))]
    key_scope: Option<String>,
}

/// The parts of a door that own threads.
struct Clients {
    door: AnyDoor,
    /// Only for an asker.
    replies: Option<Replies>,
    /// Until the door is closed.
    counter: Mutex<Option<Arc<DoorCounter>>>,
}

#[pyclass(frozen, module = "dropgate._native")]
pub struct Door {
    clients: OwnProcess<Clients>,
    shape: Py<Shape>,
    /// Only for an asker, whose drops are requests.
    reply_shape: Option<Py<Shape>>,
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
        reply_shape: Option<Py<Shape>>,
        run: PythonRun,
        stamp: &str,
    ) -> PyResult<Self> {
        let client = client.0.get()?.clone();
        let PythonRun { agent, run_id, attempt, key_scope } = run;
        let key_scope = key_scope.map(|unique| KeyScope { run_id: run_id.clone(), unique });
        let run = Run { agent, run_id, attempt, stamp: serde_json::from_str(stamp).map_err(error)?, key_scope };
        let contract = shape.get().contract.clone();
        let reply_contract = reply_shape.as_ref().map(|shape| shape.get().contract.clone());
        let (door, replies) = interruptibly(py, move || {
            let door = AnyDoor::open_generated(&client, &contract)?;
            let replies = reply_contract.map(|reply| Replies::listen(&client, &reply)).transpose()?;
            Ok((door, replies))
        })?;
        let clients = Clients { counter: Some(door.count_refusals(&run)).into(), door, replies };
        Ok(Self { clients: OwnProcess::new(clients), shape, reply_shape, run, is_closed: false.into() })
    }

    fn publish(
        &self,
        body: &Bound<'_, PyAny>,
        stamp: Option<&Bound<'_, PyAny>>,
        key: Option<&[u8]>,
        idempotency_key: Option<&str>,
        cause: Option<PythonCause<'_>>,
        traceparent: Option<&str>,
    ) -> PyResult<Handle> {
        let py = body.py();
        let Clients { door, replies, .. } = self.clients.get()?;
        let draft = self.shape.get().json_of(body, stamp)?.map_or_else(Draft::Unreadable, Draft::Typed);
        let cause = cause
            .map(|(shape, stamp, place)| place::from_python(&place).map(|place| (shape, stamp, place)))
            .transpose()?;
        let cause = match &cause {
            Some((shape, stamp, place)) => {
                Some(Cause { contract: &shape.get().contract, stamp: shape.get().stamp_json(stamp)?, place })
            }
            None => None,
        };
        // No Python code runs from here on, so another thread cannot close the door before the drop is queued.
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(error("the door is closed"));
        }
        let pending = door.prepare(
            &self.run,
            draft,
            Sending { key, idempotency_key, cause: cause.as_ref(), traceparent, ..Sending::default() },
        );
        let question = match (replies, &self.reply_shape) {
            (Some(replies), Some(shape)) => {
                Some(Question { question: replies.expect(&pending), reply_shape: shape.clone_ref(py) })
            }
            _ => None,
        };
        Handle::send(py, pending, self.shape.clone_ref(py), question)
    }

    /// Makes every later publish fail. It does not flush.
    fn mark_closed(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        if let Ok(clients) = self.clients.get() {
            clients.counter.lock().take();
        }
    }

    fn flush(&self) -> PyResult<Flush> {
        let door = &self.clients.get()?.door;
        Ok(Flush { flush: door.flush(), contract: door.contract().to_string() })
    }
}

#[pyclass(frozen, module = "dropgate._native")]
pub struct Flush {
    flush: dropgate_producer::Flush,
    contract: String,
}

#[pymethods]
impl Flush {
    fn wait(&self, py: Python<'_>, seconds: f64) -> bool {
        py.detach(|| self.flush.wait(duration(seconds)))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.flush.finish(Duration::ZERO))
            .map_err(|unstaged| error(format_args!("{}: {unstaged}", self.contract)))
    }
}

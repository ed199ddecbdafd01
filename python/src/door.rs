//! The door, for drops and for requests.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dropgate_consumer::Replies;
use dropgate_producer::{AnyDoor, Draft, KeyScope, Run, Sending};
use pyo3::prelude::*;

use crate::client::Client;
use crate::fork::OwnProcess;
use crate::opening::interruptibly;
use crate::results::{duration, error};
use crate::shape::Shape;
use crate::ticket::Ticket;

#[derive(FromPyObject)]
struct PythonRun {
    agent: String,
    run_id: String,
    attempt: Option<i32>,
    #[pyo3(attribute("_key_scope"))]
    key_scope: Option<String>,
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
        let (client, PythonRun { agent, run_id, attempt, key_scope }) = (client.0.get()?, run);
        let key_scope = key_scope.map(|unique| KeyScope { run_id: run_id.clone(), unique });
        let run = Run { agent, run_id, attempt, stamp: serde_json::from_str(stamp).map_err(error)?, key_scope };
        let in_folder = |shape: &Py<Shape>| client.contract_like(&shape.get().contract).cloned().map_err(error);
        let (contract, answer, client) =
            (in_folder(&shape)?, reply.as_ref().map(in_folder).transpose()?, client.clone());
        let door = interruptibly(py, move || {
            Ok((
                AnyDoor::open(&client, &contract)?,
                answer.map(|answer| Replies::listen(&client, &answer)).transpose()?,
            ))
        })?;
        Ok(Self { door: OwnProcess::new(door), shape, reply, run, is_closed: false.into() })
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
        let departure = door.depart(&self.run, draft, Sending { key, idempotency_key, ..Sending::default() });
        let question = replies
            .as_ref()
            .zip(self.reply.as_ref())
            .map(|(replies, reply)| (replies.expect(&departure), reply.clone_ref(py)));
        Ticket::issue(py, departure, question)
    }

    fn shut(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    fn flush(&self) -> PyResult<Flush> {
        let (door, _) = self.door.get()?;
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

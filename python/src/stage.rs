//! The stage, and one run of its handler.

use dropgate_consumer::stage::{AnyStage, AnyTask, Event, Failure, OutputOptions, Settings, StageOptions, TaskEnding};
use dropgate_consumer::{PublishError, StageCounts};
use dropgate_producer::{Code, Draft, Violation};
use dropgate_schemas::{Judge, Limits};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::client::Client;
use crate::fork::OwnProcess;
use crate::opening::interruptibly;
use crate::results::{duration, error, new, refusal, violations};
use crate::shape::Shape;
use crate::wakeup_socket::WakeupSocket;

/// `concurrency`, `attempts`, `timeout`, `backoff`, `grace` and `id`.
type Options = (usize, u32, f64, f64, f64, Option<String>);

/// The tasks to start, the ids of those to cancel, and the counts if the stage has ended.
type Events<'py> = (Vec<Task>, Vec<u64>, Option<Bound<'py, PyAny>>);

#[pyclass(frozen, module = "dropgate._native")]
pub struct Stage {
    stage: OwnProcess<AnyStage>,
    shape: Py<Shape>,
    events: Mutex<Vec<Event>>,
}

#[pymethods]
impl Stage {
    #[new]
    fn new(
        py: Python<'_>,
        client: &Client,
        shape: Py<Shape>,
        name: &str,
        options: Options,
        until_drained: bool,
    ) -> PyResult<Self> {
        let (concurrency, attempts, timeout, backoff, grace, id) = options;
        let [timeout, backoff, grace] = [timeout, backoff, grace].map(duration);
        let options =
            StageOptions { settings: Settings { concurrency, attempts, timeout, backoff, grace }, id, until_drained };
        let client = client.0.get()?.clone();
        let name = name.to_owned();
        let contract = shape.get().contract.clone();
        let stage =
            interruptibly(py, move || Ok(AnyStage::start(&client, &contract, &name, options)))?.map_err(error)?;
        Ok(Self { stage: OwnProcess::new(stage), shape, events: Mutex::default() })
    }

    #[getter]
    fn trouble(&self) -> PyResult<Option<String>> {
        Ok(self.stage.get()?.trouble())
    }

    /// True if there are events to take. If not, the next wakes `waiter_id` through the socket.
    fn poll(&self, socket: &WakeupSocket, waiter_id: u64) -> PyResult<bool> {
        Ok(self.stage.get()?.poll_events(&socket.waker(waiter_id), &mut self.events.lock()).is_ready())
    }

    fn take_events<'py>(&self, py: Python<'py>) -> PyResult<Events<'py>> {
        let (mut started, mut cancelled, mut counts) = Events::default();
        let events = std::mem::take(&mut *self.events.lock());
        for event in events {
            match event {
                Event::Start(task) => {
                    started.push(Task { task: OwnProcess::new(task), shape: self.shape.clone_ref(py) });
                }
                Event::Cancel(id) => cancelled.push(id),
                Event::Ended(result) => {
                    let StageCounts { done, failures, set_aside, .. } = result.map_err(error)?;
                    counts = Some(new!(py, "StageCounts", done, failures, set_aside)?);
                }
            }
        }
        Ok((started, cancelled, counts))
    }

    fn stop(&self) -> PyResult<()> {
        self.stage.get().map(AnyStage::stop)
    }

    /// Stops it with no grace.
    fn abandon(&self) -> PyResult<()> {
        self.stop().and_then(|()| self.stop())
    }
}

#[derive(FromPyObject)]
struct PythonViolation {
    code: String,
    path: String,
    message: String,
    rule: Option<String>,
    fields: Vec<String>,
}

#[pyclass(frozen, module = "dropgate._native")]
pub struct Task {
    task: OwnProcess<AnyTask>,
    shape: Py<Shape>,
}

#[pymethods]
impl Task {
    #[getter]
    fn id(&self) -> PyResult<u64> {
        self.task.get().map(AnyTask::id)
    }

    #[getter]
    fn attempt(&self) -> PyResult<u32> {
        self.task.get().map(AnyTask::attempt)
    }

    #[getter]
    fn is_sensitive(&self) -> PyResult<bool> {
        self.task.get().map(AnyTask::is_sensitive)
    }

    #[getter]
    fn violations<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        violations(py, self.task.get()?.violations().to_vec())
    }

    /// The drop. One that does not fit its class is set aside, and gives `None`.
    fn take_drop<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let task = self.task.get()?;
        // The record has been decoded already, within the limits that apply to it.
        match self.shape.get().drop_of(py, task.selected(), &mut Judge::new(Limits::CEILING))? {
            Ok(drop) => Ok(Some(drop)),
            Err(reason) => {
                task.finish(TaskEnding::Failed(Failure::new(Code::Unreadable, reason)));
                Ok(None)
            }
        }
    }

    fn publish(
        &self,
        shape: &Shape,
        body: &Bound<'_, PyAny>,
        key: Option<&[u8]>,
        route: Option<&str>,
        traceparent: Option<&str>,
    ) -> PyResult<()> {
        let draft = shape.json_of(body, None)?.map_or_else(Draft::Unreadable, Draft::Typed);
        match self.task.get()?.publish(&shape.contract, draft, OutputOptions { route, key, traceparent }) {
            Err(PublishError::Refused(refused)) => Err(refusal(body.py(), refused)),
            published => published.map_err(error),
        }
    }

    fn succeed(&self) -> PyResult<()> {
        self.task.get().map(|task| task.finish(TaskEnding::Returned))
    }

    fn fail(
        &self,
        error_type: &str,
        text: &[u8],
        violations: Vec<PythonViolation>,
        is_transient: bool,
    ) -> PyResult<()> {
        let text = String::from_utf8_lossy(text).into();
        let violation = |PythonViolation { code, path, message, rule, fields }| Violation {
            code: code.parse().unwrap_or(Code::InvalidValue),
            path,
            rule,
            fields,
            message,
        };
        let failure = if violations.is_empty() {
            Failure { is_transient, ..Failure::of_error(format!("the handler raised {error_type}"), text) }
        } else {
            Failure::of_refusal(violations.into_iter().map(violation).collect(), text)
        };
        self.task.get().map(|task| task.finish(TaskEnding::Failed(failure)))
    }

    fn retry_later(&self, seconds: f64) -> PyResult<()> {
        self.task.get().map(|task| task.finish(TaskEnding::RetryLater(duration(seconds))))
    }
}

//! One run of a handler: its drop, and the outputs that it has published.

use std::sync::Arc;
use std::time::Duration;

use dropgate_producer::{Cause, Draft, Refused, Sending};
use dropgate_schemas::{Code, Contract, Json, Limits, Sensitive, Violation};
use parking_lot::Mutex;

use super::core::{Failure, HandlerEnding, Task, TaskId};
use super::error::PublishError;
use super::shared::{Input, Output, Shared};
use crate::selected::Selected;

/// One run's outputs share a transaction, which must end within seconds.
const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// What an output costs beside its bytes.
const OUTPUT_OVERHEAD: usize = 256;

#[derive(Clone, Copy, Default)]
pub struct OutputOptions<'a> {
    pub route: Option<&'a str>,
    /// These two replace the input's.
    pub key: Option<&'a [u8]>,
    pub traceparent: Option<&'a str>,
}

/// The way in which a handler has ended.
pub enum TaskEnding {
    Returned,
    Failed(Failure),
    RetryLater(Duration),
}

impl Failure {
    /// The failure of a handler that has ended with an error. `message` must not quote a value, as `error` may.
    pub fn of_error(message: impl Into<String>, error: String) -> Self {
        Self { error, ..Self::new(Code::HandlerFailed, message) }
    }

    /// The failure of a handler whose output was refused. A path may have a map's keys, so only `error` has it.
    /// The letter names the rule.
    pub fn of_refusal(violations: Vec<Violation>, error: String) -> Self {
        let first = violations.first().map(|first| Violation::new(first.code, "", &first.message));
        let message =
            format!("an output was refused{}", first.map(|first| format!(", with {first}")).unwrap_or_default());
        Self { violations, ..Self::of_error(message, error) }
    }
}

#[derive(Default)]
struct Published {
    outputs: Vec<Output>,
    bytes: usize,
}

pub struct AnyTask {
    shared: Arc<Shared>,
    task: Task<Input>,
    /// `None` once the handler has ended.
    published: Mutex<Option<Published>>,
}

impl AnyTask {
    pub(super) fn new(shared: Arc<Shared>, task: Task<Input>) -> Self {
        Self { shared, task, published: Some(Published::default()).into() }
    }

    pub fn id(&self) -> TaskId {
        self.task.id
    }

    /// The drop, which has a datum.
    pub fn selected(&self) -> &Selected {
        &self.task.input.selected
    }

    /// Whether the drop's contract has a sensitive field. A handler's error may quote it, and must then stay out of logs.
    pub fn is_sensitive(&self) -> bool {
        self.shared.contract.schema.plan().has_sensitive_fields()
    }

    /// A handler's error as a log may have it.
    pub fn loggable<'e>(&self, error: &'e str) -> &'e str {
        if self.is_sensitive() { Sensitive::MASK } else { error }
    }

    /// From 1.
    pub fn attempt(&self) -> u32 {
        self.task.attempt
    }

    /// Those of the output whose refusal has failed the last attempt.
    pub fn violations(&self) -> &[Violation] {
        self.task.last_failure.as_ref().map_or(&[], |failure| &failure.violations)
    }

    /// Stamps and judges an output, and keeps it for the commit. It never waits. `generated` must live as long as the stage.
    pub fn publish(
        &self,
        generated: &Contract,
        draft: Draft<'_>,
        options: OutputOptions<'_>,
    ) -> Result<(), PublishError> {
        let refused = |violation| Refused { contract: generated.to_string(), violations: vec![violation] };
        let Shared { contract, run, .. } = &*self.shared;
        let Input { selected, stamp_json, .. } = &*self.task.input;
        let stamp = match &stamp_json[..] {
            [] => Json::Null,
            text => Json::parse(text, &Limits::CEILING).map_err(|error| refused(error.into()))?,
        };
        let cause = Cause { contract, stamp, place: &selected.place };
        let sending =
            Sending { key: options.key, traceparent: options.traceparent, cause: Some(&cause), ..Sending::default() };
        let later_run =
            (self.attempt() > 1).then(|| run.clone().attempt(self.attempt().try_into().unwrap_or(i32::MAX)));
        let door = self.shared.door(generated, options.route)?;
        let run = later_run.as_ref().unwrap_or(run);
        let record =
            door.seal(run, draft, sending).inspect_err(|refused| door.report_refusal(run, &refused.violations))?;

        let mut published = self.published.lock();
        let published = published.as_mut().ok_or(PublishError::Ended)?;
        let bytes = published.bytes + record.size() + OUTPUT_OVERHEAD;
        if bytes > MAX_OUTPUT_BYTES {
            let message = format!("needs a handler's outputs to have at most {} MiB together", MAX_OUTPUT_BYTES >> 20);
            return Err(refused(Violation::new(Code::LimitExceeded, "", message)).into());
        }
        published.bytes = bytes;
        // Most handlers have one output, and a first push would make room for four.
        published.outputs.reserve_exact(usize::from(published.outputs.is_empty()));
        published.outputs.push(Output { door, record });
        Ok(())
    }

    /// Ends the task. Its outputs count only if the handler has returned, and only the first call counts.
    pub fn finish(&self, ending: TaskEnding) {
        let Some(Published { outputs, bytes }) = self.published.lock().take() else { return };
        let ending = match ending {
            TaskEnding::Returned => HandlerEnding::Done { outputs, bytes },
            TaskEnding::Failed(failure) => HandlerEnding::Failed(failure),
            TaskEnding::RetryLater(wait) => HandlerEnding::RetryLater(wait),
        };
        let mut state = self.shared.state.lock();
        let now = self.shared.now();
        state.engine.finish(self.task.id, ending, now);
        state.wake_driver_if(|driver, engine| !driver.has_outcomes || engine.is_idle() || engine.is_closing());
        state.wake_face_if_due(now);
    }
}

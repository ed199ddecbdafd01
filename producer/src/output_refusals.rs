//! Reporting the refusals of a stage's outputs. A thread does it, since a handler must not wait for Kafka.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use dropgate_schemas::{Contract, Violation};

use crate::flush::REPORT_TIMEOUT;
use crate::refusals::RefusalReporter;
use crate::run::Run;
use crate::waiting::{Watched, block_until};

/// The number of reports that may wait for the door to open.
const MAX_QUEUED: usize = 1000;

/// What the thread needs of the door that has refused.
pub(crate) trait RefusingDoor: Send + Sync {
    fn contract(&self) -> &Contract;

    /// It waits for Kafka.
    fn open_reporter(&self) -> anyhow::Result<RefusalReporter>;
}

pub(crate) struct OutputRefusal {
    pub door: Arc<dyn RefusingDoor>,
    pub run: Run,
    pub violations: Vec<Violation>,
}

/// The queue of one door's reports. Its thread ends when it is dropped.
pub(crate) struct ReportQueue {
    sender: SyncSender<OutputRefusal>,
    /// The number of reports that are queued, or have no delivery report yet.
    unanswered: Arc<Watched<usize>>,
}

impl ReportQueue {
    pub fn start() -> Self {
        let (sender, refusals) = sync_channel(MAX_QUEUED);
        let unanswered = Arc::<Watched<usize>>::default();
        let counter = unanswered.clone();
        if let Err(cause) = thread::Builder::new().name("refusals".into()).spawn(move || report_all(refusals, &counter))
        {
            tracing::warn!(%cause, "refusals of the stage's outputs will not be reported");
        }
        Self { sender, unanswered }
    }

    /// A report that finds the queue full is lost. The handler has the refusal itself.
    pub fn push(&self, refusal: OutputRefusal) {
        self.unanswered.with(|count| *count += 1);
        if self.sender.try_send(refusal).is_err() {
            self.unanswered.change(|count| *count -= 1);
        }
    }

    pub fn flush(&self) {
        block_until(REPORT_TIMEOUT, |waker| self.unanswered.poll_until(waker, |count| *count == 0));
    }
}

fn report_all(refusals: Receiver<OutputRefusal>, unanswered: &Arc<Watched<usize>>) {
    let mut reporter = None;
    for OutputRefusal { door, run, violations } in refusals {
        if reporter.is_none() {
            reporter =
                door.open_reporter().inspect_err(|cause| tracing::debug!(%cause, "a refusal is not reported")).ok();
        }
        if let Some(reporter) = &reporter {
            reporter.report(door.contract(), &run, &violations, unanswered);
        }
        unanswered.change(|count| *count -= 1);
    }
}

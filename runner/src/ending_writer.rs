//! The one place where an ending is written.

use dropgate_producer::built_in::{DoorReturn, Ending};

use crate::Plan;
use crate::publisher::EventPublisher;
use crate::relay::{self, Relay};
use crate::runs_dir::{RESULT, RunFolder, write_atomically};
use crate::spool::RunEvent;

const MAX_REASON_BYTES: usize = 4000;

/// The destinations of an ending, as far as the run has got to open them.
#[derive(Default)]
pub struct EndingWriter {
    pub folder: Option<RunFolder>,
    pub relay: Option<Relay>,
    pub publisher: Option<EventPublisher>,
}

impl EndingWriter {
    /// Returns the ending that every destination got, which is `infra_failed` if the result's file cannot be written.
    pub fn write(self, plan: &Plan, mut result: DoorReturn) -> Ending {
        result.reason.truncate(result.reason.floor_char_boundary(MAX_REASON_BYTES));
        result.folder = self.folder.as_ref().map(|folder| folder.path.to_string_lossy().into());
        // It is spooled first, so that a death between the two writes cannot keep it from the bus.
        let mut event = RunEvent::new(&plan.run, &result);
        let mut spooled = event.spool(&plan.runs_dir);
        if let Some(path) = self.folder.as_ref().map(|folder| folder.path.join(RESULT))
            && let Err(error) = write_atomically(&path, &event.line)
        {
            event.unspool();
            result.ending = Ending::InfraFailed;
            result.reason = format!("cannot write {}: {error}; before that, {}", path.display(), result.reason);
            result.violations.clear();
            event = RunEvent::new(&plan.run, &result);
            spooled = event.spool(&plan.runs_dir);
        }

        // The bus does not wait for stdout, whose reader may be slow.
        let line = event.line.clone();
        let delivery = self.publisher.map(|publisher| publisher.send_last(event));
        let line_break = if self.relay.is_some_and(Relay::finish) { "\n" } else { "" };
        relay::write_stdout(format!("{line_break}{line}\n").as_bytes());
        if let Some(delivery) = delivery
            && let Err(cause) = delivery.wait()
        {
            relay::warn(&match spooled {
                Ok(()) => format!("the ending waits on disk for the next run or `dropgate runs flush`: {cause}"),
                Err(error) => format!("the ending has not reached the bus ({cause}), and cannot wait on disk: {error}"),
            });
        }
        result.ending
    }
}

//! The one place where an ending is written.

use dropgate_producer::built_in::{DoorReturn, Ending};

use crate::Plan;
use crate::publisher::EventPublisher;
use crate::relay::{self, Relay};
use crate::runs_dir::{RESULT, RunFolder, write_whole};
use crate::spool::RunEvent;

const MAX_REASON_BYTES: usize = 4000;

/// The channels that an ending has.
#[derive(Default)]
pub struct EndingWriter {
    pub folder: Option<RunFolder>,
    pub relay: Option<Relay>,
    pub publisher: Option<EventPublisher>,
}

impl EndingWriter {
    /// Gives the word that every channel got.
    pub fn write(self, plan: &Plan, mut value: DoorReturn) -> Ending {
        value.reason.truncate(value.reason.floor_char_boundary(MAX_REASON_BYTES));
        value.folder = self.folder.as_ref().map(|folder| folder.path.to_string_lossy().into());
        // Spooled first, so that a death between the two writes cannot keep it from the bus.
        let spooled = |value: &DoorReturn| {
            let mut event = RunEvent::new(&plan.run, value);
            (event.spool(&plan.runs_dir), event)
        };
        let (mut is_on_disk, mut event) = spooled(&value);
        if let Some(path) = self.folder.as_ref().map(|folder| folder.path.join(RESULT))
            && let Err(error) = write_whole(&path, &event.line)
        {
            event.unspool();
            let reason = format!("cannot write {}: {error}; before that, {}", path.display(), value.reason);
            value = DoorReturn { ending: Ending::InfraFailed, reason, violations: Vec::new(), ..value };
            (is_on_disk, event) = spooled(&value);
        }
        // The bus does not wait for stdout, whose reader may be slow.
        let line = event.line.clone();
        let sent = self.publisher.map(|publisher| publisher.finish(event));
        let line_break = if self.relay.is_some_and(Relay::finish) { "\n" } else { "" };
        relay::write_out(format!("{line_break}{line}\n").as_bytes());
        match (sent.map(|wait| wait()), is_on_disk) {
            (Some(Err(cause)), Ok(())) => {
                relay::remark(&format!("the ending waits on disk for the next run or `dropgate runs flush`: {cause:#}"))
            }
            (Some(Err(cause)), Err(error)) => relay::remark(&format!(
                "the ending has not reached the bus ({cause:#}), and cannot wait on disk: {error}"
            )),
            _ => {}
        }
        value.ending
    }
}

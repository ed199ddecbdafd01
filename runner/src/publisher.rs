//! Sends run events to the staging topic of the route `dropgate`, where the gate judges them like any drop.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use dropgate_bus::{BusError, Project, RegistryError};
use dropgate_producer::{Batch, DatumWriter, NotStaged};
use dropgate_schemas::typed::parse_drop;
use dropgate_schemas::{Judge, Violation};

use crate::RunsDir;
use crate::spool::{self, RunEvent};

/// The time for which a run that has ended waits for a bus that neither answers nor refuses.
const ENDING_TIMEOUT: Duration = Duration::from_secs(2);
/// The time for which it then goes on with the events that earlier runs have left.
const BACKLOG_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// Each event of a batch holds a file open.
const MAX_BATCH: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    #[error(transparent)]
    Bus(#[from] BusError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    Spool(#[from] io::Error),
    #[error("{} is damaged; mend or delete it: {violation}", .path.display())]
    Damaged { path: PathBuf, violation: Box<Violation> },
    #[error(transparent)]
    NotStaged(#[from] NotStaged),
    #[error("the bus does not answer")]
    TimedOut,
}

struct Connection<'a> {
    project: &'a Project,
    writer: DatumWriter<'a>,
}

impl<'a> Connection<'a> {
    fn open(project: &'a Project) -> Result<Self, PublishError> {
        dropgate_bus::require_listening(&project.config)?;
        Ok(Self { project, writer: DatumWriter::open(project, &project.config.routes[0])? })
    }

    /// Calls `on_sent` for each event that a broker has taken, and leaves the others in the list.
    fn send(&mut self, events: &mut Vec<RunEvent>, mut on_sent: impl FnMut(RunEvent)) -> Result<(), PublishError> {
        let batch = Batch::default();
        let mut judge = Judge::default();
        let mut failure = None;
        for (index, event) in events.iter().enumerate() {
            let datum = match parse_drop(event.contract, &event.line, &mut judge) {
                Ok(datum) => datum,
                Err(mut violations) => {
                    let path = event.path().unwrap_or("an event".as_ref()).into();
                    failure = Some(PublishError::Damaged { path, violation: violations.remove(0).into() });
                    continue;
                }
            };
            // An event with a file is sent again if this process dies before it has deleted the file.
            let may_be_resent = event.path().is_some();
            self.writer.send(&batch, index, event.contract, &datum, may_be_resent)?;
        }
        let mut unsent: Vec<_> = events.drain(..).map(Some).collect();
        for (index, result) in batch.results() {
            match result {
                Ok(()) => on_sent(unsent[index].take().expect("each event has one result")),
                Err(cause) => failure = Some(cause.into()),
            }
        }
        events.extend(unsent.into_iter().flatten());
        failure.map_or(Ok(()), Err)
    }

    /// Sends the spooled events. One that cannot be sent holds up no other, but a batch of which none goes ends it.
    fn send_spooled(&mut self, runs_dir: &RunsDir) -> Result<u64, PublishError> {
        // The embedded broker forgets all, so it is no place for the only copy.
        let is_durable = self.project.config.backend.is_durable;
        let mut sent = 0;
        let mut first_failure = None;
        for paths in spool::waiting(runs_dir)?.chunks(MAX_BATCH) {
            let sent_before = sent;
            let mut events = paths.iter().filter_map(|path| RunEvent::take(path)).collect();
            let result = self.send(&mut events, |mut event| {
                sent += 1;
                if is_durable {
                    event.unspool();
                }
            });
            if let Err(error) = result {
                if sent == sent_before {
                    return Err(error);
                }
                first_failure.get_or_insert(error);
            }
        }
        first_failure.map_or(Ok(sent), Err)
    }
}

/// Sends all events that wait on disk, and returns their number.
pub fn flush(runs_dir: &RunsDir, project: &Project) -> Result<u64, PublishError> {
    if spool::waiting(runs_dir)?.is_empty() { Ok(0) } else { Connection::open(project)?.send_spooled(runs_dir) }
}

/// A sender of one run's events. It has a thread of its own, so that no bus can hold up the run.
pub struct EventPublisher {
    queue: mpsc::Sender<RunEvent>,
    last_delivery: LastDelivery,
}

impl EventPublisher {
    pub fn start(project: Project, runs_dir: RunsDir) -> Self {
        let (queue, events) = mpsc::channel();
        let (result_sender, result) = mpsc::channel();
        // Without a thread, the events stay on disk and `LastDelivery::wait` says so.
        let _ = std::thread::Builder::new().spawn(move || publish(&project, &runs_dir, &events, &result_sender));
        Self { queue, last_delivery: LastDelivery { result } }
    }

    pub fn send(&self, event: RunEvent) {
        // This fails only without a thread.
        let _ = self.queue.send(event);
    }

    pub fn send_last(self, event: RunEvent) -> LastDelivery {
        self.send(event);
        self.last_delivery
    }
}

/// The pending result of sending a run's last event.
pub struct LastDelivery {
    result: Receiver<Result<(), PublishError>>,
}

impl LastDelivery {
    pub fn wait(self) -> Result<(), PublishError> {
        let result = self.result.recv_timeout(ENDING_TIMEOUT).map_err(|_| PublishError::TimedOut)?;
        // The channel closes when the backlog is sent. What is not sent by then waits for the next run.
        let _ = self.result.recv_timeout(BACKLOG_TIMEOUT);
        result
    }
}

fn publish(
    project: &Project,
    runs_dir: &RunsDir,
    queue: &Receiver<RunEvent>,
    last_result: &mpsc::Sender<Result<(), PublishError>>,
) {
    let mut connection = None;
    let mut unsent = Vec::<RunEvent>::new();
    let mut has_backlog = project.config.backend.is_durable;
    loop {
        let next = queue.recv_timeout(RETRY_INTERVAL);
        let is_last = matches!(next, Err(RecvTimeoutError::Disconnected));
        if let Ok(event) = next {
            // Heartbeats have no file, and one that was never sent is outdated by the next event.
            unsent.retain(|earlier| earlier.path().is_some());
            unsent.push(event);
        }
        let mut attempt = || {
            let connection = match &mut connection {
                Some(open) => open,
                none => none.insert(Connection::open(project)?),
            };
            connection.send(&mut unsent, |mut event| event.unspool())
        };
        let result = attempt();
        let is_bus_up = result.is_ok();
        if is_last {
            // The run may have stopped waiting.
            let _ = last_result.send(result);
        }
        if is_bus_up
            && has_backlog
            && let Some(connection) = &mut connection
        {
            has_backlog = connection.send_spooled(runs_dir).is_err();
        }
        if is_last {
            return;
        }
    }
}

//! Takes events to the staging topic of the route `dropgate`, where the gate judges them like any drop.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use dropgate_bus::{Delivery, Detached, ProducerRecord, Project, SchemaIds, Sender, TopicSettings};
use dropgate_schemas::typed::parse_drop;
use dropgate_schemas::{Judge, frame};

use crate::RunsDir;
use crate::spool::{self, RunEvent};

/// How long a run that has ended waits for a bus that neither answers nor refuses.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long it then goes on with what earlier runs have left.
const BACKLOG_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(10);
/// Each holds a file open.
const BATCH: usize = 200;

struct Connection<'a> {
    project: &'a Project,
    sender: Detached<Sender>,
    schema_ids: SchemaIds,
}

impl<'a> Connection<'a> {
    fn open(project: &'a Project) -> Result<Self> {
        dropgate_bus::require_listening(&project.config)?;
        let sender = Detached::new(Sender::open(&project.config, TopicSettings::default().batch_bytes())?);
        sender.look_up(&project.config.routes[0].staging)?;
        Ok(Self { project, sender, schema_ids: SchemaIds::default() })
    }

    /// Calls `sent` for each that a broker has taken, and leaves the others in the list.
    fn send(&mut self, events: &mut Vec<RunEvent>, mut sent: impl FnMut(RunEvent)) -> Result<()> {
        let (topic, (report, reports), mut judge) =
            (&self.project.config.routes[0].staging, mpsc::channel(), Judge::default());
        let mut failure = None;
        for (at, event) in events.iter().enumerate() {
            let id = self.schema_ids.of(&self.project.registry, event.contract, topic)?;
            let datum = match parse_drop(event.contract, &event.line, &mut judge) {
                Ok(datum) => datum,
                Err(violations) => {
                    let path = event.path().unwrap_or("a event".as_ref());
                    failure = Some(format!("{} is damaged; mend or delete it: {}", path.display(), violations[0]));
                    continue;
                }
            };
            let (key, value, report) = (judge.drop_id(event.contract, &datum), frame(id, &datum), report.clone());
            let parcel =
                ProducerRecord { topic, key: key.as_deref().map(str::as_bytes), value: Some(&value), token: None };
            if !self.sender.try_send(&parcel, move |delivery| report.send((at, delivery)).unwrap_or_default()) {
                failure = Some("the producer's queue is full".into());
            }
        }
        drop(report);
        let mut all: Vec<_> = events.drain(..).map(Some).collect();
        for (at, delivery) in reports {
            match delivery {
                Delivery::Stored(_) => all[at].take().into_iter().for_each(&mut sent),
                Delivery::TooLarge => failure = Some(format!("{topic} does not take a record of that size")),
                Delivery::Failed(cause) | Delivery::Unknown(cause) => failure = Some(format!("{topic}: {cause}")),
            }
        }
        events.extend(all.into_iter().flatten());
        failure.map_or(Ok(()), |failure| Err(anyhow!(failure)))
    }

    /// One that cannot be sent holds up no other, but a bus that takes none ends the attempt.
    fn send_waiting(&mut self, runs_dir: &RunsDir) -> Result<u64> {
        let (mut count, mut outcome) = (0, Ok(()));
        // The embedded broker forgets all, so it is no place for the only copy.
        let is_durable = self.project.config.backend.is_durable;
        for paths in spool::waiting(runs_dir)?.chunks(BATCH) {
            let before = count;
            let sent = self.send(&mut paths.iter().filter_map(|path| RunEvent::take(path)).collect(), |mut event| {
                count += 1;
                if is_durable {
                    event.unspool();
                }
            });
            match sent {
                Err(error) if count == before => return Err(error),
                sent => outcome = outcome.and(sent),
            }
        }
        outcome.map(|()| count)
    }
}

/// Sends all that waits on disk, and tells how many.
pub fn flush(runs_dir: &RunsDir, bus: &Project) -> Result<u64> {
    if spool::waiting(runs_dir)?.is_empty() { Ok(0) } else { Connection::open(bus)?.send_waiting(runs_dir) }
}

/// Works on a thread of its own, so that no bus can hold up a run.
pub struct EventPublisher {
    queue: mpsc::Sender<RunEvent>,
    last_word: Receiver<Result<()>>,
}

impl EventPublisher {
    pub fn start(bus: Project, runs_dir: RunsDir) -> Self {
        let ((queue, events), (tell, last_word)) = (mpsc::channel(), mpsc::channel());
        // If there is no thread, the events stay on disk and `finish` says so.
        std::thread::Builder::new().spawn(move || carry(&bus, &runs_dir, &events, &tell)).map(drop).unwrap_or_default();
        Self { queue, last_word }
    }

    pub fn send(&self, event: RunEvent) {
        self.queue.send(event).unwrap_or_default();
    }

    /// Sends the last event. Call what this gives to wait for it, briefly.
    pub fn finish(self, last: RunEvent) -> impl FnOnce() -> Result<()> {
        self.send(last);
        let last_word = self.last_word;
        move || {
            let Ok(outcome) = last_word.recv_timeout(PATIENCE) else { bail!("the bus does not answer") };
            _ = last_word.recv_timeout(BACKLOG_TIMEOUT);
            outcome
        }
    }
}

fn carry(bus: &Project, runs_dir: &RunsDir, events: &Receiver<RunEvent>, last_word: &mpsc::Sender<Result<()>>) {
    let (mut link, mut own, mut has_backlog) = (None, Vec::new(), bus.config.backend.is_durable);
    loop {
        let next = events.recv_timeout(RETRY);
        let is_last = matches!(next, Err(RecvTimeoutError::Disconnected));
        if let Ok(event) = next {
            // A sign of life that was never sent is outdated by the next.
            own.retain(|earlier: &RunEvent| earlier.path().is_some());
            own.push(event);
        }
        let mut attempt = || {
            let link = match &mut link {
                Some(open) => open,
                none => none.insert(Connection::open(bus)?),
            };
            link.send(&mut own, |mut event| event.unspool())
        };
        let outcome = attempt();
        let is_up = outcome.is_ok();
        if is_last {
            last_word.send(outcome).unwrap_or_default();
        }
        if let Some(link) = link.as_mut().filter(|_| is_up && has_backlog) {
            has_backlog = link.send_waiting(runs_dir).is_err();
        }
        if is_last {
            return;
        }
    }
}

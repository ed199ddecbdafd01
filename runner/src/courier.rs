//! Takes notices to the staging topic of the route `dropgate`, where the gate judges them like any drop.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use dropgate_bus::{Delivery, Detached, ProducerRecord, Project, SchemaIds, Sender, TopicSettings};
use dropgate_schemas::typed::parse_drop;
use dropgate_schemas::{Judge, frame};

use crate::Home;
use crate::spool::{self, Notice};

/// How long a run that has ended waits for a bus that neither answers nor refuses.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long it then goes on with what earlier runs have left.
const BACKLOG_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(10);
/// Each holds a file open.
const BATCH: usize = 200;

struct Link<'a> {
    project: &'a Project,
    sender: Detached<Sender>,
    schema_ids: SchemaIds,
}

impl<'a> Link<'a> {
    fn open(project: &'a Project) -> Result<Self> {
        dropgate_bus::require_listening(&project.config)?;
        let sender = Detached::new(Sender::open(&project.config, TopicSettings::default().batch_bytes())?);
        sender.look_up(&project.config.routes[0].staging)?;
        Ok(Self { project, sender, schema_ids: SchemaIds::default() })
    }

    /// Calls `sent` for each that a broker has taken, and leaves the others in the list.
    fn send(&mut self, notices: &mut Vec<Notice>, mut sent: impl FnMut(Notice)) -> Result<()> {
        let (topic, (report, reports), mut judge) =
            (&self.project.config.routes[0].staging, mpsc::channel(), Judge::default());
        let mut failure = None;
        for (at, notice) in notices.iter().enumerate() {
            let id = self.schema_ids.of(&self.project.registry, notice.contract, topic)?;
            let datum = match parse_drop(notice.contract, &notice.line, &mut judge) {
                Ok(datum) => datum,
                Err(violations) => {
                    let path = notice.path().unwrap_or("a notice".as_ref());
                    failure = Some(format!("{} is damaged; mend or delete it: {}", path.display(), violations[0]));
                    continue;
                }
            };
            let (key, value, report) = (judge.drop_id(notice.contract, &datum), frame(id, &datum), report.clone());
            let parcel =
                ProducerRecord { topic, key: key.as_deref().map(str::as_bytes), value: Some(&value), token: None };
            if !self.sender.try_send(&parcel, move |delivery| report.send((at, delivery)).unwrap_or_default()) {
                failure = Some("the producer's queue is full".into());
            }
        }
        drop(report);
        let mut all: Vec<_> = notices.drain(..).map(Some).collect();
        for (at, delivery) in reports {
            match delivery {
                Delivery::Stored(_) => all[at].take().into_iter().for_each(&mut sent),
                Delivery::TooLarge => failure = Some(format!("{topic} does not take a record of that size")),
                Delivery::Failed(cause) | Delivery::Unknown(cause) => failure = Some(format!("{topic}: {cause}")),
            }
        }
        notices.extend(all.into_iter().flatten());
        failure.map_or(Ok(()), |failure| Err(anyhow!(failure)))
    }

    /// One that cannot be sent holds up no other, but a bus that takes none ends the attempt.
    fn send_waiting(&mut self, home: &Home) -> Result<u64> {
        let (mut count, mut outcome) = (0, Ok(()));
        // The embedded broker forgets all, so it is no place for the only copy.
        let is_durable = self.project.config.backend.is_durable;
        for paths in spool::waiting(home)?.chunks(BATCH) {
            let before = count;
            let sent = self.send(&mut paths.iter().filter_map(|path| Notice::take(path)).collect(), |mut notice| {
                count += 1;
                if is_durable {
                    notice.unspool();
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
pub fn flush(home: &Home, bus: &Project) -> Result<u64> {
    if spool::waiting(home)?.is_empty() { Ok(0) } else { Link::open(bus)?.send_waiting(home) }
}

/// Works on a thread of its own, so that no bus can hold up a run.
pub struct EventPublisher {
    queue: mpsc::Sender<Notice>,
    last_word: Receiver<Result<()>>,
}

impl EventPublisher {
    pub fn start(bus: Project, home: Home) -> Self {
        let ((queue, notices), (tell, last_word)) = (mpsc::channel(), mpsc::channel());
        // If there is no thread, the notices stay on disk and `finish` says so.
        std::thread::Builder::new().spawn(move || carry(&bus, &home, &notices, &tell)).map(drop).unwrap_or_default();
        Self { queue, last_word }
    }

    pub fn send(&self, notice: Notice) {
        self.queue.send(notice).unwrap_or_default();
    }

    /// Sends the last notice. Call what this gives to wait for it, briefly.
    pub fn finish(self, last: Notice) -> impl FnOnce() -> Result<()> {
        self.send(last);
        let last_word = self.last_word;
        move || {
            let Ok(outcome) = last_word.recv_timeout(PATIENCE) else { bail!("the bus does not answer") };
            _ = last_word.recv_timeout(BACKLOG_TIMEOUT);
            outcome
        }
    }
}

fn carry(bus: &Project, home: &Home, notices: &Receiver<Notice>, last_word: &mpsc::Sender<Result<()>>) {
    let (mut link, mut own, mut has_backlog) = (None, Vec::new(), bus.config.backend.is_durable);
    loop {
        let next = notices.recv_timeout(RETRY);
        let is_last = matches!(next, Err(RecvTimeoutError::Disconnected));
        if let Ok(notice) = next {
            // A sign of life that was never sent is outdated by the next.
            own.retain(|earlier: &Notice| earlier.path().is_some());
            own.push(notice);
        }
        let mut attempt = || {
            let link = match &mut link {
                Some(open) => open,
                none => none.insert(Link::open(bus)?),
            };
            link.send(&mut own, |mut notice| notice.unspool())
        };
        let outcome = attempt();
        let is_up = outcome.is_ok();
        if is_last {
            last_word.send(outcome).unwrap_or_default();
        }
        if let Some(link) = link.as_mut().filter(|_| is_up && has_backlog) {
            has_backlog = link.send_waiting(home).is_err();
        }
        if is_last {
            return;
        }
    }
}

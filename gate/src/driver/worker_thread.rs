//! The loop that carries out one worker's actions, and tells it what happens.

use std::sync::Arc;
use std::time::Instant;

use dropgate_bus::{Project, Record, SendError, now_millis};

use super::background::Background;
use super::clients::Clients;
use super::lane::Lane;
use super::offsets::settled_offsets;
use super::slot::Heartbeat;
use crate::core::{Action, Event, Generation, Now, Topology, Worker, WorkerSettings};

/// A clock that is cheap enough to read for each record, and exact to a few milliseconds.
struct CoarseClock {
    start: Instant,
    coarse_start: coarsetime::Instant,
}

impl CoarseClock {
    #[inline]
    fn instant(&self) -> Instant {
        self.start + self.coarse_start.elapsed().into()
    }

    fn now(&self) -> Now {
        Now { instant: self.instant(), unix_millis: now_millis() }
    }
}

struct Driver<'a> {
    lane: &'a Arc<Lane>,
    heartbeat: Heartbeat<'a>,
    worker: Worker<Record>,
    clients: Clients<'a>,
    background: Background,
    clock: CoarseClock,
    /// The last of each that the worker has been given.
    project: Arc<Project>,
    topology: Arc<Topology>,
}

/// Returns when the gate stops, or when the watchdog has replaced this worker.
pub(super) fn run(lane: &Arc<Lane>, slot: usize, generation: Generation, settings: WorkerSettings) {
    let heartbeat = Heartbeat { slot: &lane.slots[slot], generation };
    let clock = CoarseClock { start: Instant::now(), coarse_start: coarsetime::Instant::now() };
    let project = lane.shared.project.load_full();
    let topology = lane.topology.load_full().expect("workers start after the first survey");
    let mut driver = Driver {
        worker: Worker::new(
            settings,
            project.clone(),
            topology.clone(),
            lane.keys.memory.clone(),
            heartbeat.slot.status(),
            clock.now(),
        ),
        clients: Clients::new(lane, heartbeat),
        background: Background::new(lane.clone()),
        lane,
        heartbeat,
        clock,
        project,
        topology,
    };
    loop {
        let Some(action) = driver.worker.next_action(driver.clock.instant()) else { continue };
        if matches!(action, Action::Exit) || heartbeat.beat().is_err() {
            return;
        }
        let answer = driver.perform(action);
        // The news comes first, because records that were just fetched may be of a contract that was just reloaded.
        driver.deliver_news();
        if let Some(answer) = answer {
            driver.worker.handle(answer, driver.clock.now());
        }
    }
}

impl Driver<'_> {
    fn perform(&mut self, action: Action) -> Option<Event<Record>> {
        let Lane { shared, route, .. } = &**self.lane;
        match action {
            Action::ReadSettledOffsets => return Some(Event::SettledOffsets(settled_offsets(self.lane).ok())),
            Action::LookUpSchema { id, delay } => return self.background.look_up_schema(id, delay),
            Action::ReadLedger => return self.background.read_ledger(),
            Action::ReadContracts => return self.background.read_contracts(),
            Action::AwaitKeys { wait, timeout } => {
                self.lane.keys.wait(wait, timeout);
                return Some(Event::KeysAwaited);
            }
            Action::Count(tally) => {
                self.lane.note_commit();
                shared.update_counts(|counts| tally.add_to(counts));
            }
            Action::Report(status) => self.heartbeat.report(status),
            Action::CloseQuestions(partitions) => self.lane.update_open_questions(|open| open.close(&partitions)),
            Action::StopRoute(question) => {
                shared.stop_route(route, question.clone());
                if !shared.stop.is_requested() {
                    tracing::error!(route = route.name, cause = %question, "the route has stopped; the others go on");
                }
            }
            Action::ResumeRoute => shared.resume_route(route),
            Action::Wait(time) => _ = shared.stop.wait(time),
            Action::Exit => {}
            Action::Kafka(call) => {
                return self.clients.perform(call, &self.worker, &self.topology).unwrap_or_else(|error| match error {
                    SendError::Refused(refused) => Some(Event::Refused(refused)),
                    SendError::Broken(cause) => Some(Event::Failed(cause)),
                });
            }
        }
        None
    }

    fn deliver_news(&mut self) {
        let shared = &self.lane.shared;
        // They are taken first and told last, because one may say that the contracts below are up to date.
        let answers = Vec::from_iter(self.background.answers());
        let mut tell = |event| self.worker.handle(event, self.clock.now());
        if shared.stop.is_requested() {
            tell(Event::StopRequested);
        }
        if let project = shared.project.load()
            && !Arc::ptr_eq(&project, &self.project)
        {
            self.project = Arc::clone(&project);
            tell(Event::ContractsReloaded(self.project.clone()));
        }
        if let Some(topology) = &*self.lane.topology.load()
            && !Arc::ptr_eq(topology, &self.topology)
        {
            self.topology = topology.clone();
            tell(Event::TopologyChanged(topology.clone()));
        }
        answers.into_iter().for_each(tell);
    }
}

//! The state that a stage's face shares with its threads.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Waker;
use std::thread::ThreadId;
use std::time::Instant;

use dropgate_bus::Project;
use dropgate_config::{Config, Route};
use dropgate_producer::{Client, OpenError, OutputDoor, RefusalCounter, Run, StagingRecord, Violation};
use dropgate_records::OwnedRecord;
use dropgate_schemas::Contract;
use parking_lot::{Condvar, Mutex};

use super::core::{Engine, Time};
use super::error::StageError;
use super::options::StageOptions;
use crate::letter::LetterSource;
use crate::selected::Selected;

/// A drop that a stage holds.
pub struct Input {
    pub selected: Selected,
    /// The part of its stamp that its outputs inherit, in the JSON form.
    pub stamp_json: Vec<u8>,
    /// The record as it was written, for a dead letter.
    pub record: OwnedRecord,
}

pub struct Output {
    pub door: Arc<OutputDoor>,
    pub record: StagingRecord,
}

pub(super) struct Shared {
    /// The user's client, which outputs are routed by.
    pub client: Client,
    /// The project that has the input's contract and route.
    pub project: Arc<Project>,
    pub route: Route,
    pub contract: Arc<Contract>,
    pub identity: LetterSource,
    pub options: StageOptions,
    /// The run of outputs whose input names none.
    pub run: Run,
    pub doors: Mutex<Vec<KnownDoor>>,
    pub state: Mutex<State>,
    /// Tells the timer's thread that the driver has ended.
    pub driver_ended: Condvar,
    pub began: Instant,
}

pub(super) struct KnownDoor {
    /// The address of the generated contract, which lives as long as the process.
    contract: usize,
    route: Option<String>,
    door: Arc<OutputDoor>,
}

pub(super) struct State {
    pub engine: Engine<Input, Output>,
    pub face: Option<Waker>,
    pub driver: Option<SleepingDriver>,
    /// The one thread that may drive the engine, and the last time that it did.
    pub driver_thread: Option<ThreadId>,
    pub driver_seen_at: Time,
    /// The fault that the driver is waiting out.
    pub problem: Option<String>,
    pub output_topics: BTreeSet<String>,
    pub driver_result: Option<Result<(), StageError>>,
    /// Set after the last heartbeat, for the face to take.
    pub end: Option<Result<(), StageError>>,
    pub has_ended: bool,
}

pub(super) struct SleepingDriver {
    pub waker: Waker,
    /// Whether it will wake in time for a commit of outcomes, and whether it waits for records.
    pub has_outcomes: bool,
    pub is_fetching: bool,
}

impl Shared {
    pub fn now(&self) -> Time {
        self.began.elapsed()
    }

    pub fn config(&self) -> &Config {
        &self.project.config
    }

    pub fn door(&self, generated: &Contract, route: Option<&str>) -> Result<Arc<OutputDoor>, OpenError> {
        let contract = std::ptr::from_ref(generated).addr();
        let mut doors = self.doors.lock();
        if let Some(known) = doors.iter().find(|known| known.contract == contract && known.route.as_deref() == route) {
            return Ok(known.door.clone());
        }
        let door = Arc::new(OutputDoor::new(&self.client, generated, route)?);
        doors.push(KnownDoor { contract, route: route.map(Into::into), door: door.clone() });
        Ok(door)
    }

    pub fn flush_reports(&self) {
        let doors = Vec::from_iter(self.doors.lock().iter().map(|known| known.door.clone()));
        for door in doors {
            door.flush_reports();
        }
    }
}

impl RefusalCounter for Shared {
    fn count(&self, generated: &Contract, violations: &[Violation]) -> bool {
        self.door(generated, None).map(|door| door.report_refusal(&self.run, violations)).is_ok()
    }
}

impl State {
    pub fn new(engine: Engine<Input, Output>) -> Self {
        Self {
            engine,
            face: None,
            driver: None,
            driver_thread: None,
            driver_seen_at: Time::ZERO,
            problem: None,
            output_topics: BTreeSet::new(),
            driver_result: None,
            end: None,
            has_ended: false,
        }
    }

    pub fn wake_face_if_due(&mut self, now: Time) {
        if let Some(face) = self.face.take_if(|_| self.has_ended || self.engine.has_news(now)) {
            face.wake();
        }
    }

    pub fn wake_driver_if(&mut self, is_due: impl FnOnce(&SleepingDriver, &Engine<Input, Output>) -> bool) {
        if let Some(driver) = self.driver.take_if(|driver| is_due(driver, &self.engine)) {
            driver.waker.wake();
        }
    }

    /// Logs a fault once, and its end.
    pub fn set_problem(&mut self, stage: &str, problem: Option<String>) {
        match &problem {
            _ if problem == self.problem => {}
            Some(cause) => tracing::warn!(stage, cause, "the stage waits, and will try again"),
            None => tracing::info!(stage, "the stage goes on"),
        }
        self.problem = problem;
    }
}

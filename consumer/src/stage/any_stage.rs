//! The stage for a contract that is known only at run time. The Rust, Python and HTTP faces are built on it.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use dropgate_bus::{Admin, BusError};
use dropgate_config::legal_name;
use dropgate_producer::{Binding, Client, Run};
use dropgate_records::stage::StageCounts;
use dropgate_schemas::Contract;

use super::core::{Bounds, Engine, TaskId};
use super::driver::{self, MemberId};
use super::error::StageError;
use super::options::StageOptions;
use super::outputs::AnyTask;
use super::shared::{Shared, State};
use crate::letter::LetterSource;

const ID_VARIABLE: &str = "DROPGATE_STAGE_ID";
const MAX_NAME_LENGTH: usize = 100;

/// Something for a face to do.
pub enum Event {
    /// Run the handler, and end the task with [`AnyTask::finish`].
    Start(AnyTask),
    /// The task's ending no longer counts.
    Cancel(TaskId),
    /// The stage has left its group. No event follows.
    Ended(Result<StageCounts, StageError>),
}

/// A running stage. Dropping it stops it in the background, with no grace.
pub struct AnyStage(Arc<Shared>);

impl AnyStage {
    /// Checks the contract and the topics, and starts the stage's threads. It waits for Kafka.
    pub fn start(
        client: &Client,
        generated: &Contract,
        name: &str,
        mut options: StageOptions,
    ) -> Result<Self, StageError> {
        options.id = options.id.or_else(|| std::env::var(ID_VARIABLE).ok().filter(|id| !id.is_empty()));
        check_options(name, &options)?;
        let Binding { client: bound, contract } = client.bind(generated)?;
        let route = bound.route_of(&contract)?.clone();
        let config = &bound.project.config;
        let admin = Admin::connect(config)?;
        let topics = &route.stage_topics;
        for topic in [&route.sink, &topics.stages, &topics.failed, &topics.requeued] {
            let missing = || {
                BusError::MissingTopic { topic: topic.clone() }.advise("; `dropgate gate` creates it, or says why not")
            };
            admin.layout(topic).map_err(|cause| cause.advise(config.backend.absence_hint))?.ok_or_else(missing)?;
        }

        let group = config.reader_group(name, &contract.name);
        let member = MemberId::claim(options.id.as_deref(), config.brokers(), &group);
        let identity = LetterSource {
            name: name.into(),
            group,
            member: member.id.clone(),
            sink: route.sink.clone(),
            contract: contract.name.clone(),
        };
        let shared = Arc::new(Shared {
            client: client.clone(),
            project: bound.project.clone(),
            run: Run::new(name).attempt(1),
            state: State::new(Engine::new(options.settings, Bounds::default())).into(),
            doors: Default::default(),
            driver_ended: Default::default(),
            began: Instant::now(),
            route,
            contract,
            identity,
            options,
        });
        dropgate_producer::add_counter(&shared);
        driver::spawn(&shared, member);
        Ok(Self(shared))
    }

    /// The contract in whose shape the tasks' drops are.
    pub fn contract(&self) -> &Arc<Contract> {
        &self.0.contract
    }

    /// Adds what there is to do to `events`. If that is nothing, the next event wakes `waker`.
    pub fn poll_events(&self, waker: &Waker, events: &mut Vec<Event>) -> Poll<()> {
        let mut state = self.0.state.lock();
        let now = self.0.now();
        events.extend(state.engine.take_cancelled().into_iter().map(Event::Cancel));
        if let Some(end) = state.end.take() {
            events.push(Event::Ended(end.map(|()| state.engine.counts())));
        }
        while !state.has_ended
            && let Some(task) = state.engine.next_task(now)
        {
            events.push(Event::Start(AnyTask::new(self.0.clone(), task)));
        }
        state.wake_driver_if(|driver, engine| !driver.is_fetching && engine.wants_records());
        if events.is_empty() {
            state.face = Some(waker.clone());
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    /// Starts no more handlers, and ends once the running ones have, or after the grace. A second call ends the grace.
    pub fn stop(&self) {
        let mut state = self.0.state.lock();
        state.engine.stop(self.0.now());
        state.wake_driver_if(|_, _| true);
    }

    /// The reason why the stage does not run at full speed: a fault of the system, or an outage behind its handler.
    pub fn trouble(&self) -> Option<String> {
        let state = self.0.state.lock();
        state.problem.clone().or_else(|| state.engine.is_in_outage().then(|| driver::OUTAGE_NOTICE.into()))
    }
}

impl Drop for AnyStage {
    fn drop(&mut self) {
        self.stop();
        self.stop();
    }
}

fn check_options(name: &str, options: &StageOptions) -> Result<(), StageError> {
    for (what, text) in [("name", Some(name)), ("id", options.id.as_deref())] {
        if text.is_some_and(|text| text.len() > MAX_NAME_LENGTH || legal_name(text).is_none()) {
            let problem = format!(
                "a stage's {what} must be 1 to {MAX_NAME_LENGTH} letters, digits, dots, hyphens or underscores"
            );
            return Err(StageError::Options(problem));
        }
    }
    options.settings.problem().map_or(Ok(()), |problem| Err(StageError::Options(problem)))
}

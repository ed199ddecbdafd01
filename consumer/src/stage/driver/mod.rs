//! A stage's two threads. The driver's talks to Kafka and may block; the timer's never waits for a broker.
//!
//! A call to librdkafka can hang for good when a coordinator is lost. The timer then starts another driver, whose clients
//! fence the old ones.

mod fault;
mod intake;
mod member_id;
mod session;
mod takeover;
mod timer;
mod writer;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use foldhash::quality::RandomState;

use self::fault::{Fault, lock};
use self::intake::Intake;
pub(super) use self::member_id::MemberId;
use self::session::Session;
pub(super) use self::timer::OUTAGE_NOTICE;
pub(crate) use self::writer::settings_for_writing;
use super::error::StageError;
use super::shared::{Shared, State};
use crate::versions::Versions;

const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(250);

pub(super) fn spawn(shared: &Arc<Shared>, member: MemberId) {
    let shared = shared.clone();
    let key_hasher = RandomState::default();
    std::thread::spawn(move || timer::run(&shared, member, |state| start_driver(&shared, state, key_hasher.clone())));
}

/// Starts a thread that replaces any earlier driver.
fn start_driver(shared: &Arc<Shared>, state: &mut State, key_hasher: RandomState) {
    let own = shared.clone();
    let drive = move || {
        let result = catch_unwind(AssertUnwindSafe(|| run_sessions(&own, key_hasher)))
            .unwrap_or_else(|_| Err(StageError::Uncommitted { cause: "its thread has panicked".into() }));
        own.flush_reports();
        if let Ok(mut state) = lock(&own) {
            state.driver_result = Some(result);
            own.driver_ended.notify_all();
        }
    };
    let thread = std::thread::Builder::new().name("stage-driver".into()).spawn(drive).expect("a thread can be started");
    state.driver_thread = Some(thread.thread().id());
    state.driver_seen_at = shared.now();
}

fn run_sessions(shared: &Shared, key_hasher: RandomState) -> Result<(), StageError> {
    let mut is_first = true;
    let mut intake = Intake::new(Versions::new(&shared.project, &shared.route, shared.contract.clone()), key_hasher);
    loop {
        let Err(fault) = Session::open(shared, &mut intake).and_then(|session| session.run(&mut is_first)) else {
            return Ok(());
        };
        let Ok(mut state) = lock(shared) else { return Ok(()) };
        state.engine.suspend();
        match fault {
            Fault::Fatal(error) => return Err(error),
            _ if state.has_ended || state.engine.is_closing() && !state.engine.has_outcomes() => return Ok(()),
            Fault::Rejoin | Fault::Replaced => {}
            Fault::Transient(cause) => {
                let cause = cause.advise(shared.config().backend.absence_hint);
                state.set_problem(&shared.identity.name, Some(cause.to_string()));
                drop(state);
                std::thread::sleep(PAUSE_AFTER_FAULT);
            }
        }
    }
}

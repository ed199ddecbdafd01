//! A stage's two threads. The driver's talks to Kafka and may block; the timer's never waits for a broker.

mod intake;
mod member_id;
mod session;
mod takeover;
mod timer;
mod writer;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use dropgate_bus::{BusError, DiscoveryError, SendError};
use dropgate_producer::OpenError;

use self::intake::Intake;
pub(super) use self::member_id::MemberId;
use self::session::Session;
pub(super) use self::timer::OUTAGE_NOTICE;
pub(crate) use self::writer::settings_for_writing;
use super::error::StageError;
use super::shared::Shared;
use crate::versions::Versions;

const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(250);

/// The end of a session. After any of them the clients are closed, and only what Kafka holds counts.
enum Fault {
    /// An ordinary outcome: the member has to join its group again.
    Rejoin,
    Transient(BusError),
    Fatal(StageError),
}

impl From<BusError> for Fault {
    fn from(cause: BusError) -> Self {
        if cause == BusError::Rebalanced { Self::Rejoin } else { Self::Transient(cause) }
    }
}

impl From<SendError> for Fault {
    fn from(error: SendError) -> Self {
        match error {
            // The next session reads the topic's limits again.
            SendError::Refused(refused) => Self::Transient(refused.into()),
            SendError::Broken(cause) => cause.into(),
        }
    }
}

impl From<OpenError> for Fault {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Bus(cause) | OpenError::Discovery(DiscoveryError::Bus(cause)) => cause.into(),
            error => Self::Fatal(error.into()),
        }
    }
}

pub(super) fn spawn(shared: &Arc<Shared>, member: MemberId) {
    let own = shared.clone();
    std::thread::spawn(move || timer::run(&own));
    let own = shared.clone();
    std::thread::spawn(move || {
        let result = catch_unwind(AssertUnwindSafe(|| run_sessions(&own)))
            .unwrap_or_else(|_| Err(StageError::Uncommitted { cause: "its thread has panicked".into() }));
        drop(member);
        own.state.lock().driver_result = Some(result);
        own.driver_ended.notify_all();
    });
}

fn run_sessions(shared: &Shared) -> Result<(), StageError> {
    let mut is_first = true;
    let mut intake = Intake::new(Versions::new(&shared.project, &shared.route, shared.contract.clone()));
    loop {
        let Err(fault) = Session::open(shared, &mut intake).and_then(|session| session.run(&mut is_first)) else {
            return Ok(());
        };
        let mut state = shared.state.lock();
        state.engine.suspend();
        match fault {
            Fault::Fatal(error) => return Err(error),
            _ if state.has_ended || state.engine.is_closing() && !state.engine.has_outcomes() => return Ok(()),
            Fault::Rejoin => {}
            Fault::Transient(cause) => {
                let cause = cause.advise(shared.config().backend.absence_hint);
                state.set_problem(&shared.identity.name, Some(cause.to_string()));
                drop(state);
                std::thread::sleep(PAUSE_AFTER_FAULT);
            }
        }
    }
}

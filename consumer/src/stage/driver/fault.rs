//! What ends a driver's session.

use dropgate_bus::{BusError, DiscoveryError, SendError};
use dropgate_producer::OpenError;
use parking_lot::MutexGuard;

use crate::stage::error::StageError;
use crate::stage::shared::{Shared, State};

/// The end of a session. After any of them the clients are closed, and only what Kafka holds counts.
pub(super) enum Fault {
    /// An ordinary outcome: the member has to join its group again.
    Rejoin,
    Transient(BusError),
    Fatal(StageError),
    /// This thread was taken for hung, and another drives the stage.
    Replaced,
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

/// The state, for a driver. Taking it shows the timer that the driver does not hang.
pub(super) fn lock(shared: &Shared) -> Result<MutexGuard<'_, State>, Fault> {
    let mut state = shared.state.lock();
    if state.driver_thread != Some(std::thread::current().id()) {
        return Err(Fault::Replaced);
    }
    state.driver_seen_at = shared.now();
    Ok(state)
}

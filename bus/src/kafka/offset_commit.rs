//! The addition of a group's offsets to a transaction, on a thread of its own.
//!
//! That saves round trips, since the records are written meanwhile. It also lets the caller give up: once the group's
//! coordinator has left the cluster, librdkafka waits for it without any timeout. Only a new producer finds the next.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::settings::REQUEST_TIMEOUT;
use crate::BusError;
use crate::error::Context;

const ACTION: &str = "commit the offsets";
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct OffsetCommit {
    outcome: mpsc::Receiver<Result<(), BusError>>,
    deadline: Instant,
}

impl OffsetCommit {
    pub fn start(call: impl FnOnce() -> Result<(), BusError> + Send + 'static) -> Result<Self, BusError> {
        let (sender, outcome) = mpsc::channel();
        // The caller may have given up.
        std::thread::Builder::new().name("offsets".into()).spawn(move || _ = sender.send(call())).context(ACTION)?;
        Ok(Self { outcome, deadline: Instant::now() + REQUEST_TIMEOUT + CHECK_INTERVAL })
    }

    /// `has_lost_broker` tells whether a broker that the producer has known has left the cluster.
    pub fn wait(self, mut has_lost_broker: impl FnMut() -> bool) -> Result<(), BusError> {
        let mut is_in_doubt = false;
        loop {
            let cause = match self.outcome.recv_timeout(CHECK_INTERVAL) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Disconnected) => "its thread has failed",
                Err(RecvTimeoutError::Timeout) if is_in_doubt => "a broker has left the cluster",
                Err(RecvTimeoutError::Timeout) if Instant::now() > self.deadline => "the broker does not answer",
                Err(RecvTimeoutError::Timeout) => {
                    is_in_doubt = has_lost_broker();
                    continue;
                }
            };
            return Err(BusError::failed(ACTION, cause));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_hangs_is_given_up_once_a_broker_has_left() {
        let (_never, hang) = mpsc::channel::<()>();
        let commit = OffsetCommit::start(move || hang.recv().context("hang")).unwrap();
        let mut answers = [false, true].into_iter();
        let outcome = commit.wait(|| answers.next().unwrap());
        assert_eq!(outcome, Err(BusError::failed(ACTION, "a broker has left the cluster")));
    }
}

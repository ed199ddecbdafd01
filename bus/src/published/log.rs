//! A route's contracts topic, as it is now.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use dropgate_config::Config;
use dropgate_records::published::{Fingerprint, Published};
use parking_lot::MutexGuard;

use super::follower::{Follower, Status, View};
use crate::BusError;

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(15);
/// The thread compiles contracts, which recurses.
const STACK_BYTES: usize = 16 << 20;

/// A copy of a contracts topic, which a thread keeps up to date until this is dropped.
pub struct ContractsLog(Arc<Follower>);

impl ContractsLog {
    /// Returns at once.
    pub fn follow(config: &Config, topic: &str) -> Self {
        let follower = Arc::new(Follower::new(topic));
        let running = follower.clone();
        let config = config.clone();
        let thread = thread::Builder::new().name("contracts log".into()).stack_size(STACK_BYTES);
        if let Err(cause) = thread.spawn(move || running.run(&config)) {
            follower.view.lock().status = Status::Failed(BusError::failed("start a thread", cause));
        }
        Self(follower)
    }

    pub fn topic(&self) -> &str {
        &self.0.topic
    }

    /// A number that changes whenever the copy may have.
    #[inline]
    pub fn revision(&self) -> u64 {
        self.0.revision.load(Ordering::Acquire)
    }

    /// Looks at the copy. It never waits for Kafka.
    pub fn read<T>(&self, look: impl FnOnce(&Published) -> T) -> T {
        look(&self.0.view.lock().published)
    }

    /// The same, except that it waits a while for the first read.
    pub fn read_when_loaded<T>(&self, look: impl FnOnce(&Published) -> T) -> T {
        let mut view = self.0.view.lock();
        let is_loading = |view: &mut View| self.revision() == 0 && matches!(view.status, Status::Reading);
        self.0.changed.wait_while_for(&mut view, is_loading, CATCH_UP_TIMEOUT);
        look(&view.published)
    }

    /// Waits until the copy is past `revision`, but no longer than `timeout`.
    pub fn await_change(&self, revision: u64, timeout: Duration) {
        self.0.changed.wait_while_for(&mut self.0.view.lock(), |_| self.revision() == revision, timeout);
    }

    /// Makes `parse` run the gates' rules for this shape, now and as they change.
    pub fn follow_rules(&self, shape: Fingerprint) {
        let mut view = self.0.view.lock();
        view.followed_shapes.insert(shape);
        view.pass_on_rules();
    }

    /// Has the topic read again from its beginning. The next [`catch_up`](Self::catch_up) waits for that.
    pub fn reread(&self) {
        self.0.view.lock().wants_reread = true;
        self.0.changed.notify_all();
    }

    /// The same as [`catch_up`](Self::catch_up), for a program that also works without the topic.
    pub fn catch_up_if_readable(&self) -> Result<(), BusError> {
        match self.catch_up() {
            Err(BusError::MissingTopic { .. } | BusError::TopicDenied { .. }) => Ok(()),
            outcome => outcome,
        }
    }

    /// Waits until the copy has all that the topic held at the call.
    pub fn catch_up(&self) -> Result<(), BusError> {
        let deadline = Instant::now() + CATCH_UP_TIMEOUT;
        let mut view = self.0.view.lock();
        // An older failure says nothing about now.
        if matches!(&view.status, Status::Failed(cause) if !matches!(cause, BusError::TopicDenied { .. })) {
            view.wants_reread = true;
            self.0.changed.notify_all();
        }
        loop {
            self.wait(&mut view, deadline, |view| !view.wants_reread && !matches!(view.status, Status::Reading))?;
            let (probe, read_before) = match &view.status {
                Status::Following { probe, read } => (probe.clone(), read.clone()),
                Status::Failed(cause) => return Err(cause.clone()),
                Status::Reading => continue,
            };
            match MutexGuard::unlocked(&mut view, || probe.extent()) {
                Ok(stored) if stored.start == read_before.start && stored.end >= read_before.end => {
                    let is_behind = |view: &View| match &view.status {
                        Status::Following { read, .. } => read.end < stored.end,
                        Status::Reading => true,
                        Status::Failed(_) => false,
                    };
                    self.wait(&mut view, deadline, |view| !is_behind(view))?;
                    return if let Status::Failed(cause) = &view.status { Err(cause.clone()) } else { Ok(()) };
                }
                // The topic was trimmed or replaced, or a new client will tell what is wrong.
                _ => view.wants_reread = true,
            }
        }
    }

    fn wait(
        &self,
        view: &mut MutexGuard<'_, View>,
        deadline: Instant,
        is_done: impl Fn(&View) -> bool,
    ) -> Result<(), BusError> {
        if self.0.changed.wait_while_until(view, |view| !is_done(view), deadline).timed_out() {
            return Err(BusError::failed(format!("read {}", self.topic()), "the broker does not answer"));
        }
        Ok(())
    }
}

impl Drop for ContractsLog {
    fn drop(&mut self) {
        self.0.view.lock().is_closed = true;
        self.0.changed.notify_all();
    }
}

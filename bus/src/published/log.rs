//! A route's contracts topic, as it is now.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use dropgate_config::Config;
use dropgate_records::published::{Fingerprint, Published};
use parking_lot::{Mutex, MutexGuard};

use super::follower::{Follower, Status, View};
use crate::kafka::SharedConsumer;
use crate::{Admin, BusError, Detached};

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(15);
/// The thread compiles contracts, which recurses.
const STACK_BYTES: usize = 16 << 20;

/// A copy of a contracts topic, which a thread keeps up to date until this is dropped.
pub struct ContractsLog {
    follower: Arc<Follower>,
    admin: SharedAdmin,
}

/// The client that asks for the topics' ends. On a follower's connection, that would wait behind a fetch.
pub(super) type SharedAdmin = Arc<Mutex<Option<Arc<Detached<Admin>>>>>;

/// The outcome of a read, for a program that also works without the topic.
pub fn allow_unreadable(outcome: Result<(), BusError>) -> Result<(), BusError> {
    match outcome {
        Err(BusError::MissingTopic { .. } | BusError::TopicDenied { .. }) => Ok(()),
        outcome => outcome,
    }
}

impl ContractsLog {
    /// Returns at once.
    pub fn follow(config: &Config, topic: &str) -> Self {
        Self::follow_with(config, topic, SharedAdmin::default(), Arc::default())
    }

    pub(super) fn follow_with(config: &Config, topic: &str, admin: SharedAdmin, consumer: Arc<SharedConsumer>) -> Self {
        let follower = Arc::new(Follower::new(config, topic, consumer));
        let running = follower.clone();
        let thread = thread::Builder::new().name("contracts log".into()).stack_size(STACK_BYTES);
        if let Err(cause) = thread.spawn(move || running.run()) {
            follower.view.lock().status = Status::Failed(BusError::failed("start a thread", cause));
        }
        Self { follower, admin }
    }

    pub fn topic(&self) -> &str {
        &self.follower.topic
    }

    /// A number that changes whenever the copy may have.
    #[inline]
    pub fn revision(&self) -> u64 {
        self.follower.revision.load(Ordering::Acquire)
    }

    /// Looks at the copy. It never waits for Kafka.
    pub fn read<T>(&self, look: impl FnOnce(&Published) -> T) -> T {
        look(&self.follower.view.lock().published)
    }

    /// The same, except that it waits a while for the first read.
    pub fn read_when_loaded<T>(&self, look: impl FnOnce(&Published) -> T) -> T {
        let mut view = self.follower.view.lock();
        let is_loading = |view: &mut View| self.revision() == 0 && matches!(view.status, Status::Reading);
        self.follower.changed.wait_while_for(&mut view, is_loading, CATCH_UP_TIMEOUT);
        look(&view.published)
    }

    /// Waits until the copy is past `revision`, but no longer than `timeout`.
    pub fn await_change(&self, revision: u64, timeout: Duration) {
        self.follower.changed.wait_while_for(&mut self.follower.view.lock(), |_| self.revision() == revision, timeout);
    }

    /// Makes `parse` run the gates' rules for this shape, now and as they change.
    pub fn follow_rules(&self, shape: Fingerprint) {
        let mut view = self.follower.view.lock();
        view.followed_shapes.insert(shape);
        view.pass_on_rules();
    }

    /// Has the topic read again from its beginning. The next [`catch_up`](Self::catch_up) waits for that.
    pub fn reread(&self) {
        let mut view = self.follower.view.lock();
        view.wants_reread = true;
        self.follower.wake(&view);
    }

    /// Waits until the topic has been read, after which the copy is behind it by no more than a round trip.
    pub fn await_loaded(&self) -> Result<(), BusError> {
        self.await_read(Instant::now() + CATCH_UP_TIMEOUT).map(drop)
    }

    /// Waits until the copy has all that the topic held at the call.
    pub fn catch_up(&self) -> Result<(), BusError> {
        let deadline = Instant::now() + CATCH_UP_TIMEOUT;
        loop {
            let read = self.await_read(deadline)?;
            match self.stored_offsets() {
                Ok(stored) if stored.start == read.start && stored.end >= read.end => {
                    let mut view = self.follower.view.lock();
                    self.wait(&mut view, deadline, |view| match &view.status {
                        Status::Following { read } => read.end >= stored.end,
                        Status::Reading => false,
                        Status::Failed(_) => true,
                    })?;
                    return if let Status::Failed(cause) = &view.status { Err(cause.clone()) } else { Ok(()) };
                }
                // The topic was trimmed or replaced, or a new reader will tell what is wrong.
                _ => self.reread(),
            }
        }
    }

    /// Gives the offsets that have been read.
    fn await_read(&self, deadline: Instant) -> Result<Range<i64>, BusError> {
        let mut view = self.follower.view.lock();
        // An older failure says nothing about now.
        if matches!(&view.status, Status::Failed(cause) if !matches!(cause, BusError::TopicDenied { .. })) {
            view.wants_reread = true;
            self.follower.changed.notify_all();
        }
        self.wait(&mut view, deadline, |view| !view.wants_reread && !matches!(view.status, Status::Reading))?;
        match &view.status {
            Status::Following { read } => Ok(read.clone()),
            Status::Failed(cause) => Err(cause.clone()),
            Status::Reading => unreachable!("the wait has ended"),
        }
    }

    fn stored_offsets(&self) -> Result<Range<i64>, BusError> {
        let admin = match &mut *self.admin.lock() {
            Some(admin) => admin.clone(),
            none => none.insert(Detached::new(Admin::connect(&self.follower.config)?).into()).clone(),
        };
        admin.stored_offsets(self.topic(), 0).inspect_err(|_| *self.admin.lock() = None)
    }

    fn wait(
        &self,
        view: &mut MutexGuard<'_, View>,
        deadline: Instant,
        is_done: impl Fn(&View) -> bool,
    ) -> Result<(), BusError> {
        if self.follower.changed.wait_while_until(view, |view| !is_done(view), deadline).timed_out() {
            return Err(BusError::failed(format!("read {}", self.topic()), "the broker does not answer"));
        }
        Ok(())
    }
}

impl Drop for ContractsLog {
    fn drop(&mut self) {
        let mut view = self.follower.view.lock();
        view.is_closed = true;
        self.follower.wake(&view);
    }
}

//! The thread that keeps a [`ContractsLog`](super::ContractsLog) up to date.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

use dropgate_config::Config;
use dropgate_records::RecordView;
use dropgate_records::published::{Fingerprint, Published};
use dropgate_schemas::typed::follow_rules;
use parking_lot::{Condvar, Mutex};

use crate::kafka::SharedConsumer;
use crate::{BusError, PartitionTail, Tailed};

const POLL_TIMEOUT: Duration = Duration::from_secs(2);
/// The time without a record after which the first read has failed.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// A client misses a topic that is created again. Without heartbeats for this long, it is replaced.
const MAX_SILENCE: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// Each refusal is a line in the brokers' logs.
const DENIED_PAUSE: Duration = Duration::from_secs(300);
/// A program that follows this many topics does so with one consumer.
const MANY_TOPICS: usize = 16;
/// That consumer takes a second to add a topic, so a gate's first heartbeats are read back without it.
const SHARE_AFTER: Duration = Duration::from_secs(3);

pub(super) enum Status {
    Reading,
    Following {
        /// The offsets that have been applied.
        read: Range<i64>,
    },
    Failed(BusError),
}

pub(super) struct View {
    /// It stays as it was while the topic cannot be read.
    pub published: Published,
    pub status: Status,
    pub wants_reread: bool,
    pub is_closed: bool,
    /// It ends the thread's wait for records.
    pub waker: Waker,
    /// The shapes whose rules `parse` follows.
    pub followed_shapes: BTreeSet<Fingerprint>,
}

impl View {
    pub fn pass_on_rules(&self) {
        for listing in self.followed_shapes.iter().filter_map(|shape| self.published.listing(shape)) {
            if let Some(contract) = listing.document.contract() {
                follow_rules(&[contract]);
            }
        }
    }
}

pub(super) struct Follower {
    pub config: Config,
    pub topic: String,
    pub view: Mutex<View>,
    pub changed: Condvar,
    pub revision: AtomicU64,
    /// Each of the program's followers holds it.
    shared: Arc<SharedConsumer>,
}

impl Follower {
    pub fn new(config: &Config, topic: &str, shared: Arc<SharedConsumer>) -> Self {
        let view = View {
            published: Published::default(),
            status: Status::Reading,
            wants_reread: false,
            is_closed: false,
            waker: Waker::noop().clone(),
            followed_shapes: BTreeSet::new(),
        };
        Self {
            // A copy of all routes for each of them would grow with their square.
            config: Config { routes: Vec::new(), ..config.clone() },
            topic: topic.into(),
            view: view.into(),
            changed: Condvar::new(),
            revision: 0.into(),
            shared,
        }
    }

    pub fn run(&self) {
        loop {
            let outcome = self.read_and_follow();
            let mut view = self.view.lock();
            if let Err(cause) = outcome {
                let pause = if matches!(cause, BusError::TopicDenied { .. }) { DENIED_PAUSE } else { RETRY_PAUSE };
                view.status = Status::Failed(cause);
                self.changed.notify_all();
                self.changed.wait_while_for(&mut view, |view| !view.wants_reread && !view.is_closed, pause);
            }
            if view.is_closed {
                return;
            }
            // Nobody waits for a retry that is likely to be denied again.
            if !matches!(view.status, Status::Failed(BusError::TopicDenied { .. })) {
                view.status = Status::Reading;
            }
            view.wants_reread = false;
        }
    }

    /// Returns when the topic is to be read again from its beginning.
    fn read_and_follow(&self) -> Result<(), BusError> {
        let mut reader = PartitionTail::open_whole(&self.config, &self.topic)?;
        self.view.lock().waker = reader.waker();
        let (published, read) = self.read_stored(&mut reader)?;
        let status = Status::Following { read };
        self.change(|view| {
            view.published = published;
            view.status = status;
        });
        let mut heard_at = Instant::now();
        let mut has_records = false;
        let mut shares_at = Some(heard_at + SHARE_AFTER);
        loop {
            if shares_at
                .take_if(|time| *time <= Instant::now() && Arc::strong_count(&self.shared) > MANY_TOPICS)
                .is_some()
            {
                reader = self.open_shared()?;
            }
            let view = self.view.lock();
            let is_in_doubt = heard_at.elapsed() > MAX_SILENCE || has_records && view.published.has_missed_records();
            if is_in_doubt || view.wants_reread || view.is_closed {
                return Ok(());
            }
            drop(view);
            // The next read shows whether the fault lasts.
            let Ok(batch) = reader.next_batch(POLL_TIMEOUT) else { return Ok(()) };
            has_records = batch.iter().any(|item| matches!(item, Tailed::Record(_)));
            if !batch.is_empty() {
                heard_at = Instant::now();
                self.change(|view| {
                    if let Status::Following { read } = &mut view.status {
                        apply(&batch, &mut view.published, read);
                    }
                });
            }
        }
    }

    fn open_shared(&self) -> Result<PartitionTail, BusError> {
        let read = match &self.view.lock().status {
            Status::Following { read } => read.clone(),
            Status::Reading | Status::Failed(_) => unreachable!("only this thread ends the following"),
        };
        let reader = PartitionTail::open_shared(&self.config, &self.shared, &self.topic, read)?;
        self.view.lock().waker = reader.waker();
        Ok(reader)
    }

    fn read_stored(&self, reader: &mut PartitionTail) -> Result<(Published, Range<i64>), BusError> {
        let mut published = Published::default();
        let mut read = reader.stored.start..reader.stored.start;
        let mut heard_at = Instant::now();
        while read.end < reader.stored.end {
            let batch = reader.next_batch(POLL_TIMEOUT)?;
            if !batch.is_empty() {
                heard_at = Instant::now();
            } else if heard_at.elapsed() > READ_TIMEOUT {
                return Err(BusError::failed(format!("read {}", self.topic), "the broker does not answer"));
            }
            apply(&batch, &mut published, &mut read);
        }
        Ok((published, read))
    }

    /// Makes the thread look at `view`, which the caller has changed.
    pub fn wake(&self, view: &View) {
        view.waker.wake_by_ref();
        self.changed.notify_all();
    }

    fn change(&self, change: impl FnOnce(&mut View)) {
        let mut view = self.view.lock();
        change(&mut view);
        view.pass_on_rules();
        self.revision.fetch_add(1, Ordering::Release);
        self.changed.notify_all();
    }
}

fn apply(batch: &[Tailed], published: &mut Published, read: &mut Range<i64>) {
    for item in batch {
        match item {
            Tailed::Record(record) => {
                published.apply(record);
                read.end = record.offset() + 1;
            }
            Tailed::End(offset) => read.end = *offset,
        }
    }
}

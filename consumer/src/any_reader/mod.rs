//! The reader for a contract that is known only at run time. The blocking, async and Python readers are built on it.

mod rejecting;
mod rejection_state;
mod rejection_writer;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{ASK_AGAIN_AFTER, BusError, Fetched, GroupConsumer, GroupEvent, Project, Record};
use dropgate_config::Route;
use dropgate_producer::{Client, OpenError};
use dropgate_records::stage::Checkpoint;
use dropgate_records::{OwnedRecord, RecordView, TopicId};
use dropgate_schemas::Contract;
use dropgate_schemas::binding::Decoded;

use self::rejection_state::Rejecting;
use crate::error::ReadError;
use crate::position::StartPosition;
use crate::progress::{PartitionProgress, RecordSummary};
use crate::recent::Identity;
use crate::selected::Selected;
use crate::versions::Versions;

/// The longest that a reader goes on fetching without serving its group's events.
const GROUP_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The same for the async reader, which changes threads to serve them. On a busy machine that takes milliseconds.
const ASYNC_GROUP_POLL_INTERVAL: Duration = Duration::from_millis(200);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// An item that waits to be finished.
struct Unfinished {
    item: Selected,
    source: ItemSource,
}

enum ItemSource {
    Sink {
        summary: RecordSummary,
        record: Record,
    },
    /// Records that were deleted unread. Finishing the item moves past the last of them.
    Deleted {
        last: i64,
    },
    Requeued {
        next: i64,
        record: OwnedRecord,
    },
}

/// The last failure to get the next record's schema.
struct SchemaFailure {
    cause: ReadError,
    at: Instant,
}

/// How long one step may block.
#[derive(Clone, Copy)]
enum Blocking {
    Never,
    /// This long for a record, and as long as it takes for the registry.
    ForRecord(Duration),
}

/// An untyped reader.
#[doc(hidden)]
pub struct AnyReader {
    project: Arc<Project>,
    route: Route,
    name: String,
    /// The id that the sink had when the partitions were assigned.
    sink_id: Option<TopicId>,
    group: String,
    versions: Versions,
    /// `None` after a fault. The next call that may block joins the group again.
    consumer: Option<GroupConsumer>,
    group_polled_at: Instant,
    partitions: HashMap<i32, PartitionProgress>,
    /// A fetched record that waits for its schema.
    awaiting_schema: Option<Record>,
    schema_failure: Option<SchemaFailure>,
    unfinished: VecDeque<Unfinished>,
    client_warning: Option<String>,
    rejecting: Rejecting,
}

impl AnyReader {
    /// Readers of one contract with the same `name` share its drops and their progress.
    pub fn open(client: &Client, contract: &Arc<Contract>, name: &str) -> Result<Self, OpenError> {
        let project = client.project.clone();
        let route = client.route_of(contract)?;
        let group = project.config.reader_group(name, &contract.name);
        Ok(Self {
            consumer: Some(GroupConsumer::join_as_reader(&project.config, &route.sink, &group)?.require_topic()?),
            versions: Versions::new(&project, route, contract.clone()),
            route: route.clone(),
            name: name.into(),
            rejecting: Rejecting::default(),
            sink_id: None,
            group_polled_at: Instant::now(),
            partitions: HashMap::new(),
            awaiting_schema: None,
            schema_failure: None,
            unfinished: VecDeque::new(),
            client_warning: None,
            project,
            group,
        })
    }

    /// The same for a generated type's contract.
    pub fn open_generated(client: &Client, generated: &Contract, name: &str) -> Result<Self, OpenError> {
        let binding = client.bind(generated)?;
        Self::open(&binding.client, &binding.contract, name)
    }

    /// The first item that is not finished. `None` if none came within `timeout`.
    ///
    /// A record whose schema is unavailable is never skipped. If it still waits after `timeout`, the error says why.
    pub fn next(&mut self, timeout: Duration) -> Result<Option<&Selected>, ReadError> {
        let began = Instant::now();
        loop {
            let remaining = timeout.saturating_sub(began.elapsed());
            let blocking = Blocking::ForRecord(remaining.min(GROUP_POLL_INTERVAL));
            let has_advanced = match self.poll_group().and_then(|()| self.step(blocking)) {
                Ok(has_advanced) => has_advanced,
                Err(cause) => {
                    self.abandon_consumer();
                    return Err(cause.advise(self.project.config.backend.absence_hint).into());
                }
            };
            if remaining.is_zero()
                && let Some(failure) = &self.schema_failure
            {
                return Err(failure.cause.clone());
            }
            // Even a call with no time to wait gets a moment to skip other contracts' records.
            let is_over = remaining.is_zero() && (!has_advanced || began.elapsed() > GROUP_POLL_INTERVAL);
            if is_over || self.current().is_some() {
                return Ok(self.current());
            }
        }
    }

    /// The same for an event loop: it never blocks. After `None`, call [`next`](Self::next).
    pub fn try_next(&mut self) -> Option<&Selected> {
        while !self.is_group_poll_due() {
            if self.current().is_some() || !self.try_step() {
                return self.current();
            }
        }
        None
    }

    /// Marks the item that [`next`](Self::next) gave as handled. It is committed within about 100 ms.
    pub fn finish(&mut self) -> Result<(), ReadError> {
        let Some(Unfinished { item, source }) = self.unfinished.pop_front() else { return Ok(()) };
        let partition = item.place.partition;
        Ok(match source {
            ItemSource::Sink { summary, .. } => self.advance_past(partition, summary),
            ItemSource::Deleted { last } => {
                self.advance_past(partition, RecordSummary { offset: last, size: 0, identity: None })
            }
            ItemSource::Requeued { next, .. } => self.finish_requeued(partition, next),
        }?)
    }

    /// Commits what was finished, and leaves the group.
    pub fn close(&mut self) -> Result<(), ReadError> {
        self.forget_partitions();
        if let Some(consumer) = self.consumer.take() {
            consumer.commit_and_close(CLOSE_TIMEOUT)?;
        }
        Ok(())
    }

    /// The last fault that the Kafka client works around by itself, such as a broker that is away. It is given once.
    pub fn take_client_warning(&mut self) -> Option<String> {
        self.client_warning.take()
    }

    /// The first item that is not finished, if it has been fetched.
    pub(crate) fn current(&self) -> Option<&Selected> {
        self.unfinished.front().map(|unfinished| &unfinished.item)
    }

    /// Takes one fetched record in, without blocking. If it is false, only [`next`](Self::next) can go on.
    pub(crate) fn try_step(&mut self) -> bool {
        if self.group_polled_at.elapsed() >= ASYNC_GROUP_POLL_INTERVAL {
            return false;
        }
        self.step(Blocking::Never).unwrap_or_else(|_| {
            // The next consumer meets the fault again, in a call that can return it.
            self.abandon_consumer();
            false
        })
    }

    /// After a fetch error, a consumer's positions cannot be trusted.
    fn abandon_consumer(&mut self) {
        self.forget_partitions();
        if let Some(consumer) = self.consumer.take() {
            consumer.close(Duration::ZERO);
        }
    }

    fn forget_partitions(&mut self) {
        self.partitions.clear();
        self.unfinished.clear();
        self.awaiting_schema = None;
        self.schema_failure = None;
        self.rejecting.stop_following();
    }

    fn is_group_poll_due(&self) -> bool {
        self.consumer.is_none() || self.group_polled_at.elapsed() >= GROUP_POLL_INTERVAL
    }

    /// Joins the group if need be, and serves its events.
    fn poll_group(&mut self) -> Result<(), BusError> {
        if !self.is_group_poll_due() {
            return Ok(());
        }
        // A client keeps its position in a topic that was deleted and created again.
        if TopicId::differ(self.sink_id, self.consumer.as_mut().and_then(GroupConsumer::poll_topic_id)) {
            tracing::warn!(
                topic = self.route.sink,
                "the sink was deleted and created again; reading it from its beginning"
            );
            self.abandon_consumer();
            self.sink_id = None;
        }
        let mut consumer = match self.consumer.take() {
            Some(consumer) => consumer,
            None => GroupConsumer::join_as_reader(&self.project.config, &self.route.sink, &self.group)?,
        };
        let served = self.serve_group_events(&mut consumer);
        if let Some(cause) = consumer.take_error() {
            tracing::warn!(cause, "the reader will try again");
            self.client_warning = Some(cause + self.project.config.backend.absence_hint);
        }
        self.consumer = Some(consumer);
        self.group_polled_at = Instant::now();
        served
    }

    fn serve_group_events(&mut self, consumer: &mut GroupConsumer) -> Result<(), BusError> {
        while let Some(event) = consumer.next_event()? {
            match event {
                GroupEvent::Revoked => self.forget_partitions(),
                GroupEvent::Offered(partitions) => self.assign(consumer, &partitions)?,
            }
        }
        Ok(())
    }

    fn assign(&mut self, consumer: &mut GroupConsumer, partitions: &[i32]) -> Result<(), BusError> {
        self.sink_id = consumer.topic_id()?;
        let mut first_offsets = Vec::new();
        for (&partition, committed) in partitions.iter().zip(consumer.committed(partitions)?) {
            let committed = committed.map(Checkpoint::from);
            let (low, high) = consumer.watermarks(partition)?;
            let start = StartPosition::new(committed.as_ref(), low..high, self.sink_id);
            if !start.deleted.is_empty() {
                let item = Selected::of_deleted(partition, &start.deleted);
                self.unfinished
                    .push_back(Unfinished { item, source: ItemSource::Deleted { last: start.deleted.end - 1 } });
            }
            let checkpoint = Checkpoint {
                offset: start.resume_at,
                window_start: start.fetch_from.min(start.resume_at),
                sink_id: self.sink_id,
                stage: None,
                requeued: committed.and_then(|committed| committed.requeued),
            };
            first_offsets.push((partition, start.fetch_from));
            self.partitions.insert(partition, PartitionProgress::new(checkpoint));
        }
        self.resume_requeued()?;
        consumer.start(&first_offsets)
    }

    /// Takes one record in, unless an item waits to be finished. True if the reader has advanced.
    fn step(&mut self, blocking: Blocking) -> Result<bool, BusError> {
        if self.schema_failure.as_ref().is_some_and(|failure| failure.at.elapsed() < ASK_AGAIN_AFTER) {
            if let Blocking::ForRecord(timeout) = blocking {
                std::thread::sleep(timeout);
            }
            return Ok(false);
        }
        if !self.unfinished.is_empty() {
            return Ok(false);
        }
        if let Some(has_advanced) = self.step_in_requeued(blocking)? {
            return Ok(has_advanced);
        }
        let Some(consumer) = &mut self.consumer else { return Ok(false) };
        let fetched = match (self.awaiting_schema.take(), blocking) {
            (Some(record), _) => Some(Fetched::Record(record)),
            (None, Blocking::Never) => consumer.fetch_without_waiting(),
            (None, Blocking::ForRecord(timeout)) => consumer.fetch(timeout),
        };
        match fetched {
            Some(Fetched::Record(record)) => self.take_in(record, blocking),
            Some(Fetched::End { .. }) => Ok(true),
            Some(Fetched::Gone { cause, .. } | Fetched::Error { cause, .. }) => Err(cause),
            None => Ok(false),
        }
    }

    /// Makes an item of a record, or skips it. False if it has to wait for its schema.
    fn take_in(&mut self, record: Record, blocking: Blocking) -> Result<bool, BusError> {
        if matches!(blocking, Blocking::Never) && self.versions.needs_registry(&record) {
            self.awaiting_schema = Some(record);
            return Ok(false);
        }
        let (item, summary) = match self.select(&record) {
            Ok(selected) => selected,
            Err(cause) => {
                self.awaiting_schema = Some(record);
                self.note_schema_failure(cause);
                return Ok(false);
            }
        };
        self.schema_failure = None;
        let Some(progress) = self.partitions.get(&record.partition()) else { return Ok(true) };
        match item {
            Some(item) if progress.should_hand_out(summary) => {
                self.unfinished.push_back(Unfinished { item, source: ItemSource::Sink { summary, record } });
            }
            _ => self.advance_past(record.partition(), summary)?,
        }
        Ok(true)
    }

    /// The item, unless the record is of another contract. It fails if the record has to wait for its schema.
    fn select(&mut self, record: &Record) -> Result<(Option<Selected>, RecordSummary), ReadError> {
        let mut identity = None;
        let identify = |own: &Contract, drop: Decoded<'_>| identity = Identity::of_drop(own, drop);
        let progress = self.partitions.get(&record.partition());
        // A record that only refills the retry window is not worth waiting for.
        let item = if progress.is_some_and(|progress| progress.is_unfinished(record.offset())) {
            self.versions.select_or_wait(record, identify)?
        } else {
            self.versions.select(record, identify)?
        };
        Ok((item, RecordSummary { offset: record.offset(), size: record.size(), identity }))
    }

    fn note_schema_failure(&mut self, cause: ReadError) {
        if self.schema_failure.as_ref().is_none_or(|earlier| earlier.cause != cause) {
            tracing::warn!(%cause, "the reader will try again");
        }
        self.schema_failure = Some(SchemaFailure { cause, at: Instant::now() });
    }

    fn advance_past(&mut self, partition: i32, record: RecordSummary) -> Result<(), BusError> {
        if let Some(consumer) = &self.consumer
            && let Some(progress) = self.partitions.get_mut(&partition)
            && let Some(offset) = progress.advance_past(record)
        {
            consumer.mark(partition, &offset)?;
        }
        Ok(())
    }
}

impl Drop for AnyReader {
    fn drop(&mut self) {
        if let Err(cause) = self.close() {
            tracing::warn!(%cause, "the next reader may get some finished drops again");
        }
    }
}

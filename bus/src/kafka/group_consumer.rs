//! A member of a consumer group: a gate's on staging, or a reader's or a stage's on the sink.

use std::sync::{Arc, mpsc};
use std::task::Waker;
use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer, ConsumerGroupMetadata};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::describe::Describing;
use super::fetcher::{Fetched, Fetcher};
use super::settings::{self, REQUEST_TIMEOUT};
use crate::BusError;
use crate::error::Context;
use dropgate_config::{Config, Route};
use dropgate_records::TopicId;
use dropgate_records::stage::Checkpoint;

const ID_CHECK_EVERY: Duration = Duration::from_secs(1);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// A step of a rebalance.
pub enum GroupEvent {
    /// All partitions are gone, with everything fetched from them.
    Revoked,
    /// Answer with [`GroupConsumer::start`].
    Offered(Vec<i32>),
}

/// A group's offset in a partition, and the text that was committed with it.
#[derive(Clone, PartialEq, Eq)]
pub struct OffsetAndMetadata {
    pub offset: i64,
    pub metadata: String,
}

impl From<&Checkpoint> for OffsetAndMetadata {
    fn from(checkpoint: &Checkpoint) -> Self {
        Self { offset: checkpoint.offset, metadata: checkpoint.metadata() }
    }
}

impl From<OffsetAndMetadata> for Checkpoint {
    fn from(committed: OffsetAndMetadata) -> Self {
        Self::parse(committed.offset, &committed.metadata)
    }
}

pub struct GroupConsumer {
    /// It comes before the fetcher, whose client must outlive it.
    id_request: Option<Describing<'static>>,
    id_requested: Instant,
    pub(super) fetcher: Fetcher,
    /// Taken with the assignment, and never refreshed: a commit under a later generation would pass for partitions
    /// that another gate has had in between.
    pub(super) generation: Option<Arc<ConsumerGroupMetadata>>,
    subscribed: bool,
}

impl GroupConsumer {
    /// Joins as a static member, so that a restart under the same `id` resumes without a rebalance.
    pub fn join(config: &Config, route: &Route, id: &str) -> Result<Self, BusError> {
        Self::open(config, settings::consumer(config, &route.group, &[]).set("group.instance.id", id), &route.staging)
    }

    /// Joins as a reader. What it [marks](Self::mark) is committed in the background, and before a partition moves.
    pub fn join_as_reader(config: &Config, topic: &str, group: &str) -> Result<Self, BusError> {
        // An agent may work on one drop for a long time.
        let defaults = &[("max.poll.interval.ms", "3600000"), ("auto.commit.interval.ms", "100")];
        Self::open(config, settings::consumer(config, group, defaults).set("enable.auto.commit", "true"), topic)
    }

    /// Joins as a stage's static member. After [`GroupEvent::Revoked`] it may still commit, and must then
    /// [`release`](Self::release) its partitions.
    pub fn join_as_stage(config: &Config, topic: &str, group: &str, id: &str) -> Result<Self, BusError> {
        let member = Self::open(config, settings::consumer(config, group, &[]).set("group.instance.id", id), topic)?;
        member.fetcher.client.events().holds_revocation = true;
        Ok(member)
    }

    /// Lets the rebalance go on that a stage was told of.
    pub fn release(&mut self) -> Result<(), BusError> {
        self.generation = None;
        self.fetcher.discard_buffered(None);
        self.fetcher.client.consumer.unassign().context("give up the partitions")
    }

    /// A waker that ends a wait in [`fetch`](Self::fetch).
    pub fn fetch_waker(&self) -> Waker {
        self.fetcher.client.fetch_waker()
    }

    pub fn partition_count(&self) -> Result<usize, BusError> {
        self.fetcher.partition_count()
    }

    /// Fails unless Kafka answers, and has the topic.
    pub fn require_topic(self) -> Result<Self, BusError> {
        self.fetcher.partition_count().map(|_| self)
    }

    fn open(config: &Config, settings: &ClientConfig, topic: &str) -> Result<Self, BusError> {
        let fetcher = Fetcher::new(settings, topic)?;
        let member = Self {
            id_request: None,
            id_requested: Instant::now(),
            fetcher,
            generation: None,
            subscribed: config.backend.has_group_rebalancing,
        };
        if member.subscribed {
            member.subscribe()?;
        } else {
            // The embedded broker would keep a member waiting for seconds for others to join.
            let all = (0..member.fetcher.partition_count()? as i32).collect();
            member.fetcher.client.events().offered = Some(all);
        }
        Ok(member)
    }

    fn subscribe(&self) -> Result<(), BusError> {
        self.fetcher.client.consumer.subscribe(&[&self.fetcher.topic]).context("join the consumer group")
    }

    /// Call this only between transactions.
    pub fn next_event(&mut self) -> Result<Option<GroupEvent>, BusError> {
        self.fetcher.serve_events()?;
        let client = self.fetcher.client.clone();
        let mut events = client.events();
        if events.revoked || events.offered.is_some() {
            self.fetcher.end_idling();
        }
        if std::mem::take(&mut events.revoked) {
            self.fetcher.discard_buffered(None);
            if !events.holds_revocation {
                self.generation = None;
            }
            return Ok(Some(GroupEvent::Revoked));
        }
        let offered = events.offered.take();
        if offered.is_some() {
            self.generation = client.consumer.group_metadata().map(Arc::new);
        }
        Ok(offered.map(GroupEvent::Offered))
    }

    /// The topic's id. `None` on a broker without ids, and for a topic that does not exist.
    pub fn topic_id(&self) -> Result<Option<TopicId>, BusError> {
        if self.subscribed { self.fetcher.topic_id() } else { Ok(None) }
    }

    /// The same without waiting, about once a second. `None` in between, and while Kafka is away.
    pub fn poll_topic_id(&mut self) -> Option<TopicId> {
        if self.subscribed && self.id_request.is_none() && self.id_requested.elapsed() >= ID_CHECK_EVERY {
            let request =
                Describing::start(self.fetcher.client.consumer.client(), &[&self.fetcher.topic], false).ok()?;
            // SAFETY: the field is dropped before the fetcher.
            self.id_request = Some(unsafe { request.without_lifetime() });
            self.id_requested = Instant::now();
        }
        self.id_request.take_if(|request| request.is_answered())?.ids().ok()?[0]
    }

    /// The last error that the client reported, once.
    pub fn take_error(&self) -> Option<String> {
        self.fetcher.client.events().last_error.take()
    }

    /// The group's offsets. This waits for a transaction that a former owner has left open.
    pub fn committed(&self, partitions: &[i32]) -> Result<Vec<Option<OffsetAndMetadata>>, BusError> {
        committed_offsets(&self.fetcher, partitions, REQUEST_TIMEOUT)
    }

    /// Whether no transaction holds an offset for the partition for long.
    pub fn is_settled(&self, partition: i32) -> bool {
        committed_offsets(&self.fetcher, &[partition], Duration::from_millis(500)).is_ok()
    }

    /// The lowest offset, and the one after the last that a `read_committed` reader can see.
    pub fn watermarks(&self, partition: i32) -> Result<(i64, i64), BusError> {
        self.fetcher.watermarks(partition, Duration::from_secs(2))
    }

    /// The same for many partitions in two round trips. `None` unless all of them have a leader that answers.
    pub fn watermarks_together(&self, partitions: &[i32]) -> Option<Vec<(i64, i64)>> {
        self.fetcher.watermarks_together(partitions)
    }

    /// The partition's end as of the last fetch.
    pub fn known_end(&self, partition: i32) -> Option<i64> {
        self.fetcher.known_end(partition)
    }

    /// Starts to fetch exactly these partitions, at these offsets.
    pub fn start(&mut self, offsets: &[(i32, i64)]) -> Result<(), BusError> {
        self.fetcher.assign(offsets)
    }

    /// The next item, waiting at most `wait` for it.
    #[inline]
    pub fn fetch(&mut self, wait: Duration) -> Option<Fetched> {
        self.fetcher.next(wait)
    }

    /// The same for all that has been fetched, up to a limit.
    pub fn fetch_batch(&mut self, wait: Duration) -> Vec<Fetched> {
        self.fetcher.next_batch(wait)
    }

    /// What has been fetched already. It never blocks, so an event loop may call it.
    #[inline]
    pub fn fetch_without_waiting(&mut self) -> Option<Fetched> {
        self.fetcher.next_without_waiting()
    }

    /// Stops fetching the partition, and discards what has been prefetched from it.
    pub fn pause(&mut self, partition: i32) -> Result<(), BusError> {
        self.fetcher.pause(partition)
    }

    pub fn resume(&mut self, partition: i32, offset: i64) -> Result<(), BusError> {
        let consumer = &self.fetcher.client.consumer;
        let list = self.fetcher.list([(partition, offset)])?;
        // The seek comes first: the client's own position is past the held record, or there is none.
        let list = consumer.seek_partitions(list, REQUEST_TIMEOUT).context("rewind a partition")?;
        list.elements().iter().try_for_each(|element| element.error()).context("rewind a partition")?;
        consumer.resume(&list).context("resume a partition")?;
        // librdkafka's thread for the leader sleeps for up to a second unless a request wakes it. The answer is not needed.
        let _ = self.fetcher.watermarks(partition, Duration::from_millis(10));
        Ok(())
    }

    /// Stores the offset up to which a reader has finished, for the next commit in the background.
    pub fn mark(&self, partition: i32, next: &OffsetAndMetadata) -> Result<(), BusError> {
        self.fetcher.client.consumer.store_offsets(&self.list(&[(partition, next.clone())])?).context("note an offset")
    }

    /// The same for a mark whose metadata alone has changed, which the commits in the background would leave out.
    pub fn mark_metadata(&self, partition: i32, next: &OffsetAndMetadata) -> Result<(), BusError> {
        self.mark(partition, next)?;
        let list = self.list(&[(partition, next.clone())])?;
        self.fetcher.client.consumer.commit(&list, CommitMode::Async).context("note an offset")
    }

    pub(super) fn list(&self, offsets: &[(i32, OffsetAndMetadata)]) -> Result<TopicPartitionList, BusError> {
        offset_list(&self.fetcher, offsets)
    }

    /// Commits a reader's marks, and closes the client. Fails unless the broker confirms them within `timeout`.
    pub fn commit_and_close(self, timeout: Duration) -> Result<(), BusError> {
        let (confirm, confirmed) = mpsc::channel();
        std::thread::spawn(move || {
            let committed = match self.fetcher.client.consumer.commit_consumer_state(CommitMode::Sync) {
                Err(error) if error.rdkafka_error_code() == Some(RDKafkaErrorCode::NoOffset) => Ok(()),
                committed => committed.context("commit what was finished"),
            };
            // Closing leaves the group, which spares the next reader a wait.
            self.close(Duration::from_secs(1));
            confirm.send(committed)
        });

        confirmed.recv_timeout(timeout).map_err(|_| "the broker does not answer").context("commit what was finished")?
    }

    /// Commits offsets outside any transaction.
    pub fn commit(&self, offsets: &[(i32, OffsetAndMetadata)]) -> Result<(), BusError> {
        commit_offsets(&self.fetcher, offsets)
    }

    /// Makes the group share out its partitions anew.
    pub fn rejoin(&mut self) -> Result<(), BusError> {
        self.leave();
        self.subscribe()
    }

    /// Gives the partitions to the other gates now. A static member that just closes keeps them until it times out.
    pub fn leave(&mut self) {
        if !self.subscribed {
            return;
        }
        let client = &self.fetcher.client;
        client.events().holds_revocation = false;
        client.consumer.unsubscribe();
        // The request to leave follows the revocation, unless the client is closing by then.
        let deadline = Instant::now() + LEAVE_TIMEOUT;
        while client.has_member_id() && Instant::now() < deadline {
            client.consumer.poll(Duration::from_millis(5));
            // librdkafka first ends a rebalance that is under way. If this fails, the session's timeout ends the membership.
            if client.events().offered.take().is_some() {
                let _ = client.consumer.assign(&TopicPartitionList::new());
            }
        }
    }

    /// Closes the client, waiting at most `timeout` for that.
    pub fn close(self, timeout: Duration) {
        super::detached::close_within(self, timeout);
    }
}

fn offset_list(fetcher: &Fetcher, offsets: &[(i32, OffsetAndMetadata)]) -> Result<TopicPartitionList, BusError> {
    let list = fetcher.list(offsets.iter().map(|(partition, next)| (*partition, next.offset)))?;
    for (mut element, (_, next)) in list.elements().into_iter().zip(offsets) {
        if !next.metadata.is_empty() {
            element.set_metadata(&next.metadata);
        }
    }
    Ok(list)
}

pub(super) fn commit_offsets(fetcher: &Fetcher, offsets: &[(i32, OffsetAndMetadata)]) -> Result<(), BusError> {
    let committed = fetcher.client.consumer.commit(&offset_list(fetcher, offsets)?, CommitMode::Sync);
    committed.map_err(|error| BusError::of_commit("commit offsets", &error))
}

/// The group's offsets. This waits for a transaction that a former owner has left open.
pub(super) fn committed_offsets(
    fetcher: &Fetcher,
    partitions: &[i32],
    timeout: Duration,
) -> Result<Vec<Option<OffsetAndMetadata>>, BusError> {
    const ACTION: &str = "read the group's offsets";
    const HINT: &str = "if this lasts, look for a transaction that hangs on __consumer_offsets";
    if partitions.is_empty() {
        return Ok(Vec::new());
    }
    let asked = fetcher.list(partitions.iter().map(|partition| (*partition, 0)))?;
    let found = fetcher.client.consumer.committed_offsets(asked, timeout);
    let found = found.map_err(|cause| format!("{cause}; {HINT}")).context(ACTION)?;
    let offset_of = |partition: &i32| {
        let element = found.find_partition(&fetcher.topic, *partition).ok_or("no answer").context(ACTION)?;
        element.error().context(ACTION)?;
        let Offset::Offset(offset) = element.offset() else { return Ok(None) };
        Ok(Some(OffsetAndMetadata { offset, metadata: element.metadata().into() }))
    };
    partitions.iter().map(offset_of).collect()
}

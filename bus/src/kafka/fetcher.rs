//! Fetches one topic's records in batches, from a queue apart from the group's events.
//!
//! A rebalance therefore happens only where the caller asks for events, never in the middle of a transaction.

use parking_lot::Mutex;
use std::collections::VecDeque;
use std::ffi::CString;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_records::RecordView;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, Offset, TopicPartitionList, bindings as c};

use super::Record;
use super::consumer_client::{Callbacks, ConsumerClient};
use super::describe::Describing;
use super::fetch_size::FetchSize;
use super::ffi::bytes;
use super::settings::{self, REQUEST_TIMEOUT};
use crate::BusError;
use crate::error::Context;
use dropgate_records::TopicId;

const MAX_BATCH_ITEMS: usize = 256;
const PROBE_TIMEOUT: Duration = Duration::from_millis(20);
const WATERMARKS_TIMEOUT: Duration = Duration::from_secs(2);
/// A consumer that has had no record for this long lets its fetches wait longer. A broker answers as soon as a record
/// comes, so that spares only idle requests. The usual wait is short because other requests queue behind a fetch.
const IDLE_AFTER: Duration = Duration::from_secs(2);
const IDLE_FETCH_WAIT_MILLIS: usize = 1000;

/// One item of a fetch.
pub enum Fetched<R = Record> {
    Record(R),
    /// Everything before `offset` has been delivered. Markers and aborted records take offsets too.
    End {
        partition: i32,
        offset: i64,
    },
    /// The records at the partition's position no longer exist.
    Gone {
        partition: i32,
        cause: BusError,
    },
    /// What follows in the partition may have been skipped, or be misread.
    Error {
        partition: i32,
        cause: BusError,
    },
}

impl<R: RecordView> Fetched<R> {
    #[inline]
    pub fn partition(&self) -> i32 {
        match self {
            Self::Record(record) => record.partition(),
            Self::End { partition, .. } | Self::Gone { partition, .. } | Self::Error { partition, .. } => *partition,
        }
    }
}

fn set_fetch_size(client: &ConsumerClient, bytes: usize) {
    // SAFETY: the client is live.
    unsafe { settings::resize(client.native_ptr(), c"fetch.max.bytes", bytes) }
}

/// Lowers `shortest` to the time that the answer took.
fn timed_watermarks(
    client: &ConsumerClient,
    topic: &str,
    partition: i32,
    timeout: Duration,
    shortest: &Mutex<Option<Duration>>,
) -> Result<(i64, i64), BusError> {
    let asked = Instant::now();
    let found = client.consumer.fetch_watermarks(topic, partition, timeout);
    let found = found.context(format_args!("read the offsets of {topic}/{partition}"))?;
    note_round_trip(shortest, asked);
    Ok(found)
}

fn note_round_trip(shortest: &Mutex<Option<Duration>>, asked: Instant) {
    let mut shortest = shortest.lock();
    *shortest = Some(asked.elapsed().min(shortest.unwrap_or(Duration::MAX)));
}

pub(super) struct Fetcher {
    buffer: VecDeque<Record>,
    pub client: Arc<ConsumerClient>,
    pub topic: String,
    brokers: String,
    size: FetchSize,
    /// The partition and offset of the last record that was fetched, until the queue is found empty.
    last_fetched: Option<(i32, i64)>,
    /// The shortest time in which a leader has answered.
    round_trip: Mutex<Option<Duration>>,
    /// `None` if the fetches' wait is not the usual one, and stays as it is.
    idling: Option<Idling>,
}

struct Idling {
    last_activity: Instant,
    is_idle: bool,
}

impl Fetcher {
    pub fn new(settings: &ClientConfig, topic: &str) -> Result<Self, BusError> {
        Ok(Self::with_client(ConsumerClient::new(settings)?, settings, topic))
    }

    pub fn with_client(client: ConsumerClient, settings: &ClientConfig, topic: &str) -> Self {
        let max_size = settings.get("fetch.max.bytes").and_then(|bytes| bytes.parse().ok()).unwrap_or(usize::MAX);
        let is_member = settings.get("group.id") != Some(settings::NO_GROUP);
        let size = FetchSize::new(max_size, is_member, Instant::now());
        set_fetch_size(&client, size.bytes());
        Self {
            size,
            idling: (settings.get("fetch.wait.max.ms") == Some(settings::FETCH_WAIT_MILLIS))
                .then(|| Idling { last_activity: Instant::now(), is_idle: false }),
            last_fetched: None,
            round_trip: Mutex::default(),
            buffer: VecDeque::new(),
            client: Arc::new(client),
            topic: topic.into(),
            brokers: settings.get("bootstrap.servers").unwrap_or_default().into(),
        }
    }

    pub fn list(&self, offsets: impl IntoIterator<Item = (i32, i64)>) -> Result<TopicPartitionList, BusError> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            list.add_partition_offset(&self.topic, partition, Offset::Offset(offset)).context("list offsets")?;
        }
        Ok(list)
    }

    /// Starts to fetch exactly these partitions, at these offsets.
    ///
    /// None of them may be assigned already: stopping a partition undoes the forwarding of its queue, a moment later.
    pub fn assign(&mut self, starts: &[(i32, i64)]) -> Result<(), BusError> {
        self.buffer.clear();
        self.end_idling();
        self.start(starts, BaseConsumer::assign)
    }

    /// Fetches these partitions too.
    pub fn assign_more(&mut self, starts: &[(i32, i64)]) -> Result<(), BusError> {
        self.start(starts, BaseConsumer::incremental_assign)
    }

    fn start(
        &self,
        starts: &[(i32, i64)],
        assign: fn(&BaseConsumer<Callbacks>, &TopicPartitionList) -> KafkaResult<()>,
    ) -> Result<(), BusError> {
        let client = &self.client;
        let topic = CString::new(&*self.topic).context("name the topic")?;
        client.forward(&topic, starts.iter().map(|(partition, _)| *partition))?;
        let list = self.list(starts.iter().copied())?;
        // A pause outlasts an assignment.
        client
            .consumer
            .resume(&list)
            .and_then(|()| assign(&client.consumer, &list))
            .context(format_args!("start to read {}", self.topic))
    }

    pub fn pause(&mut self, partition: i32) -> Result<(), BusError> {
        self.discard_buffered(Some(partition));
        self.client.consumer.pause(&self.list([(partition, 0)])?).context("pause a partition")
    }

    pub fn discard_buffered(&mut self, partition: Option<i32>) {
        self.buffer.retain(|record| partition.is_some_and(|partition| record.partition() != partition));
    }

    /// Serves the client's callbacks. Fails only if the client is finished.
    pub fn serve_events(&self) -> Result<(), BusError> {
        loop {
            match self.client.consumer.poll(Duration::ZERO) {
                None => return Ok(()),
                Some(Ok(_)) => {
                    return Err(BusError::ConsumerFailed {
                        topic: self.topic.clone(),
                        cause: "a record arrived outside its queue".into(),
                    });
                }
                Some(Err(KafkaError::MessageConsumptionFatal(code))) => {
                    let cause =
                        self.client.consumer.client().fatal_error().map_or(code.to_string(), |(_, cause)| cause);
                    return Err(BusError::ConsumerFailed { topic: self.topic.clone(), cause });
                }
                Some(Err(_)) => {}
            }
        }
    }

    /// The lowest offset, and the one after the last that a `read_committed` reader can see.
    pub fn watermarks(&self, partition: i32, timeout: Duration) -> Result<(i64, i64), BusError> {
        timed_watermarks(&self.client, &self.topic, partition, timeout, &self.round_trip)
    }

    /// The same for several partitions, in their order.
    pub fn all_watermarks(&self, partitions: &[i32]) -> Result<Vec<(i64, i64)>, BusError> {
        let one_by_one = || partitions.iter().map(|partition| self.watermarks(*partition, REQUEST_TIMEOUT)).collect();
        self.watermarks_together(partitions).map_or_else(one_by_one, Ok)
    }

    /// The same in two round trips. `None` if any partition fails, or if there are too few to gain by it.
    pub fn watermarks_together(&self, partitions: &[i32]) -> Option<Vec<(i64, i64)>> {
        if partitions.len() <= 2 {
            return None;
        }
        let offsets_at = |end: Offset| -> Option<Vec<i64>> {
            let mut asked = TopicPartitionList::new();
            for partition in partitions {
                asked.add_partition_offset(&self.topic, *partition, end).ok()?;
            }
            let began = Instant::now();
            let found = self.client.consumer.offsets_for_times(asked, WATERMARKS_TIMEOUT).ok()?;
            note_round_trip(&self.round_trip, began);
            let offset_of = |partition: &i32| {
                let element = found.find_partition(&self.topic, *partition)?;
                element.error().ok()?;
                element.offset().to_raw().filter(|offset| *offset >= 0)
            };
            partitions.iter().map(offset_of).collect()
        };
        Some(offsets_at(Offset::Beginning)?.into_iter().zip(offsets_at(Offset::End)?).collect())
    }

    /// The partition's end as of the last fetch.
    pub fn known_end(&self, partition: i32) -> Option<i64> {
        let topic = CString::new(&*self.topic).ok()?;
        let client = self.client.native_ptr();
        let mut low = -1;
        let mut high = -1;
        // SAFETY: the client is live. On failure the outputs stay negative.
        unsafe { c::rd_kafka_get_watermark_offsets(client, topic.as_ptr(), partition, &mut low, &mut high) };
        (high >= 0).then_some(high)
    }

    /// `None` if the topic does not exist.
    pub fn topic_id(&self) -> Result<Option<TopicId>, BusError> {
        Ok(Describing::start(self.client.consumer.client(), &[&self.topic], false)?.ids()?[0])
    }

    /// The first offset whose record is of this time or later. `None` if there is none.
    pub fn offset_at(&self, partition: i32, millis: i64) -> Result<Option<i64>, BusError> {
        let found = self.client.consumer.offsets_for_times(self.list([(partition, millis.max(0))])?, REQUEST_TIMEOUT);
        let action = format_args!("read the offsets of {}/{partition}", self.topic);
        let found = found.context(action)?;
        let element = &found.elements()[0];
        element.error().context(action)?;
        Ok(if let Offset::Offset(offset) = element.offset() { Some(offset) } else { None })
    }

    pub fn metadata(&self) -> Result<Metadata, BusError> {
        self.client.consumer.fetch_metadata(Some(&self.topic), REQUEST_TIMEOUT / 2).map_err(|error| {
            // This is only to learn why. A client that is finished fails the next call too.
            let _ = self.serve_events();
            // The client's last error names the broker, but another call may have taken it.
            let cause = self.client.events().last_error.take();
            let cause = cause.unwrap_or_else(|| format!("{}: {error}", self.brokers));
            BusError::failed("reach Kafka", self.client.consumer.explain(cause))
        })
    }

    pub fn partition_count(&self) -> Result<usize, BusError> {
        Ok(super::topic::existing_layout(&self.metadata()?, &self.topic)?.partitions())
    }

    /// The next thing fetched, waiting at most `wait` for it.
    #[inline]
    pub fn next(&mut self, wait: Duration) -> Option<Fetched> {
        if self.buffer.is_empty() {
            self.refill(MAX_BATCH_ITEMS, Duration::ZERO);
        }
        // A batch would wait until it is full.
        if self.buffer.is_empty() && !wait.is_zero() {
            self.refill(1, wait);
        }
        self.pop()
    }

    /// All that has been fetched, up to a limit. It waits at most `wait` for the first item.
    pub fn next_batch(&mut self, wait: Duration) -> Vec<Fetched> {
        let Some(first) = self.next(wait) else { return Vec::new() };
        let mut batch = Vec::with_capacity(1 + self.buffer.len());
        batch.push(first);
        batch.extend(std::iter::from_fn(|| self.pop()));
        batch
    }

    /// The same for an event loop: it does not even wait to measure the round trip.
    #[inline]
    pub fn next_without_waiting(&mut self) -> Option<Fetched> {
        if self.buffer.is_empty() {
            self.take_from_queue(MAX_BATCH_ITEMS, Duration::ZERO);
            self.review_fetch_size(false);
        }
        self.pop()
    }

    #[inline]
    fn pop(&mut self) -> Option<Fetched> {
        let record = self.buffer.pop_front()?;
        let partition = record.partition();
        let detail = |error: &Record| String::from_utf8_lossy(error.value().unwrap_or_default()).into_owned();
        Some(match record.error() {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => Fetched::Record(record),
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__PARTITION_EOF => Fetched::End { partition, offset: record.offset() },
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET => Fetched::Gone {
                partition,
                cause: BusError::OffsetOutOfRange { topic: self.topic.clone(), partition, detail: detail(&record) },
            },
            error => {
                let detail = detail(&record);
                Fetched::Error {
                    partition,
                    cause: BusError::failed(
                        format!("fetch {}/{partition}", self.topic),
                        format!("{}: {detail}", RDKafkaErrorCode::from(error)),
                    ),
                }
            }
        })
    }

    fn refill(&mut self, max_items: usize, wait: Duration) {
        self.take_from_queue(max_items, wait);
        self.review_fetch_size(true);
    }

    fn take_from_queue(&mut self, max_items: usize, wait: Duration) {
        let mut messages = [ptr::null_mut(); MAX_BATCH_ITEMS];
        // SAFETY: the queue is ours, and the array has room for `max_items`.
        let count = unsafe {
            c::rd_kafka_consume_batch_queue(
                self.client.records.as_ptr(),
                wait.as_millis() as i32,
                messages.as_mut_ptr(),
                max_items,
            )
        };
        let messages = messages[..count.max(0) as usize].iter().filter_map(|message| NonNull::new(*message));
        // Another thread wrote the records. Asking for all of them at once overlaps the cache misses.
        for message in messages.clone() {
            // SAFETY: each message was just handed to us, and holds its value.
            let value = unsafe { bytes(message.as_ref().payload, message.as_ref().len) }.unwrap_or_default();
            std::hint::black_box(value.iter().step_by(64).take(4).chain(value.last()).fold(0, |all, byte| all | byte));
        }
        // SAFETY: each message was just handed to us.
        self.buffer.extend(messages.map(|message| unsafe { Record::own(message, self.client.clone()) }));
    }

    /// Makes the next fetches wait only briefly, since there is work.
    pub fn end_idling(&mut self) {
        self.review_idling(true, Instant::now());
    }

    fn review_idling(&mut self, is_active: bool, now: Instant) {
        let Some(idling) = &mut self.idling else { return };
        if is_active {
            idling.last_activity = now;
        }
        let is_idle = now - idling.last_activity > IDLE_AFTER;
        if std::mem::replace(&mut idling.is_idle, is_idle) != is_idle {
            let usual = settings::FETCH_WAIT_MILLIS.parse().expect("it is a number");
            let millis = if is_idle { IDLE_FETCH_WAIT_MILLIS } else { usual };
            // SAFETY: the client is live.
            unsafe { settings::resize(self.client.native_ptr(), c"fetch.wait.max.ms", millis) }
        }
    }

    fn review_fetch_size(&mut self, may_probe: bool) {
        let now = Instant::now();
        self.review_idling(!self.buffer.is_empty(), now);
        if let Some(last) = self.buffer.back() {
            let is_record = last.error() == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
            self.last_fetched = is_record.then(|| (last.partition(), last.offset()));
            self.size.delivered(self.buffer.iter().map(|record| record.value().map_or(0, <[u8]>::len)), now);
        } else if let Some((partition, offset)) = self.last_fetched.take()
            && self.known_end(partition).is_some_and(|end| end > offset + 1)
        {
            self.size.starved(now);
        }
        let round_trip = || {
            if may_probe && let Some(record) = self.buffer.back() {
                // Only the time that this takes is of interest.
                drop(timed_watermarks(&self.client, &self.topic, record.partition(), PROBE_TIMEOUT, &self.round_trip));
            }
            self.round_trip.lock().unwrap_or_default()
        };
        if let Some(bytes) = self.size.review(now, round_trip) {
            set_fetch_size(&self.client, bytes);
        }
    }
}

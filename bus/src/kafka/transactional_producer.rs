//! A transactional producer: the gate's and a stage's, with their offsets, and an operator's, with the ledger.

use parking_lot::Mutex;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::bindings as c;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::metadata::{Metadata, MetadataBroker};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;
use rdkafka::util::Timeout;
use rdkafka::{ClientConfig, ClientContext, Message};

use super::connected::{Connected, Native};
use super::describe::Describing;
use super::first_records::{FirstRecords, Turn};
use super::offset_commit::OffsetCommit;
use super::placement::Placement;
use super::produce::{ANY_PARTITION, Outgoing};
use super::settings::{self, REQUEST_TIMEOUT};
use super::topic::layout_of;
use super::{GroupConsumer, Headers, OffsetAndMetadata};
use crate::BusError;
use crate::error::Context;
use dropgate_config::Config;

/// A broker's refusal of a batch for what it holds. The broker says the same of each record in the batch.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the broker of {topic} refuses a record: {cause}")]
pub struct Refused {
    pub topic: String,
    pub cause: &'static str,
}

/// For a refusal that no single record explains.
impl From<Refused> for BusError {
    fn from(Refused { topic, cause }: Refused) -> Self {
        Self::failed(format!("write to {topic}"), format!("its broker refuses a record: {cause}"))
    }
}

/// A bad record and a broken system are different things. Only the first may become a dead letter.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SendError {
    #[error(transparent)]
    Refused(Refused),
    #[error(transparent)]
    Broken(#[from] BusError),
}

impl SendError {
    fn new(topic: &str, code: RDKafkaErrorCode) -> Self {
        let cause = match code {
            RDKafkaErrorCode::MessageSizeTooLarge | RDKafkaErrorCode::MessageBatchTooLarge => {
                "it needs to fit the topic's max.message.bytes"
            }
            RDKafkaErrorCode::InvalidTimestamp => "it needs a timestamp within the topic's bounds",
            RDKafkaErrorCode::InvalidRecord => "it needs to be valid for the topic; a compacted one needs a key",
            _ => return Self::Broken(BusError::failed(format!("write to {topic}"), code)),
        };
        Self::Refused(Refused { topic: topic.into(), cause })
    }
}

/// A topic that a [`TransactionalProducer`] writes to.
#[derive(Clone, Copy, Debug)]
pub struct TopicHandle(usize);

pub struct TransactionalRecord<'a> {
    pub topic: TopicHandle,
    /// [`Self::BY_KEY`] leaves it to the key.
    pub partition: i32,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// `None` means now. 0 is written as 1, because librdkafka would put the time of sending in its place.
    pub timestamp: Option<i64>,
    pub headers: Headers,
}

impl TransactionalRecord<'_> {
    pub const BY_KEY: i32 = ANY_PARTITION;
}

#[derive(Clone)]
struct FailedDelivery {
    topic: String,
    code: RDKafkaErrorCode,
}

/// The first failed delivery. The others only follow from it.
#[derive(Default)]
struct Reports(Mutex<Option<FailedDelivery>>);

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, reason, "producer error");
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = ();

    fn delivery(&self, report: &DeliveryResult<'_>, (): ()) {
        if let Err((error, record)) = report {
            let code = error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail);
            self.0.lock().get_or_insert_with(|| FailedDelivery { topic: record.topic().into(), code });
        }
    }
}

struct OpenTopic {
    name: String,
    handle: NonNull<c::rd_kafka_topic_t>,
    placement: RefCell<Placement>,
    first_records: RefCell<FirstRecords<Outgoing<Vec<u8>>>>,
}

/// A producer whose records and offsets commit together.
///
/// After any error, drop it and open another: that aborts what it left open, and is the one recovery that always works.
pub struct TransactionalProducer {
    producer: ManuallyDrop<Arc<Connected<BaseProducer<Reports>>>>,
    topics: Vec<OpenTopic>,
    transactional: bool,
    has_usual_partitioner: bool,
    /// The start of the open transaction.
    began: Cell<Instant>,
    brokers_seen: RefCell<BTreeSet<i32>>,
}

// SAFETY: librdkafka's topic handles are thread-safe.
unsafe impl Send for TransactionalProducer {}

impl TransactionalProducer {
    /// Fences every earlier producer with this `id`. No batch of several records grows past `batch_bytes`.
    pub fn open(config: &Config, id: &str, batch_bytes: usize) -> Result<Self, BusError> {
        let mut settings = settings::transactional_producer(config);
        let batch_bytes =
            settings.get("batch.size").and_then(|size| size.parse().ok()).unwrap_or(usize::MAX).min(batch_bytes);
        settings.set("batch.size", batch_bytes.to_string());
        Self::with_settings(config, id, settings)
    }

    fn with_settings(config: &Config, id: &str, mut settings: ClientConfig) -> Result<Self, BusError> {
        settings.set("delivery.report.only.error", "true");
        // The caller bounds what is outstanding. A full queue would only be one more way to fail.
        settings
            .set("queue.buffering.max.messages", "0")
            .set("queue.buffering.max.kbytes", "2147483647")
            .set("message.max.bytes", "1000000000");
        if config.backend.has_transactions {
            settings.set("transactional.id", id);
        }
        let producer = Connected::<BaseProducer<_>>::new(&settings, Reports::default())?;
        // SAFETY: the client is live.
        unsafe { settings::pipeline(producer.native_ptr(), &settings) };
        let opened = Self {
            producer: ManuallyDrop::new(producer.into()),
            has_usual_partitioner: settings::has_usual_partitioner(&settings),
            began: Instant::now().into(),
            brokers_seen: RefCell::default(),
            topics: Vec::new(),
            transactional: config.backend.has_transactions,
        };
        if opened.transactional {
            let started = opened.producer.init_transactions(REQUEST_TIMEOUT);
            started.map_err(|error| opened.producer.explain(error)).context("start transactions")?;
        }
        Ok(opened)
    }

    pub fn topic(&mut self, name: &str) -> Result<TopicHandle, BusError> {
        let c_name = CString::new(name).context("name a topic")?;
        // SAFETY: the client is live.
        let handle =
            unsafe { c::rd_kafka_topic_new(self.producer.client().native_ptr(), c_name.as_ptr(), ptr::null_mut()) };
        let handle =
            NonNull::new(handle).ok_or("librdkafka refuses its settings").context(format_args!("open {name}"))?;
        let placement = Placement::new(Instant::now()).into();
        self.topics.push(OpenTopic { name: name.into(), handle, placement, first_records: RefCell::default() });
        let index = self.topics.len() - 1;
        // Otherwise the first record waits up to a second for the topic's leaders to be looked up.
        self.look_up(&self.topics[index])?;
        Ok(TopicHandle(index))
    }

    fn look_up(&self, OpenTopic { name, placement, .. }: &OpenTopic) -> Result<(), BusError> {
        let metadata = self.producer.client().fetch_metadata(Some(name), REQUEST_TIMEOUT);
        let metadata = metadata.context(format_args!("look up {name}"))?;
        self.note_brokers(&metadata);
        // A topic that is missing or denied fails its first write, which says more.
        if let Ok(Some(layout)) = layout_of(&metadata, name) {
            placement.borrow_mut().follow(&layout, Instant::now());
        }
        Ok(())
    }

    /// Whether another producer has taken this one's id.
    pub fn is_fenced(&self) -> bool {
        use RDKafkaErrorCode::{Fenced, InvalidProducerEpoch, ProducerFenced};
        let fatal = self.producer.client().fatal_error().map(|(code, _)| code);
        matches!(fatal, Some(Fenced | ProducerFenced | InvalidProducerEpoch))
    }

    pub fn begin(&self) -> Result<(), BusError> {
        self.began.set(Instant::now());
        for (topic, partition) in self.first_records_in_flight() {
            // They are of a transaction that was aborted.
            topic.first_records.borrow_mut().on_failed(partition);
        }
        if self.transactional { self.producer.begin_transaction().context("begin a transaction") } else { Ok(()) }
    }

    #[inline]
    pub fn send(&self, record: TransactionalRecord<'_>) -> Result<(), SendError> {
        let TransactionalRecord { topic: TopicHandle(index), mut partition, key, value, timestamp, headers } = record;
        let topic = &self.topics[index];
        let timestamp = match timestamp {
            None => 0,
            Some(0) => 1,
            Some(millis) => millis,
        };
        if partition == TransactionalRecord::BY_KEY && self.has_usual_partitioner {
            partition = self.place(topic, key)?;
        }
        let record = Outgoing { partition, key, value, timestamp, headers };
        // With the user's own partitioner, only one request is in flight.
        if partition != TransactionalRecord::BY_KEY {
            let mut first_records = topic.first_records.borrow_mut();
            if first_records.turn(partition, self.began.get()) == Turn::Later {
                first_records.hold(partition, record.into_owned());
                return Ok(());
            }
        }
        self.produce(topic, record)
    }

    fn place(&self, topic: &OpenTopic, key: Option<&[u8]>) -> Result<i32, BusError> {
        if topic.placement.borrow_mut().take_refresh(self.began.get()) {
            self.look_up(topic)?;
        }
        Ok(topic.placement.borrow().partition(key, self.began.get()))
    }

    #[inline]
    fn produce(&self, topic: &OpenTopic, record: Outgoing<impl AsRef<[u8]>>) -> Result<(), SendError> {
        // SAFETY: the client is live, and the topic is its own.
        let outcome = unsafe { record.produce(self.producer.native_ptr(), topic.handle.as_ptr(), ptr::null_mut()) };
        // A transaction that has failed refuses further records. The cause is in a delivery report.
        outcome.map_err(|code| self.failed_delivery().unwrap_or_else(|| self.explain(&topic.name, code)))
    }

    fn failed_delivery(&self) -> Option<SendError> {
        // Each poll serves one event.
        for _ in 0..self.producer.in_flight_count().min(8) {
            self.producer.poll(Duration::ZERO);
        }
        let FailedDelivery { topic, code } = self.producer.context().0.lock().clone()?;
        Some(self.explain(&topic, code))
    }

    /// A transaction that fails purges its records, and their reports say only that.
    fn explain(&self, topic: &str, code: RDKafkaErrorCode) -> SendError {
        use RDKafkaErrorCode::{PurgeInflight, PurgeQueue, State, TopicAuthorizationFailed};
        let mut cause = None;
        // A failed transaction answers any call with its error. The caller drops this producer in any case.
        if matches!(code, PurgeQueue | PurgeInflight | State)
            && let Err(KafkaError::Transaction(error)) = self.producer.begin_transaction()
        {
            cause = Some(error);
        }
        if cause.as_ref().map_or(code, |error| error.code()) == TopicAuthorizationFailed {
            let denied = self.topics_that_deny_write().unwrap_or(topic.into());
            return BusError::WriteDenied { topics: denied }.into();
        }
        match cause {
            Some(error) => {
                BusError::failed(format!("write to {topic}"), super::ffi::without_timing(&error.string())).into()
            }
            None => SendError::new(topic, code),
        }
    }

    fn topics_that_deny_write(&self) -> Option<String> {
        let names = Vec::from_iter(self.topics.iter().map(|topic| topic.name.as_str()));
        let described = Describing::start(self.producer.client(), &names, true).and_then(|asked| asked.wait()).ok()?;
        let denied = Vec::from_iter(described.into_iter().filter(|topic| topic.denies_write).map(|topic| topic.name));
        (!denied.is_empty()).then(|| denied.join(" and "))
    }

    /// Asks for the ids of these topics, without waiting for the answer.
    pub fn describe(&self, topics: &[&str]) -> Result<Describing<'_>, BusError> {
        Describing::start(self.producer.client(), topics, false)
    }

    /// Waits until the broker has taken all but `max_outstanding` of the records that were sent, or has refused one.
    pub fn drain_to(&self, max_outstanding: usize) -> Result<(), SendError> {
        let first_records = self.first_records_in_flight();
        if !first_records.is_empty() {
            self.await_broker(0)?;
        }
        for (topic, partition) in first_records {
            let held = topic.first_records.borrow_mut().on_stored(partition, Instant::now());
            held.into_iter().try_for_each(|record| self.produce(topic, record))?;
        }
        self.await_broker(max_outstanding)
    }

    fn first_records_in_flight(&self) -> Vec<(&OpenTopic, i32)> {
        let mut found = Vec::new();
        for topic in &self.topics {
            found.extend(topic.first_records.borrow().in_flight().map(|partition| (topic, partition)));
        }
        found
    }

    /// The wrapper's own flush takes 100 ms whenever a record is outstanding.
    fn await_broker(&self, max_outstanding: usize) -> Result<(), SendError> {
        // librdkafka spins during a flush, while a partition has one batch in flight and more records behind it.
        let mut before = usize::MAX;
        while let outstanding = self.producer.in_flight_count() as usize
            && max_outstanding > 0
            && (max_outstanding + 1..before).contains(&outstanding)
        {
            std::thread::sleep(Duration::from_millis(3));
            before = outstanding;
        }
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        loop {
            // SAFETY: the client is live. A failed record counts as outstanding until its report is served.
            let flush = || unsafe { c::rd_kafka_flush(self.producer.client().native_ptr(), 2) } == OK;
            let drained = self.producer.in_flight_count() as usize <= max_outstanding || flush();
            match self.failed_delivery() {
                Some(error) => return Err(error),
                None if drained => return Ok(()),
                None if Instant::now() > deadline => {
                    return Err(BusError::failed("write", "the broker takes no records").into());
                }
                None => {}
            }
        }
    }

    /// Waits until the broker has taken all records, and meanwhile adds each partition's next offset to the transaction.
    pub fn drain_with_offsets(
        &self,
        consumer: &GroupConsumer,
        offsets: &[(i32, OffsetAndMetadata)],
    ) -> Result<(), SendError> {
        if !self.transactional {
            self.drain_to(0)?;
            return Ok(consumer.commit(offsets)?);
        }
        let commit = self.send_offsets(consumer, offsets)?;
        let drained = self.drain_to(0);
        let sent = commit.wait(|| self.has_lost_broker());
        match (drained, sent) {
            (Ok(()), sent) => Ok(sent?),
            // Either failure purges the records that wait, so the first cause may be that of the offsets.
            (Err(SendError::Broken(_)), Err(cause @ (BusError::Rebalanced | BusError::Fenced { .. }))) => {
                Err(cause.into())
            }
            // librdkafka tells the transaction's error only while no other call is under way.
            (Err(error), _) => Err(self.failed_delivery().unwrap_or(error)),
        }
    }

    fn send_offsets(
        &self,
        consumer: &GroupConsumer,
        offsets: &[(i32, OffsetAndMetadata)],
    ) -> Result<OffsetCommit, BusError> {
        let producer = Arc::clone(&self.producer);
        let offsets = consumer.list(offsets)?;
        let generation = consumer.generation.clone().ok_or(BusError::Rebalanced)?;
        OffsetCommit::start(move || {
            retrying(|| producer.send_offsets_to_transaction(&offsets, &generation, REQUEST_TIMEOUT))
                .map_err(|error| BusError::of_commit("commit the offsets", &error))
        })
    }

    fn has_lost_broker(&self) -> bool {
        let topic = self.topics.first().map(|topic| topic.name.as_str());
        let metadata = self.producer.client().fetch_metadata(topic, Duration::from_secs(1));
        metadata.is_ok_and(|metadata| self.note_brokers(&metadata) > metadata.brokers().len())
    }

    /// Gives the number of brokers that this producer has ever seen.
    fn note_brokers(&self, metadata: &Metadata) -> usize {
        let mut seen = self.brokers_seen.borrow_mut();
        seen.extend(metadata.brokers().iter().map(MetadataBroker::id));
        seen.len()
    }

    /// Writes an abort marker of `id`, and no record, to this many partitions of each topic and where the group keeps
    /// its offsets. That ends what `id` has open there without its coordinator's knowledge, and fences its producer.
    pub fn write_abort_markers(
        config: &Config,
        id: &str,
        topics: &[(&str, usize)],
        consumer: &GroupConsumer,
        offsets: &[(i32, OffsetAndMetadata)],
    ) -> Result<(), BusError> {
        // A record that waits in the queue makes its partition part of the transaction, and the abort discards it.
        let mut settings = settings::transactional_producer(config);
        settings.set("linger.ms", "50000").set("batch.num.messages", "1000").set("batch.size", "1000000");
        settings.set("transaction.timeout.ms", "60000").set("message.timeout.ms", "60000");
        let mut producer = Self::with_settings(config, id, settings)?;
        let topics = topics.iter().map(|(name, partitions)| Ok((producer.topic(name)?, *partitions as i32)));
        let topics = topics.collect::<Result<Vec<_>, BusError>>()?;
        producer.begin()?;
        for (topic, partition) in topics.into_iter().flat_map(|(topic, count)| (0..count).map(move |at| (topic, at))) {
            let nothing = TransactionalRecord {
                topic,
                partition,
                key: None,
                value: None,
                timestamp: None,
                headers: Headers::default(),
            };
            producer.send(nothing).context("end a transaction")?;
        }
        // librdkafka registers partitions in the background.
        std::thread::sleep(Duration::from_millis(200));
        let sent = producer.send_offsets(consumer, offsets).and_then(|commit| commit.wait(|| false));
        producer.abort(REQUEST_TIMEOUT);
        sent
    }

    /// Commits what was sent and [drained](Self::drain_to).
    ///
    /// An error does not prove that nothing was committed. Start again from what Kafka holds, never from memory.
    pub fn commit(&self) -> Result<(), BusError> {
        if !self.transactional {
            return Ok(());
        }
        assert!(self.first_records_in_flight().is_empty(), "records that are held back would miss the commit");
        // "Never" stands for the rest of the transaction's time. Any other value can leave the client out of step.
        retrying(|| self.producer.commit_transaction(Timeout::Never))
            .map_err(|error| BusError::of_commit("commit a transaction", &error))
    }

    /// Tries for at most `timeout` to abort the open transaction. The next producer with this id would abort it too,
    /// but takes longer.
    pub fn abort(&self, timeout: Duration) {
        if !self.transactional {
            return;
        }
        let producer = Arc::clone(&self.producer);
        let aborting = std::thread::spawn(move || producer.abort_transaction(timeout));
        // An abort waits until the reports of the records that it purges are served.
        let deadline = Instant::now() + timeout;
        while !aborting.is_finished() && Instant::now() < deadline {
            self.producer.poll(Duration::from_millis(1));
        }
    }
}

fn retrying(mut call: impl FnMut() -> KafkaResult<()>) -> KafkaResult<()> {
    let deadline = Instant::now() + REQUEST_TIMEOUT;
    loop {
        match call() {
            Err(KafkaError::Transaction(error))
                if !error.txn_requires_abort() && error.is_retriable() && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            outcome => return outcome,
        }
    }
}

impl Drop for TransactionalProducer {
    fn drop(&mut self) {
        for topic in &self.topics {
            // SAFETY: the handle is ours, and the producer is still there.
            unsafe { c::rd_kafka_topic_destroy(topic.handle.as_ptr()) };
        }
        // SAFETY: this is the last use of the field.
        super::detached::close_within(unsafe { ManuallyDrop::take(&mut self.producer) }, Duration::ZERO);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{EmbeddedBroker, Scan, ScanRange};
    use dropgate_records::RecordView;

    #[test]
    fn a_timestamp_of_0_does_not_become_the_time_of_sending() {
        let mut config = Config::default();
        let _broker = EmbeddedBroker::start(&mut config).unwrap();
        let mut producer = TransactionalProducer::open(&config, "id", 1000).unwrap();
        let topic = producer.topic("drops.sink").unwrap();
        for timestamp in [Some(0), Some(7)] {
            let headers = Headers::default();
            producer
                .send(TransactionalRecord { topic, partition: 0, key: None, value: Some(b"v"), timestamp, headers })
                .unwrap();
        }
        producer.drain_to(0).unwrap();
        let mut scan = Scan::open(&config, "drops.sink", ScanRange::Stored).unwrap();
        assert_eq!([(); 2].map(|()| scan.next_stored().unwrap().unwrap().timestamp()), [1, 7]);
    }
}

//! The door's producer: idempotent, and with a report for each record.

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use rdkafka::ClientConfig;
use rdkafka::producer::{Producer, ThreadedProducer};

use super::connected::{Connected, Native};
use super::headers::Headers;
use super::placement::Placement;
use super::produce::{ANY_PARTITION, Outgoing};
use super::send_queue::{Delivery, QueueLimits, SendQueue};
use super::settings::{self, REQUEST_TIMEOUT};
use super::topic::existing_layout;
use crate::BusError;
use crate::error::Context;
use dropgate_config::Config;
use dropgate_records::header;

/// A refresh keeps its producer from closing.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(1);

type Client = Connected<ThreadedProducer<SendQueue>>;
/// By topic.
type Placements = Mutex<HashMap<String, Placement>>;

/// A record for a [`Sender`].
#[derive(Default)]
pub struct ProducerRecord<'a> {
    pub topic: &'a str,
    /// `None` leaves it to the key.
    pub partition: Option<i32>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// The token for its verdict.
    pub token: Option<&'a str>,
    /// Whether the gate is asked to remember the drop by its `drop_id`.
    pub is_idempotent: bool,
    /// Its other headers.
    pub headers: &'a [(&'a str, Option<&'a [u8]>)],
}

impl ProducerRecord<'_> {
    fn all_headers(&self) -> Headers {
        let mut headers = Headers::default();
        if let Some(token) = self.token {
            headers.add(header::WAIT, token.as_bytes());
        }
        if self.is_idempotent {
            headers.add(header::IDEMPOTENT, b"");
        }
        for (name, value) in self.headers {
            headers.add_raw(name.as_bytes(), *value);
        }
        headers
    }
}

pub struct Sender {
    settings: ClientConfig,
    batch_bytes: usize,
    has_usual_partitioner: bool,
    producer: RwLock<Arc<Client>>,
    placements: Arc<Placements>,
}

fn create(settings: &ClientConfig, batch_bytes: usize) -> Result<Arc<Client>, BusError> {
    // librdkafka reads 0 as no limit.
    let limit =
        |key| settings::number(settings, key).filter(|limit| *limit > 0.0).map_or(usize::MAX, |limit| limit as usize);
    let limits = QueueLimits {
        records: limit("queue.buffering.max.messages"),
        bytes: limit("queue.buffering.max.kbytes").saturating_mul(1024),
    };
    let mut settings = settings.clone();
    settings.set("queue.buffering.max.messages", "0").set("queue.buffering.max.kbytes", "2147483647");
    let producer = Client::new(&settings, SendQueue::new(batch_bytes, limits))?;
    producer.context().client.store(producer.native_ptr(), Ordering::SeqCst);
    // SAFETY: the client is live.
    unsafe { settings::pipeline(producer.native_ptr(), &settings) };
    Ok(producer.into())
}

fn look_up(producer: &Client, topic: &str, timeout: Duration, placements: &Placements) -> Result<(), BusError> {
    let metadata = producer.client().fetch_metadata(Some(topic), timeout).map_err(|error| producer.explain(error));
    let layout = existing_layout(&metadata.context(format_args!("look up {topic}"))?, topic)?;
    let now = Instant::now();
    placements.lock().entry(topic.into()).or_insert_with(|| Placement::new(now)).follow(&layout, now);
    Ok(())
}

impl Sender {
    /// No batch of several records grows past `batch_bytes`.
    pub fn open(config: &Config, batch_bytes: usize) -> Result<Self, BusError> {
        let mut settings = settings::door_producer(config);
        settings.set("batch.size", batch_bytes.to_string());
        Ok(Self {
            producer: create(&settings, batch_bytes)?.into(),
            has_usual_partitioner: settings::has_usual_partitioner(&settings),
            placements: Arc::default(),
            settings,
            batch_bytes,
        })
    }

    /// Fails if there is no such topic. Call it before the first record, unless the topic has only one partition.
    pub fn look_up(&self, topic: &str) -> Result<(), BusError> {
        let producer = self.producer.read().clone();
        look_up(&producer, topic, REQUEST_TIMEOUT, &self.placements)
    }

    /// Never blocks. Calls `report` exactly once, unless the queue is full: then it returns false.
    pub fn try_send(
        &self,
        outgoing: &ProducerRecord<'_>,
        report: impl FnOnce(Delivery) + Send + Sync + 'static,
    ) -> bool {
        let ProducerRecord { topic, key, value, .. } = *outgoing;
        let producer = self.producer.read().clone();
        let queue = producer.context();
        if !queue.has_room(value.map_or(0, <[u8]>::len)) {
            return false;
        }
        let expected = outgoing.partition.unwrap_or_else(|| self.place(&producer, topic, key));
        // librdkafka places a key itself, since its metadata is fresh after a pause too.
        let is_left_open = outgoing.partition.is_none() && (key.is_some() || !self.has_usual_partitioner);
        let partition = if is_left_open { ANY_PARTITION } else { expected };
        let record = Outgoing { partition, key, value, timestamp: 0, headers: outgoing.all_headers() };
        queue.add(topic, expected, record, Box::new(report));
        // SAFETY: the client is live, and no text is asked for.
        let fatal_error =
            unsafe { rdkafka::bindings::rd_kafka_fatal_error(producer.native_ptr(), std::ptr::null_mut(), 0) };
        if fatal_error != rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            drop(producer);
            self.replace_finished_producer();
        }
        true
    }

    fn place(&self, producer: &Arc<Client>, topic: &str, key: Option<&[u8]>) -> i32 {
        let now = Instant::now();
        let mut placements = self.placements.lock();
        let Some(placement) = placements.get_mut(topic) else { return 0 };
        if placement.take_refresh(now) {
            let (producer, topic, placements) = (producer.clone(), topic.to_owned(), self.placements.clone());
            // After any failure the last layout stays in use, until the next refresh.
            let _ = std::thread::Builder::new().spawn(move || look_up(&producer, &topic, REFRESH_TIMEOUT, &placements));
        }
        placement.partition(key, now)
    }

    /// Writes records of one topic, waits for the broker, and gives their offsets in the order of their delivery.
    pub fn write_all(&self, records: &[ProducerRecord<'_>]) -> Result<Vec<i64>, BusError> {
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        let (report, reports) = mpsc::channel();
        for record in records {
            loop {
                let report = report.clone();
                // The report is lost only if the wait below has ended.
                if self.try_send(record, move |delivery| _ = report.send(delivery)) || Instant::now() > deadline {
                    break;
                }
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        let await_offset = |record: &ProducerRecord<'_>| {
            let cause = match reports.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(Delivery::Stored(origin)) => return Ok(origin.offset),
                Ok(Delivery::TooLarge) => "a record is larger than its max.message.bytes".into(),
                Ok(Delivery::Failed(cause) | Delivery::Unknown(cause)) => cause,
                Err(_) => "the broker does not answer".into(),
            };
            Err(BusError::of_write(record.topic, &cause))
        };
        records.iter().map(await_offset).collect()
    }

    /// After a fatal error an idempotent producer takes nothing more, and a door may live for months.
    fn replace_finished_producer(&self) {
        let mut producer = self.producer.write();
        if producer.client().fatal_error().is_some()
            && let Ok(fresh) = create(&self.settings, self.batch_bytes)
        {
            super::detached::close_within(std::mem::replace(&mut *producer, fresh), Duration::ZERO);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::EmbeddedBroker;
    use rdkafka::bindings as c;

    #[test]
    fn a_fatal_error_costs_one_record_that_is_surely_not_stored() {
        let mut config = Config::default();
        let _broker = EmbeddedBroker::start(&mut config).unwrap();
        let sender = Sender::open(&config, 1000).unwrap();
        let send = || {
            let (report, reported) = std::sync::mpsc::channel();
            let outgoing =
                ProducerRecord { topic: "drops.staging", key: None, value: Some(b"v"), ..Default::default() };
            assert!(sender.try_send(&outgoing, move |delivery| report.send(delivery).unwrap()));
            reported.recv_timeout(Duration::from_secs(30)).unwrap()
        };
        let client = sender.producer.read().client().native_ptr();
        let error = c::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER;
        // SAFETY: the client is live.
        unsafe { c::rd_kafka_test_fatal_error(client, error, c"planted".as_ptr()) };
        assert!(matches!([send(), send()], [Delivery::Failed(_), Delivery::Stored(_)]));
    }
}

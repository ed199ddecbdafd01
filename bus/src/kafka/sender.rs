//! The door's producer: idempotent, and with a report for each record.

use parking_lot::RwLock;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rdkafka::bindings::{self as c, rd_kafka_vtype_t::*};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message};

use super::settings::{self, REQUEST_TIMEOUT};
use super::topic::existing_layout;
use crate::BusError;
use crate::error::Context;
use dropgate_config::Config;
use dropgate_records::{Origin, header};

#[derive(Debug)]
pub enum Delivery {
    Stored(Origin),
    /// The topic will never take a record of this size.
    TooLarge,
    /// Surely not stored.
    Failed(String),
    /// The broker never answered.
    Unknown(String),
}

type Report = Box<dyn FnOnce(Delivery) + Send + Sync>;

/// The opaque value that librdkafka keeps with each record.
struct Attempt {
    report: Report,
    /// The size that its batch could grow to.
    batch_bytes: usize,
}

/// Passes on delivery reports, and sends again the records of a batch that was too large.
struct Reports {
    /// The producer that this is the context of.
    client: AtomicPtr<c::rd_kafka_t>,
    batch_bytes: AtomicUsize,
}

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, reason, "producer error");
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = Box<Attempt>;

    fn delivery(&self, result: &DeliveryResult<'_>, attempt: Box<Attempt>) {
        let (error, record) = match result {
            Ok(record) => {
                let origin =
                    Origin { topic: record.topic().into(), partition: record.partition(), offset: record.offset() };
                return (attempt.report)(Delivery::Stored(origin));
            }
            Err(failure) => failure,
        };
        // SAFETY: the message is live during its report.
        let status = unsafe { c::rd_kafka_message_status(record.ptr()) };
        match failed(error, status == c::rd_kafka_msg_status_t::RD_KAFKA_MSG_STATUS_NOT_PERSISTED) {
            // A broker refuses a whole batch. Only a record that fills one was surely alone in it.
            Delivery::TooLarge if record.key_len() + record.payload_len() < attempt.batch_bytes => {
                self.resend_in_a_smaller_batch(record, attempt);
            }
            delivery => (attempt.report)(delivery),
        }
    }
}

impl Reports {
    fn resend_in_a_smaller_batch(&self, record: &BorrowedMessage<'_>, mut attempt: Box<Attempt>) {
        let client = self.client.load(Ordering::SeqCst);
        attempt.batch_bytes = self.batch_bytes.load(Ordering::SeqCst).min(attempt.batch_bytes / 2);
        self.batch_bytes.store(attempt.batch_bytes, Ordering::SeqCst);
        let mut headers = ptr::null_mut();
        // SAFETY: the client is live while it serves reports, and the message during its own. Each tag is followed by
        // the types that rdkafka.h gives for it. The headers and the attempt are librdkafka's only if it takes the record.
        unsafe {
            settings::resize(client, c"batch.size", attempt.batch_bytes.max(1));
            c::rd_kafka_message_detach_headers(record.ptr(), &mut headers);
            let message = &*record.ptr();
            let attempt = Box::into_raw(attempt);
            #[rustfmt::skip]
            let outcome = c::rd_kafka_producev(
                client,
                RD_KAFKA_VTYPE_RKT, message.rkt,
                RD_KAFKA_VTYPE_PARTITION, message.partition,
                RD_KAFKA_VTYPE_MSGFLAGS, c::RD_KAFKA_MSG_F_COPY,
                RD_KAFKA_VTYPE_KEY, message.key, message.key_len,
                RD_KAFKA_VTYPE_VALUE, message.payload, message.len,
                RD_KAFKA_VTYPE_HEADERS, headers,
                RD_KAFKA_VTYPE_OPAQUE, attempt,
                RD_KAFKA_VTYPE_END,
            );
            if let code = RDKafkaErrorCode::from(outcome)
                && code != RDKafkaErrorCode::NoError
            {
                if !headers.is_null() {
                    c::rd_kafka_headers_destroy(headers);
                }
                (Box::from_raw(attempt).report)(failed(&KafkaError::MessageProduction(code), true));
            }
        }
    }
}

fn failed(error: &KafkaError, is_surely_not_stored: bool) -> Delivery {
    match error.rdkafka_error_code() {
        Some(RDKafkaErrorCode::MessageSizeTooLarge | RDKafkaErrorCode::MessageBatchTooLarge) => Delivery::TooLarge,
        _ if is_surely_not_stored => Delivery::Failed(error.to_string()),
        _ => Delivery::Unknown(error.to_string()),
    }
}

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

pub struct Sender {
    settings: ClientConfig,
    batch_bytes: usize,
    producer: RwLock<ThreadedProducer<Reports>>,
}

fn create(settings: &ClientConfig, batch_bytes: usize) -> KafkaResult<ThreadedProducer<Reports>> {
    let context = Reports { client: AtomicPtr::default(), batch_bytes: batch_bytes.into() };
    let producer: ThreadedProducer<Reports> = settings.create_with_context(context)?;
    producer.context().client.store(producer.client().native_ptr(), Ordering::SeqCst);
    Ok(producer)
}

impl Sender {
    /// No batch of several records grows past `batch_bytes`.
    pub fn open(config: &Config, batch_bytes: usize) -> Result<Self, BusError> {
        let mut settings = settings::door_producer(config);
        settings.set("batch.size", batch_bytes.to_string());
        let producer = create(&settings, batch_bytes).context("create a Kafka producer")?;
        Ok(Self { producer: RwLock::new(producer), settings, batch_bytes })
    }

    /// Fails if there is no such topic. It also spares the first record the wait for the topic's leaders.
    pub fn look_up(&self, topic: &str) -> Result<(), BusError> {
        let producer = self.producer.read();
        let metadata =
            producer.client().fetch_metadata(Some(topic), REQUEST_TIMEOUT).context(format_args!("look up {topic}"))?;
        existing_layout(&metadata, topic).map(drop)
    }

    /// Never blocks. Calls `report` exactly once, unless the queue is full: then it returns false.
    pub fn try_send(
        &self,
        outgoing: &ProducerRecord<'_>,
        report: impl FnOnce(Delivery) + Send + Sync + 'static,
    ) -> bool {
        let producer = self.producer.read();
        let batch_bytes = producer.context().batch_bytes.load(Ordering::SeqCst);
        let mut record =
            BaseRecord::with_opaque_to(outgoing.topic, Box::new(Attempt { report: Box::new(report), batch_bytes }));
        record.partition = outgoing.partition;
        record.key = outgoing.key;
        record.payload = outgoing.value;
        record.headers =
            outgoing.token.map(|token| OwnedHeaders::new().insert(Header { key: header::WAIT, value: Some(token) }));
        if outgoing.is_idempotent {
            let headers = record.headers.unwrap_or_default();
            record.headers = Some(headers.insert(Header { key: header::IDEMPOTENT, value: Some("") }));
        }
        for &(key, value) in outgoing.headers {
            record.headers = Some(record.headers.unwrap_or_default().insert(Header { key, value }));
        }
        let Err((error, unsent)) = producer.send(record) else { return true };
        drop(producer);
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::QueueFull) => return false,
            Some(RDKafkaErrorCode::Fatal) => self.replace_finished_producer(),
            _ => {}
        }
        (unsent.delivery_opaque.report)(failed(&error, true));
        true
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

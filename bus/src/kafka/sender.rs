//! The door's producer: idempotent, and with a report for each record.

use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message};

use super::settings::{self, REQUEST_TIMEOUT};
use super::topic::existing_layout;
use crate::error::Doing;
use crate::{BusError, Config, Origin, header};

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

struct Reports;

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, reason, "producer error");
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = Box<Report>;

    fn delivery(&self, result: &DeliveryResult<'_>, report: Box<Report>) {
        report(match result {
            Ok(record) => Delivery::Stored(Origin {
                topic: record.topic().into(),
                partition: record.partition(),
                offset: record.offset(),
            }),
            // SAFETY: the message is live during its report.
            Err((error, record)) => failed(
                error,
                unsafe { c::rd_kafka_message_status(record.ptr()) }
                    == c::rd_kafka_msg_status_t::RD_KAFKA_MSG_STATUS_NOT_PERSISTED,
            ),
        });
    }
}

fn failed(error: &KafkaError, surely: bool) -> Delivery {
    match error.rdkafka_error_code() {
        Some(RDKafkaErrorCode::MessageSizeTooLarge | RDKafkaErrorCode::MessageBatchTooLarge) => Delivery::TooLarge,
        _ if surely => Delivery::Failed(error.to_string()),
        _ => Delivery::Unknown(error.to_string()),
    }
}

/// A record for a [`Sender`].
pub struct Parcel<'a> {
    pub topic: &'a str,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// The token for its verdict.
    pub token: Option<&'a str>,
}

pub struct Sender {
    settings: ClientConfig,
    producer: RwLock<ThreadedProducer<Reports>>,
}

impl Sender {
    /// No batch of several records grows past `batch_bytes`.
    pub fn open(config: &Config, batch_bytes: usize) -> Result<Self, BusError> {
        let defaults = &[
            // The partitioner is Java's, so that a key has one partition whoever produces it.
            ("partitioner", "murmur2_random"),
            ("linger.ms", "2"),
            // Shorter than a caller's usual wait, which then ends with a clear word.
            ("message.timeout.ms", "20000"),
            ("queue.buffering.max.kbytes", "262144"),
        ];
        let mut settings = settings::producer(config, defaults);
        let producer = settings.set("batch.size", batch_bytes.to_string()).create_with_context(Reports);
        Ok(Self { producer: RwLock::new(producer.doing("create a Kafka producer")?), settings })
    }

    /// Fails if there is no such topic. It also spares the first record the wait for the topic's leaders.
    pub fn look_up(&self, topic: &str) -> Result<(), BusError> {
        let producer = self.producer.read().unwrap_or_else(PoisonError::into_inner);
        let metadata =
            producer.client().fetch_metadata(Some(topic), REQUEST_TIMEOUT).doing(format_args!("look up {topic}"))?;
        existing_layout(&metadata, topic).map(drop)
    }

    /// Never blocks. Calls `report` exactly once, unless the queue is full: then it returns false.
    pub fn try_send(&self, parcel: &Parcel<'_>, report: impl FnOnce(Delivery) + Send + Sync + 'static) -> bool {
        let mut record = BaseRecord::with_opaque_to(parcel.topic, Box::new(Box::new(report) as Report));
        (record.key, record.payload) = (parcel.key, parcel.value);
        record.headers =
            parcel.token.map(|token| OwnedHeaders::new().insert(Header { key: header::WAIT, value: Some(token) }));
        let sent = self.producer.read().unwrap_or_else(PoisonError::into_inner).send(record);
        let Err((error, unsent)) = sent else { return true };
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::QueueFull) => return false,
            Some(RDKafkaErrorCode::Fatal) => self.replace_finished_producer(),
            _ => {}
        }
        (unsent.delivery_opaque)(failed(&error, true));
        true
    }

    /// After a fatal error an idempotent producer takes nothing more, and a door may live for months.
    fn replace_finished_producer(&self) {
        let mut producer = self.producer.write().unwrap_or_else(PoisonError::into_inner);
        if producer.client().fatal_error().is_some()
            && let Ok(fresh) = self.settings.create_with_context(Reports)
        {
            super::close_within(std::mem::replace(&mut *producer, fresh), Duration::ZERO);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{EmbeddedBroker, Scope};

    #[test]
    fn a_fatal_error_costs_one_record_that_is_surely_not_stored() {
        let mut config = Config::parse("", "".as_ref(), Scope::Offline).unwrap();
        let broker = EmbeddedBroker::start(&config.routes).unwrap();
        config.use_embedded(&broker.address);
        let sender = Sender::open(&config, 1000).unwrap();
        let send = || {
            let (report, reported) = std::sync::mpsc::channel();
            let parcel = Parcel { topic: "drops.staging", key: None, value: Some(b"v"), token: None };
            assert!(sender.try_send(&parcel, move |delivery| report.send(delivery).unwrap()));
            reported.recv_timeout(Duration::from_secs(30)).unwrap()
        };
        let (client, error) = (
            sender.producer.read().unwrap().client().native_ptr(),
            c::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER,
        );
        // SAFETY: the client is live.
        unsafe { c::rd_kafka_test_fatal_error(client, error, c"planted".as_ptr()) };
        assert!(matches!([send(), send()], [Delivery::Failed(_), Delivery::Stored(_)]));
    }
}

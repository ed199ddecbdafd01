//! The door's producer: idempotent, and with a report for each record.

use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};

use super::settings::{self, REQUEST_TIMEOUT};
use crate::error::Doing;
use crate::{BusError, Config, Origin};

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

pub struct Sender {
    producer: ThreadedProducer<Reports>,
    topic: String,
}

impl Sender {
    /// No batch of several records grows past `batch_bytes`.
    pub fn open(config: &Config, topic: &str, batch_bytes: usize) -> Result<Self, BusError> {
        // The partitioner is Java's, so that a key has one partition whoever produces it.
        let mut settings = settings::producer(
            config,
            &[("partitioner", "murmur2_random"), ("linger.ms", "2"), ("message.timeout.ms", "30000")],
        );
        let producer: ThreadedProducer<_> = settings
            .set("batch.size", batch_bytes.to_string())
            .create_with_context(Reports)
            .doing("create a Kafka producer")?;
        producer.client().fetch_metadata(Some(topic), REQUEST_TIMEOUT).doing(format_args!("look up {topic}"))?;
        Ok(Self { producer, topic: topic.into() })
    }

    /// Calls `report` exactly once. Blocks while the queue is full.
    pub fn send(
        &self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&str, &[u8])],
        report: impl FnOnce(Delivery) + Send + Sync + 'static,
    ) {
        let headers = headers
            .iter()
            .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(*value) }));
        let mut record = BaseRecord::with_opaque_to(&self.topic, Box::new(Box::new(report) as Report)).headers(headers);
        (record.key, record.payload) = (key, value);
        while let Err((error, unsent)) = self.producer.send(record) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                return (unsent.delivery_opaque)(failed(&error, true));
            }
            record = unsent;
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

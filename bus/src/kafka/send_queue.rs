//! The records of one [`Sender`](super::Sender)'s producer, from their queueing to their delivery reports.

use std::ffi::CString;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;
use rdkafka::bindings as c;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};

use super::first_records::{FirstRecords, Turn};
use super::headers::Headers;
use super::produce::Outgoing;
use super::settings;
use dropgate_records::Origin;

#[derive(Clone, Debug)]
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
pub(super) struct Attempt {
    report: Report,
    bytes: usize,
    /// The size that its batch could grow to.
    batch_bytes: usize,
    /// The partition in which other records wait for this one.
    first_in: Option<i32>,
}

struct Held {
    record: Outgoing<Vec<u8>>,
    attempt: Box<Attempt>,
}

/// Outcomes that are reported once no lock is held.
type Ended = Vec<(Box<Attempt>, Delivery)>;

/// The most that may be queued. Records that are held back count too, so librdkafka's own limits are off.
#[derive(Clone, Copy)]
pub(super) struct QueueLimits {
    pub records: usize,
    pub bytes: usize,
}

pub(super) struct SendQueue {
    /// The producer that this is the context of.
    pub client: AtomicPtr<c::rd_kafka_t>,
    batch_bytes: AtomicUsize,
    limits: QueueLimits,
    records: AtomicUsize,
    bytes: AtomicUsize,
    /// By topic. Records are produced under this lock, which keeps them in order.
    first_records: Mutex<HashMap<String, FirstRecords<Held>>>,
}

impl SendQueue {
    pub fn new(batch_bytes: usize, limits: QueueLimits) -> Self {
        Self {
            client: AtomicPtr::default(),
            batch_bytes: batch_bytes.into(),
            limits,
            records: AtomicUsize::default(),
            bytes: AtomicUsize::default(),
            first_records: Mutex::default(),
        }
    }

    /// An empty queue takes a record of any size.
    pub fn has_room(&self, bytes: usize) -> bool {
        let records = self.records.load(Ordering::Relaxed);
        records == 0 || records < self.limits.records && self.bytes.load(Ordering::Relaxed) + bytes <= self.limits.bytes
    }

    /// Calls `report` exactly once. `partition` is where the record is going to be, even if it leaves that to its key.
    pub fn add(&self, topic: &str, partition: i32, record: Outgoing<&[u8]>, report: Report) {
        let bytes = record.value.map_or(0, <[u8]>::len);
        self.records.fetch_add(1, Ordering::Relaxed);
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        let batch_bytes = self.batch_bytes.load(Ordering::SeqCst);
        let attempt = Box::new(Attempt { report, bytes, batch_bytes, first_in: None });
        self.with_topic(topic, |guard, ended| self.take_turn(guard, topic, partition, record, attempt, ended));
    }

    fn with_topic(&self, topic: &str, work: impl FnOnce(&mut FirstRecords<Held>, &mut Ended)) {
        let mut ended = Ended::new();
        let mut topics = self.first_records.lock();
        match topics.get_mut(topic) {
            Some(guard) => work(guard, &mut ended),
            None => work(topics.entry(topic.into()).or_default(), &mut ended),
        }
        drop(topics);
        for (attempt, delivery) in ended {
            self.report(*attempt, delivery);
        }
    }

    fn take_turn(
        &self,
        guard: &mut FirstRecords<Held>,
        topic: &str,
        partition: i32,
        record: Outgoing<impl AsRef<[u8]>>,
        mut attempt: Box<Attempt>,
        ended: &mut Ended,
    ) {
        let turn = guard.turn(partition, Instant::now());
        if turn == Turn::Later {
            return guard.hold(partition, Held { record: record.into_owned(), attempt });
        }
        attempt.first_in = (turn == Turn::First).then_some(partition);
        if let Err(failure) = self.produce(topic, record, attempt) {
            if turn == Turn::First {
                guard.on_failed(partition);
            }
            ended.push(failure);
        }
    }

    fn produce(
        &self,
        topic: &str,
        record: Outgoing<impl AsRef<[u8]>>,
        attempt: Box<Attempt>,
    ) -> Result<(), (Box<Attempt>, Delivery)> {
        let client = self.client.load(Ordering::SeqCst);
        let name = CString::new(topic).unwrap_or_default();
        let attempt = Box::into_raw(attempt);
        // SAFETY: the client is live while it is used or serves reports. The topic's handle is destroyed once, and the
        // attempt is librdkafka's only if it takes the record.
        unsafe {
            let handle = c::rd_kafka_topic_new(client, name.as_ptr(), ptr::null_mut());
            let mut outcome = Err(RDKafkaErrorCode::InvalidTopic);
            if !handle.is_null() {
                outcome = record.produce(client, handle, attempt.cast());
                c::rd_kafka_topic_destroy(handle);
            }
            outcome.map_err(|code| (Box::from_raw(attempt), failed(&KafkaError::MessageProduction(code), true)))
        }
    }

    fn report(&self, attempt: Attempt, delivery: Delivery) {
        self.records.fetch_sub(1, Ordering::Relaxed);
        self.bytes.fetch_sub(attempt.bytes, Ordering::Relaxed);
        (attempt.report)(delivery);
    }

    /// Reports a record's outcome, and ends the wait of those that are held behind it.
    fn finish(&self, topic: &str, attempt: Box<Attempt>, delivery: Delivery) {
        let Some(partition) = attempt.first_in else { return self.report(*attempt, delivery) };
        self.with_topic(topic, |guard, ended| {
            ended.push((attempt, delivery.clone()));
            let held = match delivery {
                Delivery::Stored(_) => guard.on_stored(partition, Instant::now()),
                _ => guard.on_failed(partition),
            };
            for Held { record, attempt } in held {
                match &delivery {
                    Delivery::Stored(_) | Delivery::TooLarge => {
                        self.take_turn(guard, topic, partition, record, attempt, ended);
                    }
                    // One after another, they would each wait out the whole timeout.
                    Delivery::Failed(cause) | Delivery::Unknown(cause) => {
                        ended.push((attempt, Delivery::Failed(cause.clone())));
                    }
                }
            }
        });
    }

    fn resend_in_a_smaller_batch(&self, message: &BorrowedMessage<'_>, mut attempt: Box<Attempt>) {
        attempt.batch_bytes = self.batch_bytes.load(Ordering::SeqCst).min(attempt.batch_bytes / 2);
        self.batch_bytes.store(attempt.batch_bytes, Ordering::SeqCst);
        // SAFETY: the client is live while it serves reports, and the message during its own.
        let headers = unsafe {
            settings::resize(self.client.load(Ordering::SeqCst), c"batch.size", attempt.batch_bytes.max(1));
            Headers::detach(message.ptr())
        };
        let record = Outgoing {
            partition: message.partition(),
            key: message.key(),
            value: message.payload(),
            timestamp: 0,
            headers,
        };
        if let Err((attempt, delivery)) = self.produce(message.topic(), record, attempt) {
            self.report(*attempt, delivery);
        }
    }
}

impl ClientContext for SendQueue {
    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, reason, "producer error");
    }
}

impl ProducerContext for SendQueue {
    type DeliveryOpaque = Box<Attempt>;

    fn delivery(&self, result: &DeliveryResult<'_>, attempt: Box<Attempt>) {
        let (record, delivery) = match result {
            // librdkafka takes a later batch's success for this one's. A topic that was created again can prove it wrong.
            Ok(record) if record.offset() < 0 => (record, Delivery::Unknown("the broker has not confirmed it".into())),
            Ok(record) => {
                let origin =
                    Origin { topic: record.topic().into(), partition: record.partition(), offset: record.offset() };
                (record, Delivery::Stored(origin))
            }
            Err((error, record)) => {
                // SAFETY: the message is live during its report.
                let status = unsafe { c::rd_kafka_message_status(record.ptr()) };
                (record, failed(error, status == c::rd_kafka_msg_status_t::RD_KAFKA_MSG_STATUS_NOT_PERSISTED))
            }
        };
        // A broker refuses a whole batch. Only a record that fills one, or that went first, was surely alone in it.
        let may_have_shared_batch = record.key_len() + record.payload_len() < attempt.batch_bytes;
        if matches!(delivery, Delivery::TooLarge) && may_have_shared_batch && attempt.first_in.is_none() {
            self.resend_in_a_smaller_batch(record, attempt);
        } else {
            self.finish(record.topic(), attempt, delivery);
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

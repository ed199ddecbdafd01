//! A librdkafka consumer with its callbacks, and the queue that its records come on.

use std::ffi::CStr;
use std::ptr::{self, NonNull};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use parking_lot::{Mutex, MutexGuard};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList, bindings as c};

use super::connected::Connected;
use super::ffi::without_timing;
use crate::BusError;
use crate::error::Context;

/// What the client's callbacks have to tell.
#[derive(Default)]
pub(super) struct Events {
    /// Partitions that the group has offered, and that are not yet assigned.
    pub offered: Option<Vec<i32>>,
    pub revoked: bool,
    /// Whether a revocation is only reported, and the rebalance waits until the partitions are unassigned.
    pub holds_revocation: bool,
    pub last_error: Option<String>,
    is_closing: bool,
}

#[derive(Default)]
pub(super) struct Callbacks(Mutex<Events>);

impl ClientContext for Callbacks {
    fn error(&self, error: KafkaError, reason: &str) {
        // The summary "all brokers are down" would hide why.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            self.0.lock().last_error = Some(without_timing(reason));
        }
    }
}

impl ConsumerContext for Callbacks {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, kind: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let mut events = self.0.lock();
        if kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS && !events.is_closing {
            events.offered = Some(partitions.elements().iter().map(|element| element.partition()).collect());
            return;
        }
        events.offered = None;
        events.revoked = true;
        if events.holds_revocation && !events.is_closing {
            return;
        }
        drop(events);
        // It fails only in a client that is finished, which the next poll reports.
        let _ = consumer.unassign();
    }
}

type Queue = NonNull<c::rd_kafka_queue_t>;

pub(super) type NativeConsumer = Connected<BaseConsumer<Callbacks>>;

pub(super) struct ConsumerClient {
    pub consumer: Arc<NativeConsumer>,
    /// The one topic that is this client's, if others use the consumer too.
    shared_for: Option<String>,
    /// The queues of all partitions are forwarded to this one.
    pub records: Queue,
    partition_queues: Mutex<Vec<PartitionQueue>>,
}

struct PartitionQueue {
    partition: i32,
    queue: Queue,
}

// SAFETY: librdkafka's queues are thread-safe.
unsafe impl Send for ConsumerClient {}
// SAFETY: as above.
unsafe impl Sync for ConsumerClient {}

impl ConsumerClient {
    pub fn new(settings: &ClientConfig) -> Result<Self, BusError> {
        Self::with_consumer(NativeConsumer::new(settings, Callbacks::default())?.into(), None)
    }

    pub fn with_consumer(consumer: Arc<NativeConsumer>, shared_for: Option<String>) -> Result<Self, BusError> {
        // SAFETY: the client is live.
        let records = unsafe { c::rd_kafka_queue_new(consumer.client().native_ptr()) };
        let records = NonNull::new(records).ok_or("no memory").context("create a queue")?;
        Ok(Self { consumer, shared_for, records, partition_queues: Mutex::default() })
    }

    pub fn native_ptr(&self) -> *mut c::rd_kafka_t {
        self.consumer.client().native_ptr()
    }

    pub fn events(&self) -> MutexGuard<'_, Events> {
        self.consumer.context().0.lock()
    }

    /// False until the client has joined its group, and from when it has asked to leave.
    pub fn has_member_id(&self) -> bool {
        // SAFETY: the client is live. The id is null, or a copy that is ours to free.
        unsafe {
            let id = c::rd_kafka_memberid(self.native_ptr());
            let has_id = !id.is_null() && *id != 0;
            c::rd_kafka_mem_free(self.native_ptr(), id.cast());
            has_id
        }
    }

    /// A waker that ends the wait for a record that is under way, or else the next.
    pub fn fetch_waker(self: &Arc<Self>) -> Waker {
        Arc::new(FetchWaker(Arc::downgrade(self))).into()
    }

    /// Makes the records of these partitions, and of all earlier ones, come on [`records`](Self::records).
    pub fn forward(&self, topic: &CStr, partitions: impl Iterator<Item = i32>) -> Result<(), BusError> {
        let mut queues = self.partition_queues.lock();
        for partition in partitions {
            if queues.iter().all(|known| known.partition != partition) {
                // SAFETY: the client is live.
                let queue = unsafe { c::rd_kafka_queue_get_partition(self.native_ptr(), topic.as_ptr(), partition) };
                let queue = NonNull::new(queue).ok_or("no such partition").context("open a partition's queue")?;
                queues.push(PartitionQueue { partition, queue });
            }
        }
        for known in &*queues {
            // SAFETY: both queues are ours.
            unsafe { c::rd_kafka_queue_forward(known.queue.as_ptr(), self.records.as_ptr()) };
        }
        Ok(())
    }
}

struct FetchWaker(Weak<ConsumerClient>);

impl Wake for FetchWaker {
    fn wake(self: Arc<Self>) {
        if let Some(client) = self.0.upgrade() {
            // SAFETY: the queue is the client's, which is live.
            unsafe { c::rd_kafka_queue_yield(client.records.as_ptr()) }
        }
    }
}

/// The queues have to go before the consumer does.
impl Drop for ConsumerClient {
    fn drop(&mut self) {
        // A client that is finished refuses either call, and closes anyway.
        if let Some(topic) = &self.shared_for {
            let mut own = TopicPartitionList::new();
            for known in self.partition_queues.get_mut() {
                own.add_partition(topic, known.partition);
            }
            let _ = self.consumer.incremental_unassign(&own);
        } else {
            self.events().is_closing = true;
            // This also answers an offer that is still open, without which closing would wait for ever.
            let _ = self.consumer.unassign();
        }
        // SAFETY: the handles are ours, and the consumer is still there.
        unsafe {
            for PartitionQueue { queue, .. } in self.partition_queues.get_mut().drain(..) {
                c::rd_kafka_queue_forward(queue.as_ptr(), ptr::null_mut());
                c::rd_kafka_queue_destroy(queue.as_ptr());
            }
            c::rd_kafka_queue_destroy(self.records.as_ptr());
        }
    }
}

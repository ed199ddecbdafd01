//! The floor: an exactly-once copy on rdkafka that checks nothing. It shares no code with the gate.

use std::time::{Duration, Instant};
use std::{ptr, slice};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::util::Timeout;
use rdkafka::{ClientConfig, Offset, TopicPartitionList, bindings as c};

const BATCH: usize = 256;
const LONGEST_TRANSACTION: Duration = Duration::from_millis(500);

/// Takes the arguments of the other peers.
pub fn serve(arguments: &[String]) {
    let [brokers, staging, sink, _, group, _, codec] = arguments else { panic!("it needs a peer's arguments") };
    let mut common = ClientConfig::new();
    common.set("bootstrap.servers", brokers).set("retry.backoff.ms", "2").set("socket.nagle.disable", "true");
    let mut settings = common.clone();
    settings.set("group.id", group).set("enable.auto.commit", "false").set("fetch.queue.backoff.ms", "2");
    let consumer: BaseConsumer =
        settings.set("queued.max.messages.kbytes", "16384").set("fetch.max.bytes", "4194304").create().unwrap();
    common
        .set("transactional.id", group)
        .set("compression.type", codec)
        .set("linger.ms", "25")
        .set("batch.num.messages", "100000");
    let producer: BaseProducer =
        common.set("delivery.report.only.error", "true").set("queue.buffering.max.messages", "0").create().unwrap();
    producer.init_transactions(Timeout::Never).unwrap();
    producer.client().fetch_metadata(Some(sink), Timeout::Never).unwrap();
    let mut next =
        vec![0; consumer.fetch_metadata(Some(staging), Timeout::Never).unwrap().topics()[0].partitions().len()];
    let list = |offsets: &[i64]| {
        let mut list = TopicPartitionList::new();
        (0..).zip(offsets).for_each(|(partition, offset)| {
            list.add_partition_offset(staging, partition, Offset::Offset(*offset)).unwrap();
        });
        list
    };
    consumer.assign(&list(&next)).unwrap();
    // SAFETY: the consumer is live for ever.
    let queue = unsafe { c::rd_kafka_queue_get_consumer(consumer.client().native_ptr()) };
    let mut messages = [ptr::null_mut(); BATCH];
    let mut began = None::<Instant>;
    let mut copied = 0;
    loop {
        // Under a backlog, a moment without records is no reason to commit.
        let (max, wait) = if began.is_none() { (1, 100) } else { (BATCH, if copied > BATCH { 20 } else { 0 }) };
        // SAFETY: the array has room, and each message is read before it is destroyed.
        let count = unsafe { c::rd_kafka_consume_batch_queue(queue, wait, messages.as_mut_ptr(), max) } as usize;
        for &message in &messages[..count] {
            began.get_or_insert_with(|| producer.begin_transaction().map(|()| Instant::now()).unwrap());
            // SAFETY: as above. Every record of the benchmark has a key and a value.
            unsafe {
                let c::rd_kafka_message_t { err, partition, offset, key, key_len, payload, len, .. } = *message;
                assert_eq!(err as i32, 0);
                let origin = format!("{staging}/{partition}/{offset}");
                let headers =
                    OwnedHeaders::new_with_capacity(1).insert(Header { key: "dropgate.origin", value: Some(&origin) });
                let [key, value] = [(key, key_len), (payload, len)]
                    .map(|(start, length)| slice::from_raw_parts(start.cast::<u8>(), length));
                producer
                    .send(BaseRecord::to(sink).partition(partition).key(key).payload(value).headers(headers))
                    .map_err(|(error, _)| error)
                    .unwrap();
                next[partition as usize] = offset + 1;
                c::rd_kafka_message_destroy(message);
            }
        }
        copied += count;
        if began.take_if(|began| count == 0 || began.elapsed() > LONGEST_TRANSACTION).is_some() {
            // SAFETY: the producer is live. The wrapper's own flush would take 100 ms.
            unsafe { c::rd_kafka_flush(producer.client().native_ptr(), -1) };
            producer
                .send_offsets_to_transaction(&list(&next), &consumer.group_metadata().unwrap(), Timeout::Never)
                .unwrap();
            producer.commit_transaction(Timeout::Never).unwrap();
            copied = 0;
        }
    }
}

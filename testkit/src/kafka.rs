//! Stock clients for setting up, writing and reading back.

use parking_lot::Mutex;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use crate::{Record, TIMEOUT, eventually, wait_until};

const REQUEST: Duration = Duration::from_secs(10);

pub struct Kafka {
    pub brokers: String,
    admin: AdminClient<DefaultClientContext>,
    committed: BaseConsumer,
    uncommitted: BaseConsumer,
}

fn settings(brokers: &str) -> ClientConfig {
    let mut settings = ClientConfig::new();
    settings
        .set("bootstrap.servers", brokers)
        .set("allow.auto.create.topics", "false")
        .set("reconnect.backoff.max.ms", "500");
    settings.set("metadata.recovery.strategy", "none");
    settings
}

impl Kafka {
    pub fn at(brokers: &str) -> Self {
        let [committed, uncommitted] = ["read_committed", "read_uncommitted"]
            .map(|level| settings(brokers).set("isolation.level", level).create().unwrap());
        Self { brokers: brokers.into(), admin: settings(brokers).create().unwrap(), committed, uncommitted }
    }

    /// The broker that `scripts/test` starts.
    pub fn shared() -> Self {
        let brokers = std::env::var("DROPGATE_TEST_KAFKA").unwrap_or("127.0.0.1:19092".into());
        assert!(
            std::net::TcpStream::connect(&brokers).is_ok(),
            "this test needs Kafka at {brokers}: run it with scripts/test"
        );
        Self::at(&brokers)
    }

    pub fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        self.create_as(NewTopic::new(topic, partitions, TopicReplication::Fixed(1)), settings);
    }

    /// With all of its partitions on one broker alone.
    pub fn create_on(&self, broker: i32, topic: &str, partitions: i32) {
        let only = [broker];
        let replicas = vec![&only[..]; partitions as usize];
        self.create_as(
            NewTopic::new(topic, partitions, TopicReplication::Variable(&replicas)),
            &[("min.insync.replicas", "1")],
        );
    }

    fn create_as(&self, request: NewTopic<'_>, settings: &[(&str, &str)]) {
        let topic = request.name;
        let partitions = request.num_partitions;
        let request = settings.iter().fold(request, |request, (key, value)| request.set(key, value));
        block_on(self.admin.create_topics([&request], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the topic shows", || self.partitions(topic) == partitions);
    }

    pub fn grow(&self, topic: &str, partitions: i32) {
        block_on(self.admin.create_partitions([&NewPartitions::new(topic, partitions as usize)], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        wait_until("the partitions show", || self.partitions(topic) == partitions);
    }

    /// It does not wait until they are gone, for topics that a gate creates again at once.
    pub fn start_deleting(&self, topics: &[&str]) {
        block_on(self.admin.delete_topics(topics, &AdminOptions::new())).unwrap();
    }

    pub fn delete(&self, topics: &[&str]) {
        self.start_deleting(topics);
        wait_until("the topics are gone", || topics.iter().all(|topic| self.partitions(topic) == 0));
    }

    pub fn delete_group(&self, group: &str) {
        wait_until("the group is deleted", || {
            block_on(self.admin.delete_groups(&[group], &AdminOptions::new())).unwrap()[0].is_ok()
        });
    }

    pub fn delete_records(&self, topic: &str, partition: i32, before: i64) {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(topic, partition, Offset::Offset(before)).unwrap();
        block_on(self.admin.delete_records(&offsets, &AdminOptions::new())).unwrap();
    }

    /// Replaces all of the topic's settings with this one.
    pub fn reconfigure(&self, topic: &str, key: &str, value: &str) {
        let request = AlterConfig::new(ResourceSpecifier::Topic(topic)).set(key, value);
        block_on(self.admin.alter_configs([&request], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the setting shows", || self.setting(topic, key) == value);
    }

    pub fn setting(&self, topic: &str, key: &str) -> String {
        let described = block_on(self.admin.describe_configs([&ResourceSpecifier::Topic(topic)], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        described.get(key).and_then(|entry| entry.value.clone()).unwrap_or_default()
    }

    /// Of all topics.
    pub fn metadata(&self) -> Metadata {
        eventually("Kafka answers", || self.admin.inner().fetch_metadata(None, REQUEST).ok())
    }

    /// The broker that leads the topic's first partition.
    pub fn leader(&self, topic: &str) -> usize {
        let metadata = self.metadata();
        metadata.topics().iter().find(|found| found.name() == topic).unwrap().partitions()[0].leader() as usize
    }

    /// 0 if there is no such topic.
    pub fn partitions(&self, topic: &str) -> i32 {
        eventually("Kafka answers", || self.admin.inner().fetch_metadata(Some(topic), REQUEST).ok()).topics()[0]
            .partitions()
            .len() as i32
    }

    /// The offset after the last one, by partition.
    pub fn ends(&self, topic: &str) -> Vec<i64> {
        self.ends_for(&self.uncommitted, topic)
    }

    /// The partitions that hold records of a transaction which has not ended.
    pub fn in_open_transaction(&self, topic: &str) -> Vec<i32> {
        let ends = self.ends_for(&self.committed, topic).into_iter().zip(self.ends(topic));
        (0..).zip(ends).filter(|(_, (stable, end))| stable < end).map(|(partition, _)| partition).collect()
    }

    fn ends_for(&self, reader: &BaseConsumer, topic: &str) -> Vec<i64> {
        // It may have gained partitions since this client last looked.
        eventually("the offsets show", || {
            let metadata = reader.fetch_metadata(Some(topic), REQUEST).ok()?;
            let end = |partition| reader.fetch_watermarks(topic, partition, REQUEST).ok().map(|(_, end)| end);
            (0..metadata.topics()[0].partitions().len() as i32).map(end).collect()
        })
    }

    fn consumer(&self, group: &str, isolation: &str) -> BaseConsumer {
        let mut settings = settings(&self.brokers);
        settings
            .set("group.id", group)
            .set("isolation.level", isolation)
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true");
        settings.set("fetch.wait.max.ms", "10").set("fetch.queue.backoff.ms", "5").create().unwrap()
    }

    /// Gives a group's committed offsets by partition, each time that it is called; 0 where there is none.
    pub fn progress(&self, group: &str, topic: &str) -> impl Fn() -> Vec<i64> + use<> {
        let consumer = self.consumer(group, "read_uncommitted");
        let mut asked = TopicPartitionList::new();
        asked.add_partition_range(topic, 0, self.partitions(topic) - 1);
        move || {
            let found =
                eventually("the group's offsets show", || consumer.committed_offsets(asked.clone(), REQUEST).ok());
            found
                .elements()
                .iter()
                .map(|element| if let Offset::Offset(offset) = element.offset() { offset } else { 0 })
                .collect()
        }
    }

    /// Replaces a stopped group's offset and metadata in a topic's first partition with what `change` makes of them.
    pub fn rewrite_commit(&self, group: &str, topic: &str, change: impl FnOnce(i64, &str) -> (i64, String)) {
        let consumer = self.consumer(group, "read_committed");
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, 0);
        let list = consumer.committed_offsets(list, REQUEST).unwrap();
        let mut element = list.find_partition(topic, 0).unwrap();
        let (offset, metadata) = change(element.offset().to_raw().unwrap(), element.metadata());
        element.set_offset(Offset::Offset(offset)).unwrap();
        element.set_metadata(metadata);
        consumer.commit(&list, rdkafka::consumer::CommitMode::Sync).unwrap();
    }

    /// Visits each record, as a reader of this isolation level sees the topic now.
    pub fn visit(&self, topic: &str, isolation: &str, mut visit: impl FnMut(Record)) {
        let consumer = self.consumer("dropgate-test", isolation);
        let mut all = TopicPartitionList::new();
        let mut open: Vec<i32> = (0..self.partitions(topic)).collect();
        for partition in &open {
            all.add_partition_offset(topic, *partition, Offset::Beginning).unwrap();
        }
        consumer.assign(&all).unwrap();
        while !open.is_empty() {
            match consumer.poll(TIMEOUT).expect("the topic can be read to its end") {
                Ok(message) => visit(Record::read(&message)),
                Err(KafkaError::PartitionEOF(ended)) => open.retain(|partition| *partition != ended),
                Err(error) => panic!("cannot read {topic}: {error}"),
            }
        }
    }

    /// The committed records, by partition and offset.
    pub fn read(&self, topic: &str) -> Vec<Record> {
        let mut records = Vec::new();
        self.visit(topic, "read_committed", |record| records.push(record));
        records.sort_by_key(|record| (record.partition, record.offset));
        records
    }

    pub fn writer(&self, topic: &str, more: &[(&str, &str)]) -> Writer {
        let mut settings = settings(&self.brokers);
        settings
            .set("enable.idempotence", "true")
            .set("message.max.bytes", "100000000")
            .set("delivery.report.only.error", "true");
        settings.set("compression.type", "lz4");
        let producer: BaseProducer<Failures> = more
            .iter()
            .fold(&mut settings, |all, (key, value)| all.set(*key, *value))
            .create_with_context(Failures::default())
            .unwrap();
        producer.client().fetch_metadata(Some(topic), REQUEST).unwrap();
        Writer { producer, topic: topic.into() }
    }
}

#[derive(Default)]
pub struct Failures(Mutex<Vec<String>>);

impl ClientContext for Failures {}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, report: &DeliveryResult<'_>, (): ()) {
        self.0.lock().extend(report.as_ref().err().map(|(error, _)| error.to_string()));
    }
}

pub struct Writer {
    pub producer: BaseProducer<Failures>,
    pub topic: String,
}

impl Writer {
    pub fn send(&self, record: &Record) {
        let mut outgoing =
            BaseRecord::<[u8], [u8]>::to(&self.topic).partition(record.partition).headers(record.kafka_headers());
        outgoing.key = record.key.as_deref();
        outgoing.payload = record.value.as_deref();
        outgoing.timestamp = record.timestamp;
        let deadline = Instant::now() + TIMEOUT;
        while let Err((error, unsent)) = self.producer.send(outgoing) {
            assert!(
                error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull) && Instant::now() < deadline,
                "{error}"
            );
            outgoing = unsent;
            self.producer.poll(Duration::from_millis(2));
        }
    }

    /// Sends the records, and waits until all so far are stored.
    pub fn write<'a>(&self, records: impl IntoIterator<Item = &'a Record>) {
        records.into_iter().for_each(|record| self.send(record));
        self.producer.flush(TIMEOUT).unwrap();
        assert_eq!(self.producer.context().0.lock().first(), None);
    }
}

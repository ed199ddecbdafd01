//! A broker that has lost some of a committed transaction's markers.

use std::fs;

use dropgate_testkit::{Kafka, Server, Site, TIMEOUT, wait_until};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::Producer;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::support::*;

/// A batch that holds one marker.
const MARKER_BYTES: u64 = 78;

#[test]
fn a_commit_that_reached_only_some_of_its_partitions_is_finished_without_loss_or_double() {
    let broker = Server::kafka();
    let site = Site::new(BINARY, Kafka::at(&broker.address()));
    site.gate().stop();
    let staged = [0, 1].map(|partition| [good(), bad().keyed("bad"), good()].map(|record| record.on(partition)));
    site.stage(staged.as_flattened());

    // What the gate would have committed.
    let mut gate = site.kafka.writer(&site.topic("sink"), &[("transactional.id", &format!("{}.a", site.group()))]);
    gate.producer.init_transactions(TIMEOUT).and_then(|()| gate.producer.begin_transaction()).unwrap();
    let mut offsets = TopicPartitionList::new();
    for record in site.read("staging") {
        let origin = format!("{}/{}/{}", site.topic("staging"), record.partition, record.offset);
        gate.topic = site.topic(if record.key.is_some() { "dead" } else { "sink" });
        gate.write([&record.with_header("dropgate.origin", Some(origin.as_bytes()))]);
    }
    offsets.add_partition_range(&site.topic("staging"), 0, 1);
    offsets.set_all_offsets(Offset::Offset(3)).unwrap();
    let member: BaseConsumer = ClientConfig::new().set("group.id", site.group()).create().unwrap();
    gate.producer.send_offsets_to_transaction(&offsets, &member.group_metadata().unwrap(), TIMEOUT).unwrap();
    gate.producer.commit_transaction(TIMEOUT).unwrap();
    site.until_drained();
    // This returns only once the coordinator has noted the transaction as complete, and so never sends its markers again.
    let next = site.kafka.writer(&site.topic("sink"), &[("transactional.id", &format!("{}.a", site.group()))]);
    next.producer.init_transactions(TIMEOUT).unwrap();

    broker.command("kill");
    for log in ["__consumer_offsets-0".into(), site.topic("dead-0"), site.topic("sink-1")] {
        let segment =
            fs::File::options().write(true).open(broker.data().join(log).join("00000000000000000000.log")).unwrap();
        segment.set_len(segment.metadata().unwrap().len() - MARKER_BYTES).unwrap();
    }
    broker.command("start");
    assert_eq!(["dead", "sink"].map(|role| site.kafka.in_open_transaction(&site.topic(role))), [[0], [1]]);

    let gate = site.gate();
    site.stage(&[good(), good().on(1)]);
    let (sink, dead) = settle(&site, |record| record.key.is_some());
    assert_eq!((sink.len(), dead.len()), (6, 2));
    let mut written = 0;
    site.kafka.visit(&site.topic("sink"), "read_uncommitted", |_| written += 1);
    assert_eq!(written, 8, "ending a transaction writes no record");
    gate.stop();
    let gate = site.gate();
    wait_until("it has its partitions", || gate.partitions().len() == 2);
    assert!(!gate.log().contains("doubtful"), "the doubt is over");
}

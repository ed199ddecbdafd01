//! Several requests in flight, and a broker that turns away a producer's first batch for a partition.

use std::time::Duration;

use dropgate_producer::{Door, Outcome, Run};
use dropgate_testkit::{Kafka, Record, Relay, Server, Site};

use crate::support::*;

/// A second batch leaves before the answer to the first is back.
const EACH_WAY: Duration = Duration::from_millis(60);
const BETWEEN_BATCHES: Duration = Duration::from_millis(20);

#[test]
fn a_stock_producer_loses_its_first_batch_but_neither_a_door_nor_the_gate_does() {
    let (broker, relay) = Server::kafka_with_relay();
    let mut site = Site::new(BINARY, Kafka::at(&broker.address()));
    site.reach_kafka_through(&relay);
    site.configure("partitions = 1");
    let _gate = site.gate();
    // Two of these do not fit one batch, and both come to the gate in one.
    let large = [(); 2].map(|()| drop_under(Site::STEP_DROP, &"a".repeat(600_000), 0.5));
    relay.turn_away_next_batch(&site.topic("sink"));
    site.kafka.writer(&site.topic("staging"), &[("batch.size", "2000000"), ("linger.ms", "500")]).write(&large);
    assert_eq!(site.drained().0.len(), 2);
    assert!(relay.has_turned_away());

    relay.set_delay(EACH_WAY);
    assert_eq!(stored_by_a_stock_producer(&site, &relay), [b"second"]);

    let door = Door::open(&client(&site), Run::new("agent")).unwrap();
    relay.turn_away_next_batch(&site.topic("staging"));
    let receipts = ["first", "second"].map(|label| {
        std::thread::sleep(BETWEEN_BATCHES);
        door.publish(&classified(label, 0.5)).unwrap()
    });
    let origins = receipts.map(|receipt| match receipt.wait(dropgate_testkit::TIMEOUT) {
        Outcome::Accepted { origin, .. } => origin,
        other => panic!("{other:?}"),
    });
    assert!(relay.has_turned_away());
    assert_eq!((origins, site.drained().0.len()), ([2, 3].map(|offset| id(&site, offset)), 4));
}

/// The values that a topic holds after an idempotent producer was told that both of its records are stored.
fn stored_by_a_stock_producer(site: &Site, relay: &Relay) -> Vec<Vec<u8>> {
    let topic = site.topic("stock");
    site.kafka.create(&topic, 2, &[]);
    let writer = Kafka::at(&relay.address).writer(&topic, &[("linger.ms", "0")]);
    // This opens the connection, and gets the producer its id.
    writer.write([&Record::of("elsewhere").on(1)]);
    relay.turn_away_next_batch(&topic);
    writer.send(&Record::of("first").on(0));
    std::thread::sleep(BETWEEN_BATCHES);
    writer.write([&Record::of("second").on(0)]);
    site.kafka
        .read(&topic)
        .into_iter()
        .filter(|record| record.partition == 0)
        .filter_map(|record| record.value)
        .collect()
}

//! Topics that are deleted, replaced or trimmed on a route that has been used.

use std::collections::BTreeSet;

use dropgate_consumer::{Item, Reader};
use dropgate_devkit::reference::StepDrop;
use dropgate_testkit::{Kafka, Record, Server, Site, TIMEOUT, wait_until};
use serde_json::{Value, json};

use crate::support::*;

fn accept(site: &Site, role: &str) -> Value {
    site.run(&["accept-topic", &site.topic(role), "--why", "it is gone"]).lines(0).remove(0)
}

fn replace(site: &Site, role: &str, partitions: i32) {
    site.kafka.delete(&[&site.topic(role)]);
    site.kafka.create(&site.topic(role), partitions, &[]);
}

/// One letter has been replayed into the sink, and the gate is down.
fn replayed() -> Site {
    let site = after(&[bad()]);
    loosen(&site);
    let gate = site.gate();
    site.run(&["dlq", "replay", "--all"]).lines(0);
    wait_until("the replay lands", || site.read("sink").len() == 1);
    gate.stop();
    site
}

#[test]
fn a_ledger_that_is_missing_replaced_or_trimmed_stops_replays_until_it_is_accepted() {
    type Loss = fn(&Site);
    let losses: [(Loss, &str); 3] = [
        (|site| site.kafka.delete(&[&site.topic("ledger")]), "does not exist"),
        (|site| replace(site, "ledger", 1), "is not the topic that this route has used"),
        (|site| site.kafka.delete_records(&site.topic("ledger"), 0, 1), "has deleted its first entries"),
    ];
    for (lose, cause) in losses {
        let site = replayed();
        lose(&site);
        let _gate = site.gate();
        site.stage([&good()]);
        site.until_drained();
        let refused = site.run(&["dlq", "replay", "--all"]);
        for part in [cause, "dropgate accept-topic"] {
            refused.failed_with(part);
        }

        assert_eq!(accept(&site, "ledger")["discarded"], 1);
        assert!(site.run(&["dlq", "replay", "--all"]).lines(0).is_empty());
        site.stage([&drop_under(Site::STEP_DROP, "lease", 9.0)]);
        assert_eq!(site.drained().0.len(), 2);
        assert_eq!(accept(&site, "ledger")["discarded"], 0, "a ledger that is whole keeps its open letters");
        assert_eq!(listed(&site, "--state open").len(), 1);
    }
}

#[test]
fn a_mistyped_ledger_is_not_created() {
    let site = replayed();
    site.configure(&format!("ledger = '{}'", site.topic("legder")));
    let _gate = site.gate();
    site.run(&["dlq", "replay", "--all"]).failed_with("If its name in the config is wrong");
    assert_eq!(site.kafka.partitions(&site.topic("legder")), 0);
}

#[test]
fn a_sink_or_dead_letter_topic_that_is_gone_holds_the_route_until_it_is_accepted() {
    let site = after(&[good(), bad()]);
    site.kafka.delete(&[&site.topic("sink")]);
    site.stage([&good()]);
    let gate = site.start_gate("a", &[]);
    gate.until_troubled_by(&format!("dropgate accept-topic {}", site.topic("sink")));
    assert_eq!(site.kafka.partitions(&site.topic("sink")), 0);
    assert_eq!(accept(&site, "sink")["created"], true);
    assert_eq!(offsets(&site.drained().0), [2]);

    gate.signal("STOP");
    replace(&site, "dead", 2);
    site.stage([&bad()]);
    gate.signal("CONT");
    gate.until_troubled_by("is not the dead topic that this route has written to");
    assert!(site.read("dead").is_empty());
    assert_eq!(accept(&site, "dead")["created"], false);
    assert_eq!(offsets(&site.drained().1), [3]);
    gate.stop();
    site.gate().stop();
}

#[test]
fn offsets_do_not_carry_over_to_a_staging_topic_that_was_created_again() {
    let (broker, relay) = Server::kafka_with_relay();
    let site = Site::new(BINARY, Kafka::at(&broker.address()));
    site.configure("partitions = 1");
    let numbered =
        |numbers: std::ops::Range<usize>| Vec::from_iter(numbers.map(|number| good().keyed(number.to_string())));
    let gate = site.start_gate("a", &["--brokers", &relay.address]).ready();
    site.stage(numbered(0..99).iter().chain([&bad()]));
    site.until_drained();
    relay.cut();
    replace(&site, "staging", 1);
    site.stage(&numbered(1000..1300));
    relay.mend();
    gate.wait().failed_with("the topic was deleted and created again");

    let gate = site.start_gate("a", &["--start-from", "resume"]);
    let arrived = Vec::from_iter(site.drained().0.iter().map(Record::number));
    assert_eq!(arrived, Vec::from_iter((0..99).chain(1000..1300)));
    let totals = audit(&site, 0);
    assert_eq!(json!([totals["staged"], totals["in_sink"], totals["dead_letters"]]), json!([300, 300, 0]));

    // The letter from the earlier topic does not mislead a later `resume`.
    gate.stop();
    site.kafka.delete_group(&site.group());
    site.stage(&numbered(1300..1301));
    let _gate = site.start_gate("a", &["--start-from", "resume"]);
    assert_eq!(site.drained().0.len(), 400);
}

#[test]
fn letters_with_one_id_from_two_staging_topics_are_each_replayed_once() {
    let site = after(&[bad().keyed("1")]);
    site.kafka.delete(&[&site.topic("staging")]);
    let gate = site.start_gate("a", &[]);
    gate.until_troubled_by("dropgate accept-topic");
    accept(&site, "staging");
    gate.until_ready();
    site.stage([&bad().keyed("2")]);
    let staged_at = site.drained().1[1].refusal()["staged_at"].clone();
    let replay = |filter: &[&str]| site.run(&[&["dlq", "replay", "--force"], filter].concat()).lines(0).len();
    assert_eq!(replay(&["--since", staged_at.as_str().unwrap()]), 1);
    assert_eq!(replay(&["--until", staged_at.as_str().unwrap()]), 1);
    assert_eq!(replay(&["--id", &id(&site, 0)]), 0);
}

#[test]
fn a_reader_misses_nothing_of_a_sink_that_was_created_again() {
    let (broker, relay) = Server::kafka_with_relay();
    let site = Site::new(BINARY, Kafka::at(&broker.address()));
    let sink = site.topic("sink");
    site.kafka.create(&sink, 1, &[]);
    let write = |numbers: std::ops::Range<usize>| {
        site.kafka.writer(&sink, &[]).write(&Vec::from_iter(numbers.map(|number| good().keyed(number.to_string()))));
    };
    site.edit("dropgate.toml", &broker.address(), &relay.address);
    let mut reader = Reader::<StepDrop>::open(&client(&site), "reader").unwrap();
    let mut keys = BTreeSet::new();
    let mut read_until = |count: usize| {
        wait_until("all are read", || {
            if let Ok(Some(Item::Drop(drop))) = reader.next(TIMEOUT / 100) {
                keys.insert(drop.place.key);
                reader.finish().unwrap();
            }
            keys.len() == count
        });
    };
    write(0..10);
    read_until(10);
    relay.cut();
    replace(&site, "sink", 1);
    write(10..40);
    relay.mend();
    read_until(40);
}

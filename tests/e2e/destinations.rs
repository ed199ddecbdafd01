//! Records that a destination will not take.

use dropgate_producer::{Door, Outcome, RefusedBy, Run};
use dropgate_testkit::{Cluster, Kafka, Record, Site, TIMEOUT, check_exactly_once, wait_until};
use serde_json::json;

use crate::support::*;

fn sized(label: &str, confidence: f64) -> Record {
    drop_under(Site::STEP_DROP, label, confidence)
}

#[test]
fn a_record_that_fits_only_compressed_arrives_whole() {
    // Once in the gate's own topics, and once in topics of Kafka's default size.
    for made_by_hand in [false, true] {
        let site = site();
        ["sink", "dead"].iter().filter(|_| made_by_hand).for_each(|role| site.kafka.create(&site.topic(role), 2, &[]));
        let _gate = site.gate();
        let letters = "a".repeat(2_000_000);
        site.stage(&[sized(&letters, 0.5), sized(&letters, 2.0)]);
        assert_eq!(reasons(&settle(&site, |record| record.offset == 1).1), ["rule_failed"]);
    }
}

#[test]
fn a_record_too_large_for_the_sink_is_unforwardable_and_its_neighbours_pass_once() {
    let site = site();
    site.kafka.create(&site.topic("sink"), 2, &[("max.message.bytes", "2000")]);
    let gate = site.gate();
    let small = || (0..100).map(|_| good());
    site.stage(&small().chain([sized(&noise(3000), 0.5)]).chain(small()).collect::<Vec<_>>());
    assert_eq!(reasons(&settle(&site, |record| record.offset == 100).1), ["unforwardable"]);
    assert_eq!(gate.metric(&["dropgate_transactions_total", "aborted"]), 1.0, "the gate does not spin");
}

#[test]
fn a_missing_key_or_a_wild_timestamp_is_unforwardable_where_the_sink_says_so() {
    let site = site();
    let is_before_3_6 = std::env::var("KAFKA_VERSION").is_ok_and(|version| version.starts_with("3.5"));
    let bound = if is_before_3_6 { "message.timestamp.difference.max.ms" } else { "message.timestamp.after.max.ms" };
    site.kafka.create(&site.topic("staging"), 1, &[(bound, &i64::MAX.to_string())]);
    site.kafka.create(&site.topic("sink"), 1, &[("cleanup.policy", "compact"), (bound, "3600000")]);
    let _gate = site.gate();
    site.stage(&[
        good().keyed("a"),
        good(),
        Record { timestamp: Some(4_000_000_000_000), ..good().keyed("b") },
        good().keyed("c"),
    ]);
    assert_eq!(reasons(&settle(&site, |record| (1..=2).contains(&record.offset)).1), ["unforwardable"; 2]);
}

#[test]
fn a_refusal_that_the_gate_could_not_foresee_costs_only_its_own_record() {
    let site = site();
    let gate = site.gate();
    let mut too_large = Vec::new();
    // The gate races its own survey of the topics. Each round lowers the limit, until the records have won once.
    for limit in (1..=8).rev().map(|step| step * 20_000) {
        gate.signal("STOP");
        site.kafka.reconfigure(&site.topic("sink"), "max.message.bytes", &limit.to_string());
        let record = |at| if at == 300 { sized(&noise(2 * limit), 0.5) } else { good() };
        site.stage(&Vec::from_iter((0..600).map(record)));
        too_large.push(600 * too_large.len() as i64 + 300);
        gate.signal("CONT");
        let (_, dead) = settle(&site, |record| too_large.contains(&record.offset));
        assert_eq!(reasons(&dead), vec!["unforwardable"; too_large.len()]);
        if gate.log().contains("looking for the record that the broker refuses") {
            return;
        }
    }
    panic!("the gate foresaw every refusal");
}

#[test]
fn a_letter_that_cannot_fit_is_truncated_and_points_to_staging() {
    let site = site();
    site.kafka.create(&site.topic("dead"), 1, &[("max.message.bytes", "2000")]);
    let _gate = site.gate();
    site.stage(&[bad(), sized(&noise(5000), 2.0), good()]);
    let (sink, dead) = site.drained();
    assert_eq!((offsets(&sink), offsets(&dead), reasons(&dead)), (vec![2], vec![0, 1], vec!["rule_failed"; 2]));
    assert_eq!((&dead[1].value, &dead[1].refusal()["truncated"]), (&None, &json!(true)));
    check_exactly_once(&site.read("staging")[..1], &[], &dead[..1], |_| true).unwrap();
    assert_eq!(
        site.run(&["dlq", "ls"]).lines(0)[1]["record"]["payload"]["confidence"],
        2.0,
        "it is shown from staging"
    );
}

#[test]
fn the_dead_letter_topic_may_have_fewer_partitions_than_staging() {
    let site = site();
    site.configure("partitions = 4");
    site.kafka.create(&site.topic("dead"), 1, &[]);
    let _gate = site.gate();
    site.stage(&[bad().on(3)]);
    assert_eq!(settle(&site, |_| true).1[0].origin(), (site.topic("staging").as_str(), 3, 0));
}

#[test]
fn a_backlog_of_records_that_each_go_alone_does_not_put_off_a_stop() {
    let site = site();
    site.kafka.create(&site.topic("sink"), 1, &[("cleanup.policy", "compact")]);
    let gate = site.gate();
    site.stage(std::iter::repeat_n(&good(), 5000));
    wait_until("the gate is among them", || gate.metric(&["dropgate_records_total"]) > 0.0);
    wait_until("it tells its lag", || gate.metric(&["dropgate_lag{"]) > 0.0);
    gate.stop();
    assert!(site.kafka.in_open_transaction(&site.topic("sink")).is_empty());
}

#[test]
fn a_drop_within_the_limits_fits_the_staging_topic_that_the_gate_creates() {
    let site = one_partition();
    let _gate = site.gate();
    let door = Door::open(&client(&site), Run::new("reader")).unwrap();
    let outcome = door.publish(&classified(&noise(3_000_000), 0.5)).unwrap().wait(TIMEOUT);
    assert!(matches!(outcome, Outcome::Accepted { .. }), "{outcome:?}");
}

#[test]
fn a_batch_that_staging_refuses_costs_only_the_drop_that_is_too_large() {
    let site = one_partition();
    site.configure("partitions = 1\n[kafka]\n'linger.ms' = 200");
    let _gate = site.gate();
    let door = Door::open(&client(&site), Run::new("reader")).unwrap();
    site.kafka.reconfigure(&site.topic("staging"), "max.message.bytes", "20000");
    let sizes = (0..300).map(|at| if at == 150 { 50_000 } else { 1000 });
    let receipts = Vec::from_iter(sizes.map(|bytes| door.publish(&classified(&noise(bytes), 0.5)).unwrap()));
    for (at, outcome) in receipts.iter().map(|receipt| receipt.wait(TIMEOUT)).enumerate() {
        let is_right = match outcome {
            Outcome::Refused { by: RefusedBy::Door, .. } => at == 150,
            Outcome::Accepted { .. } => at != 150,
            _ => false,
        };
        assert!(is_right, "{at}: {outcome:?}");
    }
    assert_eq!(site.drained().0.len(), 299);
}

#[test]
fn a_verdicts_partition_without_a_leader_holds_only_the_partitions_that_need_it() {
    let cluster = Cluster::start();
    let site = Site::new(BINARY, Kafka::at(&cluster.direct()));
    wait_until("all brokers have joined", || site.kafka.metadata().brokers().len() == 3);
    site.kafka.create_on(2, &site.topic("verdicts"), 1);
    site.gate().stop();
    cluster.nodes[2].command("kill");
    wait_until("the broker is missed", || site.kafka.metadata().brokers().len() == 2);
    site.stage(&[good().with_header("dropgate.wait", Some(b"token")), good().on(1)]);
    let gate = site.start_gate("a", &[]);
    gate.until_troubled_by(&format!("{}/0 has no leader", site.topic("verdicts")));
    wait_until("the other partition flows", || gate.metric(&["dropgate_records_total"]) == 1.0);
    cluster.nodes[2].command("start");
    gate.until_ready();
    assert_eq!((settle(&site, |_| false).0.len(), site.read("verdicts").len()), (2, 1));
}

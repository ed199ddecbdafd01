//! The gate's memory of keyed drops, through restarts, races, floods and lost topics.

use std::ops::Range;

use dropgate_testkit::drops::{self, BAD, GOOD};
use dropgate_testkit::{Record, Site, wait_until};
use serde_json::Value;

use crate::support::*;

fn keyed(number: usize, agent: &str, confidence: f64) -> Record {
    drops::numbered(Site::STEP_DROP, number, agent, confidence).with_header("dropgate.idempotent", None)
}

fn stage(site: &Site, agent: &str, numbers: Range<usize>, partition: i32) {
    site.stage(&Vec::from_iter(numbers.map(|number| keyed(number, agent, GOOD).on(partition))));
}

/// The numbers of the drops in the sink, in ascending order.
fn sunk(site: &Site) -> Vec<usize> {
    let mut numbers = Vec::from_iter(site.drained().0.iter().map(|record| drops::read(record).0));
    numbers.sort();
    numbers
}

#[test]
fn a_second_drop_under_one_id_is_decided_by_the_first_in_any_partition_and_after_a_restart() {
    let site = site();
    let gate = site.gate();
    site.stage(&[keyed(0, "a", GOOD), keyed(1, "a", BAD)]);
    site.until_drained();
    drop(gate);

    // The rule now refuses what was accepted before.
    edit(&site, "step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidence <= 0.4");
    let gate = site.gate();
    let unstamped = Record::framed(Site::STEP_DROP, b"").with_header("dropgate.idempotent", None);
    let records = [keyed(0, "b", GOOD), keyed(0, "a", 0.25), keyed(1, "a", 0.25), keyed(1, "a", 0.25), unstamped];
    site.stage(&records.map(|record| record.on(1).with_header("dropgate.wait", Some(b"token"))));
    let (sink, dead) = site.drained();
    assert_eq!(Vec::from_iter(sink.iter().map(drops::read)), [(0, GOOD), (1, 0.25)]);
    assert_eq!(reasons(&dead), ["rule_failed", "key_reused", "malformed"]);
    assert!(dead.iter().all(|letter| letter.header("dropgate.idempotent").is_some()));

    let verdicts = site.read("verdicts");
    let summary = |record: &Record| {
        let verdict: Value = serde_json::from_slice(record.value.as_deref().unwrap()).unwrap();
        let origin = verdict["origin"].as_str().unwrap().split_once('/').unwrap().1;
        format!("{} {} {origin}", verdict["accepted"], verdict["duplicate"])
    };
    let expected = ["true true 0/0", "false null 1/1", "true null 1/2", "true true 1/2", "false null 1/4"];
    assert_eq!(Vec::from_iter(verdicts.iter().map(summary)), expected);
    assert_eq!(gate.metric(&["dropgate_duplicates_total"]), 2.0);
}

#[test]
fn two_gates_that_get_the_same_drops_at_once_forward_each_once() {
    let site = site();
    let gates = [site.start_gate("a", &[]), site.start_gate("b", &[])];
    wait_until("each gate has a partition", || gates.iter().all(|gate| gate.partitions().len() == 1));
    let writer = site.kafka.writer(&site.topic("staging"), &[]);
    let mut sent = 0;
    wait_until("a gate loses a race for a key", || {
        let records =
            (sent..sent + 50).flat_map(|number| [0, 1].map(|partition| keyed(number, "a", GOOD).on(partition)));
        writer.write(&Vec::from_iter(records));
        sent += 50;
        sent >= 1000 && gates.iter().any(|gate| gate.log().contains("in two partitions at once"))
    });
    assert_eq!(sunk(&site), Vec::from_iter(0..sent));
    assert!(gates.iter().all(|gate| !gate.log().contains("starting again")), "a race is no fault");
}

#[test]
fn a_gate_that_joins_loads_the_keys_although_the_log_never_rests() {
    let site = site();
    // A reader is told of a partition's end only after a fetch that has waited this long in vain.
    site.configure("partitions = 2\n[kafka]\n'fetch.wait.max.ms' = 1500");
    let _first = site.gate();
    let writer = site.kafka.writer(&site.topic("staging"), &[]);
    let mut sent = 0;
    let mut second = None;
    wait_until("the second gate forwards keyed drops", || {
        writer.write(&[keyed(sent, "a", GOOD), keyed(sent + 1, "a", GOOD).on(1)]);
        sent += 2;
        sent > 20 && second.get_or_insert_with(|| site.start_gate("b", &[])).metric(&["dropgate_records_total"]) > 0.0
    });
    assert_eq!(sunk(&site), Vec::from_iter(0..sent));
}

#[test]
fn a_flood_evicts_only_its_own_keys_and_a_new_gate_starts_from_a_snapshot() {
    const FLOOD_END: usize = 210_000;
    let site = site();
    site.configure("partitions = 2\nmax_keys = 1000");
    let gate = site.gate();
    stage(&site, "quiet", 0..10, 0);
    stage(&site, "flood", 10..FLOOD_END, 0);
    site.until_drained();
    wait_until("the flood has lost keys", || gate.metric(&["dropgate_evicted_keys_total"]) >= 209_000.0);
    assert!(gate.metric(&["dropgate_remembered_keys"]) <= 1000.0);
    let keys = site.topic("keys");
    wait_until("there is a snapshot", || site.kafka.ends(&keys)[2] > 0);
    gate.stop();

    // Only the snapshot has the quiet agent's keys now.
    let snapshot = site.kafka.read(&keys).pop().unwrap();
    let snapshot: Value = serde_json::from_slice(&snapshot.value.unwrap()).unwrap();
    site.kafka.delete_records(&keys, 0, snapshot["log_offset"].as_i64().unwrap());
    let _gate = site.start_gate("b", &[]).ready();
    stage(&site, "quiet", 0..10, 1);
    stage(&site, "flood", FLOOD_END - 10..FLOOD_END, 1);
    stage(&site, "flood", 10..11, 1);
    assert_eq!(sunk(&site), Vec::from_iter((0..=10).chain(10..FLOOD_END)));
}

#[test]
fn keys_outlive_their_topic_in_a_running_gate_but_not_their_sink() {
    let site = site();
    let gate = site.gate();
    let keys = site.topic("keys");
    stage(&site, "a", 0..5, 0);
    site.until_drained();
    site.kafka.writer(&keys, &[]).write([&Record::of("not a gate's")]);
    stage(&site, "a", 0..6, 1);
    site.until_drained();

    site.kafka.start_deleting(&[&keys]);
    wait_until("the gate creates the topic again", || gate.log().contains("created the keys topic"));
    stage(&site, "a", 0..7, 1);
    assert_eq!(sunk(&site), Vec::from_iter(0..7));
    wait_until("the new topic has a snapshot", || site.kafka.ends(&keys)[2] > 0);
    gate.stop();
    let _gate = site.gate();
    stage(&site, "a", 0..8, 0);
    assert_eq!(sunk(&site), Vec::from_iter(0..8));

    site.kafka.delete(&[&site.topic("sink")]);
    site.run(&["accept-topic", &site.topic("sink"), "--why", "deleted"]).lines(0);
    stage(&site, "a", 0..3, 1);
    assert_eq!(sunk(&site), [0, 1, 2]);
}

#[test]
fn a_gate_that_is_stopped_amid_keyed_drops_commits_what_it_has_begun() {
    let site = site();
    site.gate().stop();
    stage(&site, "a", 0..200_000, 0);
    let sink = site.topic("sink");
    for id in ["a", "b"] {
        let before = site.kafka.ends(&sink);
        let gate = site.start_gate(id, &[]);
        wait_until("a transaction is under way", || site.kafka.ends(&sink) != before);
        gate.stop();
    }
    let mut written = 0;
    site.kafka.visit(&sink, "read_uncommitted", |_| written += 1);
    let judged = site.kafka.progress(&site.group(), &site.topic("staging"))();
    assert_eq!(judged[0], written);
    assert!(written < 200_000, "the gates were stopped before the backlog's end");
}

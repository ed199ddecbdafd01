//! The gate never guesses where to start.

use dropgate_testkit::wait_until;

use crate::support::*;

#[test]
fn records_deleted_before_they_were_judged_stop_the_gate_until_it_is_told() {
    let site = after(&vec![good(); 5]);
    site.stage(&vec![good(); 7]);
    site.kafka.delete_records(&site.topic("staging"), 0, 10);
    site.run(&["gate"]).failed_with(&format!("{}/0: offsets 5 to 9 were deleted", site.topic("staging")));
    site.run(&["gate", "--start-from", &format!("{}/0/7", site.topic("staging"))]).failed_with("outside 10 to 12");
    let _gate = site.start_gate("a", &["--start-from", "earliest"]);
    assert_eq!(offsets(&site.drained().0), [0, 1, 2, 3, 4, 10, 11]);
}

#[test]
fn records_deleted_under_a_running_gate_stop_it_too() {
    let site = site();
    let gate = site.gate();
    gate.signal("STOP");
    // The fetch that is under way may still bring the first batch.
    (0..3).for_each(|_| site.stage(&[good()]));
    site.kafka.delete_records(&site.topic("staging"), 0, 3);
    gate.signal("CONT");
    gate.wait().failed_with("to 2 were deleted before they were judged");
}

#[test]
fn a_group_that_lost_its_offsets_forwards_nothing_twice() {
    let site = after(&[good(), bad(), bad().on(1)]);
    site.kafka.delete_group(&site.group());
    site.stage(&[good(), good().on(1)]);
    let ran = site.run(&["gate"]);
    // Partition 1 has left its trace only among the dead letters.
    for cause in ["/0: the group", "/1: the group", "--start-from"] {
        ran.failed_with(cause);
    }
    assert_eq!((site.read("sink").len(), site.read("dead").len()), (1, 2));
    let _gate = site.start_gate("a", &["--start-from", "resume"]);
    settle(&site, |record| matches!((record.partition, record.offset), (0, 1) | (1, 0)));
}

#[test]
fn a_renamed_group_is_asked_where_to_start() {
    let site = after(&[good()]);
    site.configure(&format!("group = '{}-renamed'", site.name));
    let ran = site.run(&["gate"]);
    for cause in ["records up to offset 0 were already forwarded", "--start-from"] {
        ran.failed_with(cause);
    }
    site.stage(&[good()]);
    let _gate = site.start_gate("a", &["--start-from", "resume"]);
    wait_until("the new record is forwarded", || offsets(&site.read("sink")).contains(&1));
    assert_eq!(offsets(&site.read("sink")), [0, 1]);
}

#[test]
fn start_from_moves_no_partition_whose_place_is_known() {
    let site = after(&[good()]);
    site.stage(&[good(), good().on(1)]);
    let _gate = site.start_gate("a", &["--start-from", "latest"]);
    assert_eq!(settle(&site, |_| false).0.len(), 3);
}

#[test]
fn a_crash_in_the_first_transaction_needs_no_operator() {
    use rdkafka::producer::Producer;
    let site = site();
    for role in ["staging", "sink"] {
        site.kafka.create(&site.topic(role), 1, &[]);
    }
    site.stage(&[good()]);
    // What a gate leaves behind when it dies before its first commit.
    let crashed = site.kafka.writer(&site.topic("sink"), &[("transactional.id", &format!("{}.a", site.group()))]);
    crashed
        .producer
        .init_transactions(dropgate_testkit::TIMEOUT)
        .and_then(|()| crashed.producer.begin_transaction())
        .unwrap();
    crashed.write(&[good().with_header("dropgate.origin", Some(format!("{}/0/0", site.topic("staging")).as_bytes()))]);
    let _gate = site.gate();
    assert_eq!(settle(&site, |_| false).0.len(), 1);
}

#[test]
fn the_gate_asks_and_the_audit_fails_when_records_offsets_and_copies_have_all_expired() {
    let site = after(&vec![good(); 5]);
    site.stage(&vec![good(); 7]);
    site.kafka.delete_records(&site.topic("staging"), 0, 10);
    assert_eq!(site.run(&["audit"]).lines(1)[0]["origin"], format!("{}/0/5-9", site.topic("staging")));
    site.kafka.delete_group(&site.group());
    site.kafka.delete_records(&site.topic("sink"), 0, site.kafka.ends(&site.topic("sink"))[0]);
    assert_eq!(audit(&site, 1)["flaws"]["expired"], 1);
    site.run(&["gate"]).failed_with("has no offset, and offsets 0 to 9 were deleted");
}

#[test]
fn records_whose_copies_and_offsets_have_expired_are_not_forwarded_again_unasked() {
    let site = after(&vec![good(); 5]);
    site.kafka.delete_group(&site.group());
    site.kafka.delete_records(&site.topic("sink"), 0, site.kafka.ends(&site.topic("sink"))[0]);
    site.run(&["gate"]).failed_with("has deleted records that may have been copies");
}

#[test]
fn a_new_route_starts_unasked_on_a_topic_that_has_deleted_old_records() {
    let site = site();
    site.kafka.create(&site.topic("staging"), 1, &[]);
    site.stage(&vec![good(); 3]);
    site.kafka.delete_records(&site.topic("staging"), 0, 2);
    let _gate = site.gate();
    assert_eq!(offsets(&site.drained().0), [2]);
}

#[test]
fn start_from_does_not_answer_a_question_that_comes_up_after_the_start() {
    let site = one_partition();
    let first = site.gate();
    site.stage([&good()]);
    site.until_drained();
    let second = site.start_gate("b", &["--start-from", "latest"]).ready();
    wait_until("the first gate has its partition back", || first.partitions() == [0] && second.partitions().is_empty());
    for gate in [&first, &second] {
        gate.signal("STOP");
    }
    drop(first);
    site.stage(&vec![good(); 4]);
    site.kafka.delete_records(&site.topic("staging"), 0, 3);
    second.signal("CONT");
    second.wait().failed_with("offsets 1 to 2 were deleted before they were judged");
}

#[test]
fn a_route_that_must_ask_stops_alone_and_goes_on_once_another_gate_is_told() {
    let site = site();
    let other = format!("{}-other", site.name);
    site.configure(&format!("partitions = 1\n[[route]]\nname = '{other}'\npartitions = 1"));
    site.gate().stop();
    site.stage(&vec![good(); 3]);
    site.kafka.delete_records(&site.topic("staging"), 0, 2);
    let gate = site.start_gate("a", &[]);
    gate.until_troubled_by("will not guess where to start");
    site.kafka.writer(&format!("{other}.staging"), &[]).write([&good()]);
    wait_until("the other route flows", || site.kafka.read(&format!("{other}.sink")).len() == 1);
    assert!(site.read("sink").is_empty());

    site.start_gate("b", &["--start-from", "earliest"]).ready().stop();
    site.stage([&good()]);
    assert_eq!(offsets(&site.drained().0), [2, 3]);
    gate.until_ready();
}

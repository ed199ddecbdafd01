//! The gate never guesses where to start.

use dropgate_testkit::{Record, Site, wait_until};

use crate::support::*;

/// A site whose gate has stopped after these records.
fn after(records: &[Record]) -> Site {
    let site = site();
    let gate = site.gate();
    site.stage(records);
    site.until_drained();
    gate.stop();
    site
}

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
    ["/0: the group", "/1: the group", "--start-from"].iter().for_each(|cause| ran.failed_with(cause));
    assert_eq!((site.read("sink").len(), site.read("dead").len()), (1, 2));
    let _gate = site.start_gate("a", &["--start-from", "resume"]);
    settle(&site, |record| matches!((record.partition, record.offset), (0, 1) | (1, 0)));
}

#[test]
fn a_renamed_group_is_asked_where_to_start() {
    let site = after(&[good()]);
    site.configure(&format!("group = '{}-renamed'", site.name));
    let ran = site.run(&["gate"]);
    ["records up to offset 0 were already forwarded", "--start-from"].iter().for_each(|cause| ran.failed_with(cause));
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
    ["staging", "sink"].iter().for_each(|role| site.kafka.create(&site.topic(role), 1, &[]));
    site.stage(&[good()]);
    // What a gate leaves behind when it dies before its first commit.
    let crashed = site.kafka.writer(&site.topic("sink"), &[("transactional.id", &format!("{}.a", site.group()))]);
    crashed
        .producer
        .init_transactions(dropgate_testkit::PATIENCE)
        .and_then(|()| crashed.producer.begin_transaction())
        .unwrap();
    crashed.write(&[good().with_header("dropgate.origin", Some(format!("{}/0/0", site.topic("staging")).as_bytes()))]);
    let _gate = site.gate();
    assert_eq!(settle(&site, |_| false).0.len(), 1);
}

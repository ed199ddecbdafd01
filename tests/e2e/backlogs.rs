//! Backlogs that are small on the wire, and cost much memory or time.

use dropgate_testkit::{Record, Service, Site, wait_until};
use serde_json::json;

use crate::support::*;

const MAX_MEGABYTES: u64 = 400;

#[test]
fn a_backlog_that_compresses_a_thousandfold_is_worked_off_in_bounded_memory() {
    let site = one_partition();
    site.gate().stop();
    let writer = site.kafka.writer(&site.topic("staging"), &[("compression.type", "zstd"), ("linger.ms", "50")]);
    writer.write(std::iter::repeat_n(&good(), 1000));
    writer.write(std::iter::repeat_n(&drop_under(Site::STEP_DROP, &"lease ".repeat(83_000), 0.5), 1200));
    let gate = site.gate();
    site.until_drained();
    let peak = gate.peak_megabytes().unwrap();
    assert!(peak < MAX_MEGABYTES, "the gate took {peak} MB");

    let audit = Service::start(&mut site.command(&["audit"]));
    let mut peak = 0;
    wait_until("the audit ends", || audit.peak_megabytes().inspect(|now| peak = *now).is_none());
    assert!((1..MAX_MEGABYTES).contains(&peak), "the audit took {peak} MB");
    assert_eq!(audit.wait().lines(0)[0]["in_sink"], 2200);
}

#[test]
fn costly_records_in_one_partition_do_not_keep_the_others_waiting() {
    const COSTLY: usize = 60;
    let site = site();
    let rules = json!([{"name": "r", "check": "this.list.all(a, this.list.all(b, a <= b))", "message": "m"}]);
    let fields = json!([{"name": "list", "type": {"type": "array", "items": "int"}}]);
    let contract = json!({"type": "record", "name": "Pairs", "stamped": false, "fields": fields, "rules": rules});
    site.write("contracts/pairs.v1.avsc", contract.to_string());
    let id = site.lock_new();
    site.set("threads = 1");
    let gate = site.gate();
    // An array of 512 zeros.
    let costly = Record::framed(id, &[&[0x80, 0x08][..], &[0; 513]].concat());
    site.stage(std::iter::repeat_n(&costly, COSTLY));
    let judged = |contract| gate.metric(&["dropgate_records_total", contract]);
    wait_until("the gate is among them", || judged("pairs") > 0.0);
    site.stage([&good().on(1)]);
    wait_until("the cheap record is judged", || judged("step_drop") == 1.0);
    assert!(judged("pairs") < COSTLY as f64, "it waited for all of the costly ones");
    assert_eq!(settle(&site, |_| false).0.len(), COSTLY + 1);
}

//! `audit` and `backtest`, on real Kafka.

use std::sync::atomic::{AtomicBool, Ordering};

use dropgate_testkit::{Record, Site};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_audit_catches_a_planted_loss_duplicate_alteration_and_bypass() {
    let site = one_partition();
    let gate = site.gate();
    site.stage(&Vec::from_iter(
        (0..1000).map(|at| if at % 100 == 99 { bad() } else { good().keyed("k").with_header("h", None) }),
    ));
    let (mut sink, dead) = site.drained();
    gate.stop();
    assert_eq!(audit(&site, 0)["staged"], 1000);

    sink[1].value.as_mut().unwrap()[10] ^= 1;
    sink[2].key = None;
    sink[3].headers[0].1 = Some(Vec::new());
    let forged = good().with_header("dropgate.origin", Some(id(&site, 1000).as_bytes()));
    sink.extend([sink[500].clone(), dead[0].clone(), good(), forged]);
    sink.remove(0);
    site.kafka.delete(&[&site.topic("sink")]);
    site.kafka.create(&site.topic("sink"), 1, &[]);
    site.kafka.writer(&site.topic("sink"), &[]).write(&sink);
    site.stage([&good()]);

    let mut lines = site.run(&["audit"]).lines(1);
    assert_eq!(lines.pop().map(|report| json!([report["balances"], report["unjudged"]])), Some(json!([false, 1])));
    let found = Value::from_iter(
        lines.iter().map(|line| json!([line["flaw"], line["origin"], line["at"].as_array().unwrap().len()])),
    );
    let at = |offset| id(&site, offset);
    assert_eq!(
        found,
        json!([
            ["lost", at(0), 0],
            ["duplicated", at(99), 2],
            ["duplicated", at(505), 2],
            ["altered", at(1), 1],
            ["altered", at(2), 1],
            ["altered", at(3), 1],
            ["bypass", null, 1],
            ["bypass", at(1000), 1]
        ])
    );
    assert_eq!(lines[6]["at"][0], format!("{}/0/991", site.topic("sink")));
}

#[test]
fn the_audit_is_right_while_the_gate_runs() {
    let site = site();
    let _gate = site.gate();
    let is_done = AtomicBool::new(false);
    let audits = std::thread::scope(|scope| {
        scope.spawn(|| {
            let writer = site.kafka.writer(&site.topic("staging"), &[]);
            let records = [good(), bad().on(1), good().on(1)];
            for record in records.iter().cycle().take(100_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                writer.send(record);
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        });
        let audits = [(); 6].map(|()| site.run(&["audit"]));
        is_done.store(true, Ordering::Relaxed);
        audits.map(|ran| ran.lines(0).remove(0))
    });
    assert!(audits[5]["staged"].as_u64() > audits[0]["staged"].as_u64());
}

#[test]
fn an_expired_range_is_unverifiable_and_not_lost() {
    let site = one_partition();
    let _gate = site.gate();
    site.stage(&Vec::from_iter((0..1000).map(|at| if at % 100 == 99 { bad() } else { good() })));
    let (sink, dead) = site.drained();
    let unverifiable = || audit(&site, 0)["unverifiable"]["0"].clone();
    site.kafka.delete_records(&site.topic("staging"), 0, 10);
    assert_eq!(unverifiable(), json!({"first": 0, "last": 9, "records": 10}));
    site.kafka.delete_records(&site.topic("sink"), 0, sink[20].offset);
    assert_eq!(unverifiable(), json!({"first": 0, "last": 19, "records": 10}));
    site.kafka.delete_records(&site.topic("dead"), 0, dead[3].offset);
    assert_eq!(unverifiable(), json!({"first": 0, "last": 299, "records": 13}));
}

#[test]
fn what_a_compacted_sink_has_removed_is_not_lost_and_the_last_record_of_a_key_is() {
    let site = site();
    site.configure("partitions = 1\ntombstones = 'forward'");
    let gate = site.gate();
    site.stage(&["a", "a", "b", "c", "a"].map(|key| good().keyed(key)));
    site.stage([&Record::default().keyed("c")]);
    let (sink, _) = site.drained();
    gate.stop();
    let compact_to = |kept: &[usize]| {
        site.kafka.delete(&[&site.topic("sink")]);
        site.kafka.create(&site.topic("sink"), 1, &[("cleanup.policy", "compact")]);
        site.kafka.writer(&site.topic("sink"), &[]).write(kept.iter().map(|at| &sink[*at]));
    };
    compact_to(&[2, 4]);
    assert_eq!(audit(&site, 0)["compacted"], 4);
    compact_to(&[1, 2]);
    let found = site.run(&["audit"]).lines(1);
    assert_eq!(json!([found[0]["origin"], found[1]["flaws"]]), json!([id(&site, 4), {"lost": 1}]));
}

#[test]
fn a_backtest_tells_what_would_change_and_writes_nothing() {
    let site = one_partition();
    let _gate = site.gate();
    site.stage(&[0.1, 0.2, 0.3, 0.4, 0.9, 1.5, 9.0].map(|confidence| drop_under(Site::STEP_DROP, "lease", confidence)));
    site.stage([&Record::of("never")]);
    site.until_drained();
    let ends = || ["staging", "sink", "dead", "ledger", "verdicts"].map(|role| site.kafka.ends(&site.topic(role)));
    let before = ends();
    assert!(site.run(&["backtest"]).lines(0).is_empty());

    copy_contracts(&site, "new");
    std::fs::remove_file(site.path("new/registry.lock")).unwrap();
    let text = std::fs::read_to_string(site.path("new/step_drop.v1.avsc")).unwrap();
    site.write(
        "new/step_drop.v1.avsc",
        text.replace(">= 0.0 && this.confidence <= 1.0", ">= 0.5 && this.confidence <= 2.0"),
    );
    let lines = site.run(&["backtest", "--contracts", "new"]).lines(1);
    let told = Value::from_iter(lines.iter().map(|line| {
        json!([line["change"], line["count"], line["rule"], line["agent"], line["samples"].as_array().unwrap().len()])
    }));
    assert_eq!(
        told,
        json!([
            ["newly_refused", 4, "confidence_is_a_probability", "reader", 3],
            ["now_passing", 1, "confidence_is_a_probability", "reader", 1]
        ])
    );
    assert_eq!(lines[1]["samples"][0]["record"]["payload"]["confidence"], 1.5);
    assert!(site.run(&["backtest", "--contracts", "new", "--until", "1h"]).lines(0).is_empty());
    edit(&site, "step_drop.v1.avsc", ">= 0.0 &&", ">= 0.25 &&");
    assert_eq!(
        site.run(&["backtest", "--contracts", "new"]).lines(1)[0]["count"],
        2,
        "the other two are refused today"
    );
    assert_eq!(ends(), before);
}

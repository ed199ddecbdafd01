//! The start-up check, several routes, and topics that change under a running gate.

use dropgate_testkit::{Ran, Record, wait_until};
use serde_json::json;

use crate::support::*;

#[test]
fn missing_topics_are_created_to_keep_everything() {
    let site = site();
    let _gate = site.gate();
    let setting = |role: &str, key: &str| site.kafka.setting(&site.topic(role), key);
    assert_eq!(
        ["staging", "sink", "dead", "ledger", "verdicts"].map(|role| setting(role, "retention.ms")),
        ["-1", "-1", "-1", "-1", "86400000"]
    );
    assert_eq!(
        ["staging", "sink"].map(|role| setting(role, "message.timestamp.type")),
        ["LogAppendTime", "CreateTime"]
    );
    assert_eq!(["staging", "sink"].map(|role| site.kafka.partitions(&site.topic(role))), [2, 2]);
}

#[test]
fn compacted_topics_and_cycles_are_refused_at_start() {
    let site = site();
    for role in ["staging", "dead"] {
        site.kafka.create(&site.topic(role), 1, &[("cleanup.policy", "compact,delete")]);
    }
    let ran = site.run(&["gate"]);
    for role in ["staging", "dead"] {
        ran.failed_with(&format!("{} is compacted", site.topic(role)));
    }
    assert_eq!(site.kafka.partitions(&site.topic("sink")), 0, "a gate that refuses to start creates nothing");
    site.configure(&format!("sink = 'second.staging'\n[[route]]\nname = 'second'\nsink = '{}'", site.topic("staging")));
    site.run(&["gate"]).failed_with("form a cycle");
}

#[test]
fn each_route_admits_only_its_own_contracts_and_the_built_in_route_is_served() {
    let site = site();
    let research = format!("{}-research", site.name);
    site.configure(&format!("partitions = 1\ncontracts = ['step_drop']\n[[route]]\nname = '{research}'\npartitions = 1\ncontracts = ['research_*']"));
    let _gate = site.gate();
    let request = json!({"question": "Why?", "allowed_sources": [], "as_of": "2026-01-31"});
    let send = |contract: &str, drop: &serde_json::Value| {
        Ran::of(&mut site.command(&["send", "--contract", contract]), drop.to_string().as_bytes())
    };
    assert_eq!(send("research_request", &request).lines(0)[0]["origin"], format!("{research}.staging/0/0"));
    assert_eq!(
        send("run_started", &json!({"door": "d", "host": "h", "started_at": 0, "lost_after": 1})).lines(0)[0]["origin"],
        format!("{}-own.staging/0/0", site.name)
    );
    send("result_artifact", &json!({})).failed_with("no route lists");

    let mut stamped = request.clone();
    stamped["stamp"] = stamp();
    site.stage(&[good(), Record::framed(1, &datum("research_request", &stamped))]);
    assert_eq!(reasons(&settle(&site, |record| record.offset == 1).1), ["schema_not_admitted"]);
    site.run(&["tail"]).failed_with("choose a route");
    assert_eq!(site.run(&["tail", "--route", "dropgate"]).lines(0)[0]["contract"], "run_started");
}

#[test]
fn partitions_that_staging_gains_are_added_to_the_sink_and_flow() {
    let site = site();
    let gate = site.gate();
    site.kafka.grow(&site.topic("staging"), 3);
    site.stage(&[good().on(2), bad().on(2)]);
    settle(&site, |record| record.offset == 1);
    // A gate that returns within its session is given its old partitions, as if nothing had changed.
    drop(gate);
    site.kafka.grow(&site.topic("staging"), 4);
    site.stage(&[good().on(3)]);
    let _gate = site.gate();
    assert_eq!(settle(&site, |record| record.offset == 1).0.len(), 2);
}

#[test]
fn a_sink_that_vanishes_holds_its_records_until_it_is_back() {
    let site = site();
    let gate = site.gate();
    site.kafka.delete(&[&site.topic("sink")]);
    site.stage(&[good(), bad()]);
    gate.until_troubled_by("does not exist");
    assert_eq!((gate.get("/healthz").0, site.read("dead").len()), (200, 0));
    wait_until("the metrics say so", || gate.metric(&["dropgate_route_ready", &format!("\"{}\"", site.name)]) == 0.0);
    site.kafka.create(&site.topic("sink"), 2, &[]);
    settle(&site, |record| record.offset == 1);
    gate.until_ready();
}

#[test]
fn the_gates_topics_follow_a_longer_retention_and_a_shorter_one_is_announced() {
    let site = site();
    site.kafka.create(&site.topic("ledger"), 1, &[]);
    let run_with = |retention: &str| {
        site.configure(&format!("partitions = 1\n{retention}"));
        let log = site.gate().stop().stderr;
        (["staging", "sink", "dead", "ledger"].map(|role| site.kafka.setting(&site.topic(role), "retention.ms")), log)
    };
    assert_eq!(run_with("retention = '3m'").0, ["180000", "180000", "180000", "-1"]);
    let month = ["2592000000", "2592000000", "2592000000", "-1"];
    assert_eq!(run_with("retention = '30d'").0, month);
    assert_eq!(run_with("").0, ["-1"; 4]);
    let (kept, log) = run_with("retention = '1h'");
    assert!(kept == ["-1"; 4] && log.contains("--add-config retention.ms=3600000"), "{kept:?} {log}");
}

#[test]
fn timeouts_that_are_longer_than_a_transaction_work() {
    let site = site();
    site.configure("partitions = 1\n[kafka]\n'message.timeout.ms' = 30000\n'socket.timeout.ms' = 60000");
    let _gate = site.gate();
    let drop = json!({"document_id": "d", "payload": {"kind": "classify", "label": "lease", "confidence": 0.5}});
    let sent = Ran::of(&mut site.command(&["send", "--contract", "step_drop"]), drop.to_string().as_bytes());
    assert_eq!(sent.lines(0)[0]["outcome"], "accepted");
}

#[test]
fn an_unsafe_topic_stops_only_its_own_route() {
    let site = site();
    let other = format!("{}-other", site.name);
    site.configure(&format!("partitions = 1\n[[route]]\nname = '{other}'\npartitions = 1"));
    site.kafka.create(&format!("{other}.staging"), 1, &[("cleanup.policy", "compact")]);
    let gate = site.start_gate("a", &[]);
    gate.until_troubled_by("is compacted");
    wait_until("the first route is ready", || gate.json("/healthz")["routes"][0]["ready"] == true);
    site.kafka.reconfigure(&format!("{other}.staging"), "cleanup.policy", "delete");
    gate.until_ready();
}

//! Retries and reused keys, from the door to the sink and the audit.

use dropgate_consumer::{Item, Reader};
use dropgate_devkit::reference::{Stamp, StepDrop};
use dropgate_producer::{Code, Door, Outcome, Receipt, RefusedBy, Run, aio};
use dropgate_testkit::TIMEOUT;
use serde_json::{Value, json};

use crate::support::*;

/// The origin of an accepted drop, and whether it is a duplicate.
#[track_caller]
fn accepted(receipt: &Receipt) -> (String, bool) {
    match receipt.wait(TIMEOUT) {
        Outcome::Accepted { origin, duplicate, .. } => (origin, duplicate),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn assert_key_reused(receipt: &Receipt) {
    let outcome = receipt.wait(TIMEOUT);
    let Outcome::Refused { by: RefusedBy::Gate, violations, .. } = &outcome else { panic!("{outcome:?}") };
    assert_eq!(violations[0].code, Code::KeyReused);
}

fn counts(audit: &Value) -> Value {
    json!([audit["staged"], audit["in_sink"], audit["dead_letters"], audit["duplicates"]])
}

#[test]
fn a_retry_is_a_duplicate_and_another_body_is_refused_until_an_operator_gives_it_a_new_id() {
    let site = site();
    let _gate = site.gate();
    let client = client(&site);
    let run = Run::new("a").id("run-7");
    let door = Door::<StepDrop>::open(&client, run.clone()).unwrap();
    let keyed = |label| door.prepare(&classified(label, 0.5)).idempotency_key("k").publish().unwrap();
    let (origin, is_duplicate) = accepted(&keyed("one"));
    assert!(!is_duplicate);
    assert_key_reused(&keyed("two"));
    let retry = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let door = aio::Door::<StepDrop>::open(&client, run.attempt(2)).await.unwrap();
        door.prepare(&classified("one", 0.5)).idempotency_key("k").publish().await.unwrap()
    });
    assert_eq!(accepted(&retry), (origin, true));

    let shared_id = uuid::Uuid::new_v4();
    let stamped = |agent: &str| {
        let stamp = Stamp::new(shared_id, "r".into(), agent.into(), chrono::Utc::now());
        door.prepare(&classified(agent, 0.5)).stamp(&stamp).publish().unwrap()
    };
    accepted(&stamped("first agent"));
    assert_key_reused(&stamped("second agent"));
    accepted(&door.publish(&classified("plain", 0.5)).unwrap());
    assert_eq!(labels_in_sink(&site), ["first agent", "one", "plain"]);
    let staged = site.read("staging");
    assert_eq!(staged.iter().filter(|record| record.header("dropgate.idempotent").is_none()).count(), 1);
    assert_eq!(counts(&audit(&site, 0)), json!([6, 3, 2, 1]));

    assert_eq!(listed(&site, "--reason key_reused").len(), 2);
    assert!(site.run(&["backtest"]).lines(0).is_empty(), "no contract would let them pass");
    site.write("fix.json", r#"[{"op": "replace", "path": "/payload/label", "value": "one"}]"#);
    assert_eq!(results(&site.run(&["dlq", "replay", "--all", "--patch", "fix.json"]).lines(1)), ["left"; 2]);
    let left = site.run(&["dlq", "replay", "--all", "--force"]).lines(1);
    assert_eq!(results(&left), ["left"; 2]);
    assert!(left[0]["why"].as_str().unwrap().contains("--new-id"));
    assert_eq!(results(&site.run(&["dlq", "replay", "--reason", "key_reused", "--new-id"]).lines(0)), ["replayed"; 2]);
    assert_eq!(labels_in_sink(&site), ["first agent", "one", "plain", "second agent", "two"]);
    for read in site.run(&["tail"]).lines(0) {
        assert_eq!(read["key"], read["record"]["stamp"]["drop_id"]);
    }
}

#[test]
fn keyed_drops_that_are_resent_after_staging_has_gained_partitions_reach_the_sink_once() {
    let site = site();
    let gate = site.gate();
    let publish_all = || {
        let door = Door::<StepDrop>::open(&client(&site), Run::new("a").id("run-7")).unwrap();
        let publish = |key: String| door.prepare(&classified(&key, 0.5)).idempotency_key(&key).publish().unwrap();
        let receipts = Vec::from_iter((0..100).map(|number| publish(number.to_string())));
        Vec::from_iter(receipts.iter().map(accepted))
    };
    let first = publish_all();
    gate.stop();
    site.kafka.grow(&site.topic("staging"), 5);
    let _gate = site.gate();
    assert_eq!(publish_all(), Vec::from_iter(first.into_iter().map(|(origin, _)| (origin, true))));
    assert!(site.kafka.ends(&site.topic("staging"))[2..].iter().all(|end| *end > 0));
    assert_eq!(labels_in_sink(&site).len(), 100);
    assert_eq!(counts(&audit(&site, 0)), json!([200, 100, 0, 100]));
}

#[test]
fn a_reader_skips_an_unkeyed_repeat_only_if_its_body_is_equal() {
    let site = one_partition();
    let _gate = site.gate();
    let sent = [("a", "one"), ("b", "two"), ("a", "one"), ("c", "three")];
    site.stage(&sent.map(|(agent, label)| drop_with_id(1, agent, label, 0.5)));
    assert_eq!(labels_in_sink(&site).len(), 4);

    let mut reader = Reader::<StepDrop>::open(&client(&site), &site.name).unwrap();
    for agent in ["a", "b", "c"] {
        let Some(Item::Drop(drop)) = reader.next(TIMEOUT).unwrap() else { panic!("nothing came from {agent}") };
        assert_eq!(drop.stamp.agent, agent);
        reader.finish().unwrap();
    }
    assert_eq!([&["tail"][..], &["tail", "--retries"]].map(|command| site.run(command).lines(0).len()), [3, 4]);
}

#[test]
fn the_audit_excuses_a_keyed_record_only_if_the_sink_has_or_may_have_had_its_drop() {
    let site = one_partition();
    let keyed = |number, label| idempotent(drop_with_id(number, "a", label, 0.5));
    let gate = site.gate();
    site.stage(&[keyed(1, "one"), keyed(1, "one")]);
    site.until_drained();
    gate.stop();
    let from_the_retry = site.run(&["audit", "--from", &id(&site, 1)]).lines(0).pop().unwrap();
    assert_eq!(counts(&from_the_retry), json!([1, 0, 0, 1]));

    // A gate that is told to start at the end loses what is staged before that.
    site.stage(&[keyed(1, "another body"), keyed(2, "one")]);
    site.kafka.delete_group(&site.group());
    let _gate = site.start_gate("a", &["--start-from", "latest"]).ready();
    site.stage(&[good(), keyed(1, "one")]);
    site.until_drained();
    let totals = audit(&site, 1);
    assert_eq!(json!([totals["flaws"], totals["duplicates"]]), json!([{"lost": 2}, 2]));

    site.kafka.delete_records(&site.topic("sink"), 0, 1);
    let totals = audit(&site, 0);
    assert_eq!(totals["unverifiable"]["0"], json!({"first": 0, "last": 5, "records": 5}));
}

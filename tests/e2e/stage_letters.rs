//! The dead letters of stages and of plain readers.

use std::time::Duration;

use dropgate_consumer::{Item, Outputs, Reader, aio};
use dropgate_devkit::reference::ResearchRequest;
use dropgate_testkit::{Record, Site, TIMEOUT, wait_until};
use serde_json::{Value, json};

use crate::stage_support::*;
use crate::support::*;

async fn picky(drop: Request, out: Outputs) -> anyhow::Result<()> {
    out.publish(&classified(&drop.body.question, 0.5))?;
    match drop.body.question.as_str() {
        "throws" => anyhow::bail!("a secret"),
        "panics" => panic!("a secret"),
        "hangs" => std::future::pending().await,
        "is refused" => Ok(out.publish(&classified("wrong", 90.0))?),
        "is mended" if out.violations().is_empty() => Ok(out.publish(&classified("wrong", 90.0))?),
        _ => Ok(()),
    }
}

fn drain_picky(site: &Site, name: &str) -> u64 {
    start(stage(site, name).timeout(Duration::from_millis(500)).until_drained(), picky).join().unwrap().set_aside
}

fn question(letter: &Value) -> &str {
    letter["record"]["question"].as_str().unwrap()
}

#[test]
fn a_bad_drop_is_set_aside_with_its_reason_and_none_of_its_outputs() {
    let site = one_partition();
    let _gate = site.gate();
    site.stage(&[bad()]);
    // One key runs them in order, so that the good ones come between the bad.
    let questions = ["throws", "a", "panics", "hangs", "is mended", "is refused", "b"];
    ask_with_keys(&site, questions.map(|question| ("k".into(), question.into())));
    assert_eq!(drain_picky(&site, "picky"), 4);
    assert_eq!(labels(&site), ["a", "b", "is mended"]);

    let letters = site.run(&["dlq", "ls", "--stage", "picky"]).lines(0);
    let causes = letters.iter().map(|letter| {
        json!([question(letter), letter["reason"], letter["violations"][0]["rule"], letter["stage"]["attempts"]])
    });
    assert_eq!(
        Vec::from_iter(causes),
        [
            json!(["throws", "handler_failed", null, 3]),
            json!(["panics", "handler_failed", null, 3]),
            json!(["hangs", "handler_timed_out", null, 3]),
            json!(["is refused", "handler_failed", "confidence_is_a_probability", 3]),
        ]
    );
    let id = letters[0]["origin"].as_str().unwrap();
    assert!(!site.run(&["dlq", "export"]).stdout.contains("secret"));
    assert_eq!(site.run(&["dlq", "show", id, "--reveal"]).lines(0)[0]["error"], "a secret");

    let groups = site.run(&["dlq", "summary"]).lines(0);
    assert_eq!(
        json!(groups.iter().map(|group| [&group["stage"], &group["count"]]).collect::<Vec<_>>()),
        json!([["picky", 2], [null, 1], ["picky", 1], ["picky", 1]])
    );
    site.run(&["dlq", "ls", "--stage", "pickt"]).failed_with("did you mean `picky`");
    let audit = audit_stage(&site, "picky", 0);
    assert_eq!(json!([audit["inputs"], audit["done"], audit["set_aside"]]), json!([7, 3, 4]));
    assert_eq!(crate::support::audit(&site, 0)["dead_letters"], 1);
}

#[test]
fn a_replay_gives_a_letter_to_its_stage_alone_and_once() {
    let site = site();
    let _gate = site.gate();
    ask(&site, &["throws", "panics", "fine"]);
    assert_eq!([drain_picky(&site, "one"), drain_picky(&site, "other")], [2, 2]);
    assert_eq!(site.run(&["dlq", "replay", "--all"]).lines(0), [] as [Value; 0], "that takes the gate's letters");

    assert_eq!(results(&site.run(&["dlq", "replay", "--stage", "one", "--who", "ann"]).lines(0)), ["replayed"; 2]);
    assert_eq!(site.run(&["dlq", "replay", "--stage", "one"]).lines(0), [] as [Value; 0]);
    assert_eq!(audit_stage(&site, "one", 0)["waiting"], 2);
    status_when(&site, "one", |status| status["lag"] == 2);
    assert_eq!([drain(&site, "other"), drain(&site, "one"), drain(&site, "one")], [0, 2, 0]);
    assert_eq!(labels(&site), ["fine", "fine", "panics", "throws"]);
    assert_eq!(audit_stage(&site, "one", 0)["done"], 3);

    assert_eq!(site.run(&["dlq", "discard", "--stage", "other", "--why", "w"]).lines(0), [json!({"discarded": 2})]);
    let states = site.run(&["dlq", "ls", "--state", "all"]).lines(0);
    assert_eq!(
        Vec::from_iter(states.iter().map(|letter| &letter["state"])),
        ["replayed", "replayed", "discarded", "discarded"]
    );
    assert_eq!(site.run(&["dlq", "purge", "--before", "0s"]).lines(0)[0]["purged"], 4);
    assert_eq!(audit_stage(&site, "other", 0)["unverifiable"], 2);
    crate::support::audit(&site, 0);
}

#[test]
fn a_purge_deletes_a_replay_only_once_its_stage_has_finished_it() {
    let site = one_partition();
    let _gate = site.gate();
    ask(&site, &["throws", "fine"]);
    assert_eq!([drain_picky(&site, "one"), drain(&site, "other")], [1, 2]);
    site.run(&["dlq", "replay", "--stage", "one"]).lines(0);
    let left_by_purge = || {
        site.run(&["dlq", "purge", "--before", "0s"]).lines(0);
        site.read("requeued").len()
    };
    assert_eq!([left_by_purge(), drain(&site, "one") as usize, left_by_purge()], [1, 1, 0]);
    ask(&site, &["later"]);
    assert_eq!([drain(&site, "one"), drain(&site, "other")], [1, 1]);
}

#[test]
fn a_replay_outlives_its_stages_offsets() {
    let site = one_partition();
    let _gate = site.gate();
    ask(&site, &["throws", "fine"]);
    assert_eq!([drain_picky(&site, "expired"), drain_picky(&site, "moved")], [1, 1]);
    for name in ["expired", "moved"] {
        site.run(&["dlq", "replay", "--stage", name]).lines(0);
    }
    site.kafka.delete_group("expired.research_request");
    // Kafka's own tools write an offset without its metadata.
    site.kafka.rewrite_commit("moved.research_request", &site.topic("sink"), |offset, _| (offset, String::new()));
    site.run(&["dlq", "purge", "--before", "0s"]).lines(0);
    status_when(&site, "moved", |status| status["lag"] == 1);
    site.run(&["stages", "reset", "expired", "--to", "latest"]).lines(0);
    assert_eq!([drain(&site, "expired"), drain(&site, "moved")], [1, 1]);
}

#[test]
fn letters_in_topics_that_were_created_again_are_not_taken_for_the_old_ones() {
    let site = one_partition();
    let gate = site.gate();
    ask(&site, &["throws", "fine"]);
    assert_eq!(drain_picky(&site, "picky"), 1);
    site.run(&["dlq", "replay", "--stage", "picky"]).lines(0);
    assert_eq!(drain_picky(&site, "picky"), 1);
    gate.stop();
    site.kafka.delete(&[&site.topic("failed"), &site.topic("requeued")]);
    let _gate = site.gate();
    assert_eq!(audit_stage(&site, "picky", 1)["flaws"], json!({"lost": 1}));

    ask(&site, &["panics", "fine"]);
    assert_eq!(drain_picky(&site, "picky"), 1);
    assert_eq!(results(&site.run(&["dlq", "replay", "--stage", "picky"]).lines(0)), ["replayed"]);
    assert_eq!(drain(&site, "picky"), 1);
    assert_eq!(labels(&site), ["fine", "fine", "panics"]);
}

#[test]
fn a_fix_reaches_a_running_stage_only_if_it_keeps_the_contract() {
    let site = site();
    let _gate = site.gate();
    let origins = ask(&site, &["throws"]);
    let running = start(stage(&site, "picky"), async |drop: Request, out: Outputs| {
        assert_eq!(drop.place.mended_by.is_empty(), drop.body.question == "throws");
        picky(drop, out).await
    });
    status_when(&site, "picky", |status| status["open_letters"] == 1);
    site.run(&["dlq", "replay", "--stage", "picky"]).lines(0);
    wait_until("it fails again", || {
        site.run(&["dlq", "ls"]).lines(0).first().is_some_and(|letter| letter["replays"] == 1)
    });

    let replay = |question: &str, code| {
        site.write("fix.json", json!([{"op": "replace", "path": "/question", "value": question}]).to_string());
        site.run(&["dlq", "replay", "--stage", "picky", "--patch", "fix.json", "--force", "--who", "ann"]).lines(code)
    };
    assert_eq!(replay("", 1)[0]["why"], "the fix breaks its contract");
    assert_eq!(results(&replay("mended", 0)), ["replayed"]);
    wait_until("its output comes", || labels(&site) == ["mended"]);
    running.stop();

    let trace = site.run(&["trace", "--stamp", "tenant=acme", "--run", "run-7"]).lines(0);
    let outline = trace.iter().map(|node| json!([node["level"], node["kind"], node["closed"]["action"]]));
    assert_eq!(
        Vec::from_iter(outline),
        [
            json!([0, "drop", null]),
            json!([1, "set_aside", "replayed"]),
            json!([1, "set_aside", "replayed"]),
            json!([1, "drop", null])
        ]
    );
    assert_eq!(trace[0]["id"], origins[0]);
}

#[test]
fn what_cannot_be_read_or_written_becomes_a_letter_and_holds_nothing_up() {
    let site = one_partition();
    site.kafka.create(&site.topic("staging"), 1, &[("max.message.bytes", "20000")]);
    let _gate = site.gate();
    site.kafka.writer(&site.topic("sink"), &[]).write(&[Record::of("not Avro")]);
    ask(&site, &["large", "small"]);
    let running = start(stage(&site, "sizes").until_drained(), async |drop: Request, out: Outputs| {
        let label = if drop.body.question == "large" { noise(30_000) } else { drop.body.question };
        Ok(out.publish(&classified(&label, 0.5))?)
    });
    let counts = running.join().unwrap();
    assert_eq!((counts.done, counts.set_aside), (1, 2));
    assert_eq!(labels(&site), ["small"]);
    let letters = site.run(&["dlq", "ls"]).lines(0);
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| &letter["reason"])), ["unreadable", "handler_failed"]);
    assert!(letters[1]["violations"][0]["message"].as_str().unwrap().contains("max.message.bytes, 20000"));
}

#[test]
fn a_plain_reader_rejects_an_item_and_gets_it_back_from_a_replay() {
    let site = one_partition();
    let _gate = site.gate();
    ask(&site, &["a", "b", "c"]);
    let open = || Reader::<ResearchRequest>::open(&client(&site), "indexer").unwrap();
    let next = |reader: &mut Reader<ResearchRequest>| match reader.next(TIMEOUT).unwrap() {
        Some(Item::Drop(drop)) => drop.body.question,
        other => panic!("{other:?}"),
    };
    let mut reader = open();
    assert_eq!(next(&mut reader), "a");
    reader.reject("a secret").unwrap();
    assert_eq!(next(&mut reader), "b");
    reader.close().unwrap();
    let status = status_when(&site, "indexer", |_| true);
    assert_eq!(json!([status["kind"], status["state"], status["open_letters"]]), json!(["reader", "stopped", 1]));
    assert!(status["lag"].as_i64() >= Some(2));
    let letter = site.run(&["dlq", "ls", "--reason", "rejected"]).lines(0).remove(0);
    assert_eq!((question(&letter), &letter["error"]), ("a", &json!("<masked>")));

    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut reader = aio::Reader::<ResearchRequest>::open(&client(&site), "indexer").await.unwrap();
        reader.recv().await.unwrap();
        reader.reject("b too").await.unwrap();
        reader.recv().await.unwrap();
        reader.finish().unwrap();
        reader.close().await.unwrap();
    });
    status_when(&site, "indexer", |status| status["lag"] == 0);
    site.run(&["dlq", "replay", "--stage", "indexer"]).lines(0);
    for wanted in ["a", "b"] {
        let mut reader = open();
        assert_eq!(next(&mut reader), wanted);
        reader.finish().unwrap();
        reader.close().unwrap();
    }
    ask(&site, &["d"]);
    assert_eq!(next(&mut open()), "d");
}

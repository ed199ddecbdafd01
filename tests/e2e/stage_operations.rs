//! `stages reset` and `forget`, a stage whose offsets or records are gone, its audit, and `trace`.

use dropgate_consumer::{Outputs, StageError};
use dropgate_testkit::{Ran, wait_until};
use serde_json::json;

use crate::stage_support::*;
use crate::support::*;

#[test]
fn reset_moves_a_stage_that_is_stopped_and_says_where_a_new_one_starts() {
    let site = site();
    let _gate = site.gate();
    ask(&site, &["a", "b"]);
    let between = chrono::Utc::now().to_rfc3339();
    ask(&site, &["c"]);
    site.run(&["stages", "reset", "late", "--to", "latest"]).failed_with("there is no stage or reader `late`");
    site.run(&["stages", "reset", "late", "--to", "latest", "--contract", "research_request"]).lines(0);
    ask(&site, &["d"]);
    assert_eq!(drain(&site, "late"), 1);
    assert_eq!(audit_stage(&site, "late", 0)["before_start"], 3);

    let running = start(stage(&site, "late"), answer);
    status_when(&site, "late", |status| status["state"] == "running");
    for command in [&["reset", "late", "--to", "earliest"][..], &["forget", "late"]] {
        site.run(&[&["stages"], command].concat()).failed_with("still has a member");
    }
    running.stop();
    site.run(&["stages", "reset", "late", "--to", "earliest", "--dry-run"]).lines(0);
    assert_eq!(drain(&site, "late"), 0);
    site.run(&["stages", "reset", "late", "--to", &between]).lines(0);
    assert_eq!(drain(&site, "late"), 2);
    assert_eq!(audit_stage(&site, "late", 0)["outputs"], 2, "the outputs from before the reset do not count");

    site.run(&["stages", "forget", "late"]).lines(0);
    assert_eq!(site.run(&["stages"]).lines(0).len(), 0);
    assert_eq!(drain(&site, "late"), 4);
}

#[test]
fn a_stage_whose_offsets_have_expired_does_not_start_again_from_the_beginning() {
    let site = site();
    let _gate = site.gate();
    ask(&site, &["a"]);
    assert_eq!(drain(&site, "expired"), 1);
    site.kafka.delete_group("expired.research_request");
    let error = start(stage(&site, "expired"), answer).join().unwrap_err();
    assert!(matches!(error, StageError::OffsetsLost { .. }) && error.to_string().contains("stages reset expired"));
    site.run(&["stages", "reset", "expired", "--to", "latest"]).lines(0);
    assert_eq!(drain(&site, "expired"), 0);
}

#[test]
fn records_that_expire_unread_leave_a_letter_and_new_partitions_are_read() {
    let site = one_partition();
    let gate = site.gate();
    drain(&site, "behind");
    ask(&site, &["a", "b"]);
    site.kafka.delete_records(&site.topic("sink"), 0, site.kafka.ends(&site.topic("sink"))[0]);
    ask(&site, &["c"]);
    let running = start(stage(&site, "behind"), answer);
    wait_until("it goes on", || labels(&site) == ["c"]);
    let letter = site.run(&["dlq", "ls", "--stage", "behind"]).lines(0).remove(0);
    assert!(letter["violations"][0]["message"].as_str().unwrap().contains("were deleted before"), "{letter}");

    gate.stop();
    site.kafka.grow(&site.topic("staging"), 3);
    let _gate = site.gate();
    ask(&site, &["d", "e", "f", "g", "h", "i"]);
    wait_until("all are handled", || labels(&site).len() == 7);
    running.stop();
}

#[test]
fn the_audit_finds_a_second_runs_output_and_a_finished_input_without_a_result() {
    let site = one_partition();
    let _gate = site.gate();
    ask(&site, &["a", "nothing", "b"]);
    let handler = async |drop: Request, out: Outputs| {
        if drop.body.question == "nothing" { Ok(()) } else { answer(drop, out).await }
    };
    start(stage(&site, "audited").until_drained(), handler).join().unwrap();
    let audit = audit_stage(&site, "audited", 0);
    assert_eq!(json!([audit["done"], audit["without_output"]]), json!([3, 1]));

    site.stage(site.read("staging").last());
    assert_eq!(audit_stage(&site, "audited", 1)["flaws"], json!({"duplicated": 1}));

    // A checkpoint that claims one more input, as a stage that lost its outputs would write.
    ask(&site, &["c"]);
    let sink = site.topic("sink");
    let end = site.kafka.ends(&sink)[0];
    site.kafka.rewrite_commit("audited.research_request", &sink, |offset, metadata| {
        (end, metadata.replacen(&format!(r#""until":{offset}"#), &format!(r#""until":{end}"#), 1))
    });
    assert_eq!(audit_stage(&site, "audited", 1)["flaws"], json!({"lost": 1, "duplicated": 1}));
}

#[test]
fn trace_shows_one_drops_way_through_a_refusal_and_its_replay_and_tail_takes_filters() {
    let site = site();
    // The stage's folder is ahead of the gate's, so the gate refuses an output that the door has passed.
    let gate = site.gate();
    let origins = ask(&site, &["sure", "other"]);
    copy_contracts(&site, "ahead");
    site.edit("ahead/step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidence <= 2.0");
    let overrides = dropgate_producer::Overrides {
        file: Some(site.path("dropgate.toml")),
        contracts: Some(site.path("ahead")),
        brokers: None,
    };
    let ahead = dropgate_consumer::Stage::new(&dropgate_producer::Client::connect_with(&overrides).unwrap(), "ahead");
    let handler = async |drop: Request, out: Outputs| {
        Ok(out.publish(&classified(&drop.body.question, if drop.body.question == "sure" { 2.0 } else { 0.5 }))?)
    };
    start(ahead.until_drained(), handler).join().unwrap();
    site.until_drained();
    site.write("fix.json", json!([{"op": "replace", "path": "/payload/confidence", "value": 1}]).to_string());
    site.run(&["dlq", "replay", "--all", "--patch", "fix.json"]).lines(0);
    let replayed = outputs(&site).into_iter().find(|output| output["record"]["payload"]["label"] == "sure").unwrap();
    site.run(&["run", "--run-id", "run-7", "--", "true"]);
    audit_stage(&site, "ahead", 0);

    let trace = |filter: &[&str]| site.run(&[&["trace"], filter].concat()).lines(0);
    let drop_id = replayed["record"]["stamp"]["drop_id"].as_str().unwrap();
    wait_until("the run's ending is in its sink", || trace(&["--drop", drop_id]).len() == 5);
    let nodes = trace(&["--drop", drop_id]);
    let outline = Vec::from_iter(nodes.iter().map(|node| json!([node["level"], node["kind"]])));
    assert_eq!(json!(outline), json!([[0, "drop"], [1, "refused"], [2, "drop"], [0, "event"], [0, "event"]]));
    assert_eq!(json!([nodes[0]["id"], nodes[2]["id"]]), json!([origins[0], replayed["origin"]]));
    assert_eq!(trace(&["--run", "run-7"]).len(), 7);
    assert_eq!(site.run(&["trace", "--run", "run-7", "--limit", "2"]).lines(1).len(), 2);
    assert_eq!(site.run(&["trace", "--stamp", "tenant=other"]).lines(1).len(), 0);
    let text = Ran::of(&mut dropgate(site.path(""), &["trace", "--drop", drop_id]), b"").stdout;
    assert!(
        text.contains("Z    step_drop.v1 from ahead, refused: rule_failed") && text.contains("ended as complete"),
        "{text}"
    );

    let tail = |filter: &str| site.run(&[vec!["tail"], filter.split(' ').collect()].concat()).lines(0).len();
    let filters =
        ["--agent ahead", "--run run-7", "--run other", "--since 1h --contract research_request.v1", "--until 1h"];
    assert_eq!(filters.map(tail), [2, 4, 0, 2, 0]);
    assert_eq!(tail(&format!("--id {}", origins[1])), 1);
    site.run(&["tail", "--contract", "step_drp"]).failed_with("did you mean");
    gate.stop();
}

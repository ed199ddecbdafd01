//! `send`, `tail` and `dlq ls` on real Kafka.

use std::process::Stdio;

use dropgate_consumer::{Item, Reader};
use dropgate_devkit::reference::StepDrop;
use dropgate_testkit::{Ran, Service, Site, TIMEOUT, wait_until};
use serde_json::{Value, json};

use crate::support::*;

fn send(site: &Site, arguments: &[&str], drops: &[Value]) -> Ran {
    let lines: String = drops.iter().map(|drop| format!("{drop}\n")).collect();
    Ran::of(site.command(&["send", "--contract"]).args(arguments), lines.as_bytes())
}

#[test]
fn each_drop_gets_its_outcome_from_the_door_or_the_gate() {
    let site = site();
    let _gate = site.gate();
    let drops = [classify("good", 0.5), classify("bad", 2.0), json!({"payload": 1})];
    let outcomes = |arguments: &[&str]| {
        let lines = send(&site, arguments, &drops).lines(1);
        lines
            .iter()
            .map(|line| {
                format!("{} {} {}", line["outcome"], line["by"], line["violations"][0]["code"]).replace('"', "")
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(
        outcomes(&["step_drop"]),
        ["accepted null null", "refused door rule_failed", "refused door missing_field"]
    );
    assert_eq!(site.read("staging").len(), 1, "what the door refuses never leaves");
    assert_eq!(
        outcomes(&["step_drop", "--unchecked"]),
        ["accepted null null", "refused gate rule_failed", "refused door missing_field"]
    );
    site.until_drained();
    let letters = site.run(&["dlq", "ls"]).lines(0);
    assert_eq!(
        (letters.len(), &letters[0]["reason"], &letters[0]["record"]["payload"]["label"]),
        (1, &json!("rule_failed"), &json!("bad"))
    );
    // The good drop was sent twice, with its own stamp, so the gate has forwarded it once.
    assert_eq!(site.read("sink").len(), 1);
}

#[test]
fn a_drop_without_a_stamp_gets_one_and_is_keyed_by_its_id() {
    let site = site();
    let _gate = site.gate();
    let body = json!({"question": "Why?", "allowed_sources": [], "as_of": "2026-01-31"});
    send(&site, &["research_request", "--agent", "me", "--run-id", "r1"], &vec![body; 2000]).lines(0);
    site.until_drained();
    let read = site.run(&["tail"]).lines(0);
    assert_eq!(read.len(), 2000);
    assert!(read.iter().all(|line| matches!(&line["record"]["stamp"], stamp if stamp["agent"] == "me" && stamp["run_id"] == "r1" && stamp["drop_id"] == line["key"])));
    assert_eq!(site.run(&["tail", "--limit", "3"]).lines(0).len(), 3);
}

#[test]
fn a_key_goes_to_the_partition_that_java_would_choose() {
    let site = site();
    site.configure("partitions = 15");
    let _gate = site.gate();
    let sent = send(&site, &["step_drop", "--key", "TT0124"], &[classify("a", 0.5)]).lines(0);
    assert_eq!(sent[0]["origin"], format!("{}/10/0", site.topic("staging")));
    assert_eq!(site.drained().0[0].partition, 10);
}

#[test]
fn an_empty_key_stays_apart_from_none_from_the_door_to_the_readers() {
    let site = one_partition();
    let _gate = site.gate();
    send(&site, &["step_drop", "--key", ""], &[classify("a", 0.5)]).lines(0);
    site.stage([&good()]);
    site.until_drained();
    assert_eq!(
        Value::from_iter(site.run(&["tail"]).lines(0).iter().map(|line| line["key"].clone())),
        json!(["", null])
    );
    let mut reader = Reader::<StepDrop>::open(&client(&site), &site.name).unwrap();
    for key in [Some(Vec::new()), None] {
        assert!(matches!(reader.next(TIMEOUT).unwrap(), Some(Item::Drop(read)) if read.place.key == key));
        reader.finish().unwrap();
    }
}

#[test]
fn with_no_gate_a_drop_is_pending_and_is_judged_later() {
    let site = site();
    send(&site, &["step_drop"], &[classify("a", 0.5)]).failed_with("`dropgate gate` creates it");
    site.gate().stop();
    let follower = Service::start(&mut site.command(&["tail", "--follow"]));
    assert_eq!(
        send(&site, &["step_drop", "--timeout", "3s"], &[classify("waited", 0.5)]).lines(2)[0]["outcome"],
        "pending"
    );
    let _gate = site.gate();
    wait_until("the follower shows it", || follower.stdout().contains("waited"));
}

#[test]
fn a_drop_too_large_for_staging_is_refused_and_its_neighbours_are_not() {
    let site = site();
    site.kafka.create(&site.topic("staging"), 1, &[("max.message.bytes", "4000")]);
    let _gate = site.gate();
    let drops: Vec<_> = (0..201).map(|at| classify(&noise(if at == 100 { 8000 } else { 32 }), 0.5)).collect();
    let lines = send(&site, &["step_drop"], &drops).lines(1);
    assert!(
        lines[100]["violations"][0]["message"].as_str().unwrap().contains("max.message.bytes, 4000"),
        "{}",
        lines[100]
    );
    assert_eq!((lines.iter().filter(|line| line["ok"] == true).count(), site.drained().0.len()), (200, 200));
}

#[test]
fn a_sensitive_field_is_shown_only_on_request_and_never_logged() {
    let site = site();
    let gate = site.gate();
    let artifact = |media_type: &str| json!({"name": "n", "media_type": media_type, "sha256": "A".repeat(43), "content": "c2VjcmV0"});
    let sent = send(&site, &["result_artifact", "--unchecked"], &[artifact("text/plain"), artifact("nonsense")]);
    site.until_drained();
    for command in [&["tail"][..], &["dlq", "ls"]] {
        assert_eq!(site.run(command).lines(0)[0]["record"]["content"], "<masked>");
        assert_eq!(site.run(&[command, &["--reveal"]].concat()).lines(0)[0]["record"]["content"], "c2VjcmV0");
    }
    let said = format!("{sent:?}{}{}", gate.log(), gate.get("/metrics").1);
    assert!(["c2VjcmV0", "secret", "nonsense"].iter().all(|value| !said.contains(value)), "{said}");
}

/// Runs `dropgate` with this as its stdout.
fn with_stdout(site: &Site, arguments: &[&str], stdout: impl Into<Stdio>) -> Ran {
    let ended = site.command(arguments).stdout(stdout).output().unwrap();
    Ran { code: ended.status.code().unwrap(), stdout: String::new(), stderr: String::from_utf8(ended.stderr).unwrap() }
}

/// A pipe whose reader has gone, as `head` does.
fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn a_command_with_effects_does_all_of_its_job_when_its_output_fails() {
    const DROPS: usize = 3000;
    let site = site();
    let _gate = site.gate();
    site.write("many.jsonl", format!("{}\n", json!(classified("lease", 2.0))).repeat(DROPS));
    let send = ["send", "--contract", "step_drop", "--unchecked", "many.jsonl"];
    let sent = with_stdout(&site, &send, closed_pipe());
    assert!(sent.code == 1 && sent.stderr.contains("0 accepted, 3000 refused"), "{sent:?}");
    let full_disk = std::fs::File::options().write(true).open("/dev/full").unwrap();
    with_stdout(&site, &send, full_disk).failed_with("did its job, but its output is not whole");
    assert_eq!(site.drained().1.len(), 2 * DROPS);

    let replayed = with_stdout(&site, &["dlq", "replay", "--all", "--force"], closed_pipe());
    assert_eq!((replayed.code, site.read("staging").len()), (0, 4 * DROPS), "{replayed:?}");
}

#[test]
fn a_command_that_only_prints_stops_quietly_when_its_reader_has_gone() {
    let site = site();
    let _gate = site.gate();
    send(&site, &["step_drop"], &[classify("a", 0.5)]).lines(0);
    let followed = with_stdout(&site, &["tail", "--follow"], closed_pipe());
    assert_eq!((followed.code, &*followed.stderr), (2, ""));
}

//! `init`, `dev` and `demo`, which need no Kafka.

use dropgate_testkit::{Ran, Service, wait_until};
use serde_json::json;

use crate::support::*;

#[test]
fn the_demo_sends_every_contract_and_a_few_of_each_mistake_and_replays_five() {
    let lines =
        Ran::of(&mut dropgate(std::env::temp_dir(), &["demo", "--seconds", "1", "--output", "json"]), b"").lines(0);
    let [summary, story] = &lines[..] else { panic!("{lines:?}") };
    assert_eq!(
        json!([story["refused"][4]["path"], story["replayed"], story["landed"], story["audit"]["flaws"]]),
        json!(["/payload/family", [5, 0], 5, {}])
    );
    let keys = |of: &str| {
        summary[of]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, count)| count.as_u64() >= Some(3))
            .map(|(key, _)| key.as_str())
            .collect::<Vec<_>>()
    };
    assert_eq!(keys("sink"), ["research_request", "research_return", "result_artifact", "step_drop"]);
    assert_eq!(
        keys("refused_at_door"),
        ["limit_exceeded", "missing_field", "unknown_field", "stamp_missing", "rule_failed"]
    );
    assert_eq!(
        keys("refused_at_gate"),
        [
            "bad_frame",
            "unknown_schema",
            "schema_not_admitted",
            "malformed",
            "invalid_value",
            "stamp_blank",
            "stamp_collision",
            "stamp_mismatch",
            "rule_failed",
            "tombstone"
        ]
    );
}

#[test]
fn a_new_project_works_as_its_next_steps_say() {
    let folder = tempfile::tempdir().unwrap();
    let command = |line: &str| dropgate(&folder, &[line.split(' ').collect(), vec!["--output", "json"]].concat());
    let run = |line: &str| Ran::of(&mut command(line), b"");
    run("init").lines(0);
    run("init").failed_with("exists already");
    let passed = |line: &str| run(line).lines(1).iter().map(|one| one["ok"] == true).collect::<Vec<_>>();
    assert_eq!(passed("check --contract summary examples/good.json examples/bad.json"), [true, false]);

    let dev = Service::start(&mut command("dev"));
    wait_until("dev is up", || dev.log().contains("no real transactions"));
    run("dev").failed_with("runs in this folder already");
    assert_eq!(passed("send --contract summary --unchecked examples/good.json examples/bad.json"), [true, false]);
    assert_eq!(run("tail").lines(0)[0]["record"]["confidence"], 0.9);
    assert_eq!(run("dlq ls").lines(0)[0]["reason"], "rule_failed");

    // More than the embedded broker keeps.
    let large = format!("{}\n", json!({"text": noise(400_000), "confidence": 1, "sources": ["s"]})).repeat(2);
    for _ in 0..8 {
        Ran::of(&mut command("send --contract summary --key same"), large.as_bytes()).lines(0);
    }
    wait_until("dev announces it", || dev.log().contains("begun to drop"));
    assert!(run("tail").stderr.contains("has dropped"));
    dev.stop();
    assert!(!folder.path().join("contracts/registry.lock").exists(), "trying a shape does not freeze it");
}

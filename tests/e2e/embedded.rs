//! `init`, `dev` and `demo`, which need no Kafka.

use dropgate_testkit::{Ran, Service, http, wait_until};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_demo_sends_every_contract_and_a_few_of_each_mistake_and_replays_five() {
    let lines =
        Ran::of(&mut dropgate(std::env::temp_dir(), &["demo", "--seconds", "1", "--output", "json"]), b"").lines(0);
    let [summary, stages, story] = &lines[..] else { panic!("{lines:?}") };
    assert_eq!(summary["from_stages"], summary["due_from_stages"]);
    let set_aside = ["planner", "researcher", "writer"].map(|name| &stages["audits"][name]["set_aside"]);
    assert_eq!(json!(set_aside), json!([0, 1, 0]));
    let way = stages["poison_trace"].as_array().unwrap().iter().map(|node| &node["kind"]);
    assert_eq!(Vec::from_iter(way), ["drop", "drop", "set_aside"]);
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

    // A new contract, and then another shape of it, each used as soon as its file is written.
    let write_note = |kind: &str| {
        let note = json!({"type": "record", "name": "Note", "stamped": false, "fields": [{"name": "n", "type": kind}]});
        std::fs::write(folder.path().join("contracts/note.v1.avsc"), note.to_string()).unwrap();
    };
    for (kind, drop) in [("int", r#"{"n": 1}"#), ("string", r#"{"n": "two"}"#)] {
        write_note(kind);
        Ran::of(&mut command("send --contract note --key note"), drop.as_bytes()).lines(0);
    }
    let announced: Value =
        serde_json::from_slice(&std::fs::read(folder.path().join(".dropgate/dev.json")).unwrap()).unwrap();
    let registry = announced["registry_url"].as_str().unwrap();
    assert_eq!(http("GET", &format!("{registry}/subjects/Note/versions"), "").unwrap().1, "[1,2]");
    assert_eq!(
        http("POST", &registry.replace("/registry", "/v1/drops/note?key=note"), r#"{"n": "three"}"#).unwrap().0,
        200
    );
    let notes = run("tail --reveal").lines(0).into_iter().filter_map(|line| line["record"].get("n").cloned());
    assert_eq!(Value::from_iter(notes), json!([1, "two", "three"]));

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

#[test]
fn the_demo_listens_where_it_is_told_and_refuses_a_config_that_it_would_not_use() {
    let demo =
        |options: &[&str]| Ran::of(dropgate(std::env::temp_dir(), &["demo", "--seconds", "1"]).args(options), b"");
    for option in ["--config", "--brokers", "--contracts"] {
        demo(&[option, "other"]).failed_with("need --kafka");
    }
    demo(&["--listen", "0.0.0.0:0"]).failed_with("only on loopback");
    let taken = std::net::TcpListener::bind(("127.0.0.1", dropgate_testkit::free_port())).unwrap();
    let address = taken.local_addr().unwrap().to_string();
    demo(&["--listen", &address]).failed_with(&format!("cannot listen on {address}"));
    drop(taken);
    let ran = demo(&["--listen", &address]);
    assert!(ran.code == 0 && ran.stderr.contains(&format!("http://{address}")), "{ran:?}");
}

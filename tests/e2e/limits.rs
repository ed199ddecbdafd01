//! Input past a limit is refused within a cap on memory and on CPU time.

use std::process::Command;

use dropgate_testkit::Ran;
use serde_json::json;

use crate::support::*;

#[test]
fn input_past_a_limit_is_refused_under_a_cap_on_memory_and_time() {
    let folder = tempfile::tempdir().unwrap();
    let fields = json!([
        {"name": "nulls", "type": {"type": "array", "items": "null"}, "default": []},
        {"name": "next", "type": ["null", "Case"], "default": null},
        {"name": "list", "type": {"type": "array", "items": "int"}, "default": []},
        {"name": "text", "type": "string", "default": ""}]);
    let rules = json!([{"name": "r", "check": "this.list.all(a, this.list.all(b, a <= b))", "message": "m"}]);
    let contract = json!({"type": "record", "name": "Case", "stamped": false, "fields": fields, "rules": rules});
    std::fs::write(folder.path().join("case.v1.avsc"), contract.to_string()).unwrap();
    let list = |items: usize| format!(r#"{{"list": [{}0]}}"#, "0,".repeat(items)).into_bytes();
    for (name, content, limit) in [
        ("long.json", format!(r#"{{"text": "{}"}}"#, "a".repeat(100 << 20)).into_bytes(), "max_bytes"),
        ("deep.json", r#"{"next": "#.repeat(1_000_000).into_bytes(), "max_depth"),
        ("items.json", list(5_000_000), "max_items"),
        ("keys.json", format!(r#"{{{}"": 0}}"#, r#""":0,"#.repeat(5_000_000)).into_bytes(), "max_items"),
        ("steps.json", list(100_000), "max_rule_steps"),
        ("long.bin", vec![0; 100 << 20], "max_bytes"),
        ("deep.bin", [0, 2].repeat(1_000_000), "max_depth"),
        ("items.bin", [&[0xfe][..], &[0xff; 7], &[0x7f]].concat(), "max_items"),
    ] {
        std::fs::write(folder.path().join(name), content).unwrap();
        let mut capped = Command::new("sh");
        capped.args(["-c", r#"ulimit -d 500000 && ulimit -t 20 && exec "$@""#, "sh", BINARY, "--output", "json"]);
        capped.args(["check", "--contracts", ".", "--contract", "case", name]).current_dir(&folder);
        let found = Ran::of(&mut capped, b"").lines(1)[0]["violations"][0].take();
        assert!(
            found["code"] == "limit_exceeded" && found["message"].as_str().unwrap().contains(limit),
            "{name}: {found}"
        );
    }
}

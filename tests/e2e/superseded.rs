//! Letters whose drops have been accepted since.

use dropgate_testkit::wait_until;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_letter_whose_agent_has_resent_its_drop_is_superseded_and_never_replayed() {
    let site = one_partition();
    let gate = site.gate();
    site.stage(&[
        idempotent(drop_with_id(1, "a", "mended later", 2.0)),
        idempotent(drop_with_id(2, "a", "id taken by another agent", 2.0)),
        drop_with_id(3, "a", "unkeyed", 2.0),
        idempotent(drop_with_id(4, "a", "twice", 2.0)),
        idempotent(drop_with_id(4, "a", "twice", 2.0)),
        idempotent(drop_with_id(1, "a", "mended", 0.5)),
        idempotent(drop_with_id(2, "b", "other agent", 0.5)),
        drop_with_id(3, "a", "same id", 0.5),
    ]);
    site.until_drained();
    let open = [1, 2, 3, 4].map(|offset| id(&site, offset));
    assert_eq!(listed(&site, "--state open"), open);
    assert_eq!(listed(&site, "--state superseded"), [id(&site, 0)]);
    for (state, count) in [("open", 4), ("superseded", 1), ("all", 5)] {
        assert_eq!(site.run(&["dlq", "summary", "--state", state]).lines(0)[0]["count"], count, "{state}");
    }
    copy_contracts(&site, "lenient");
    site.edit("lenient/step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidence <= 2.0");
    assert_eq!(site.run(&["backtest", "--contracts", "lenient"]).lines(0)[0]["count"], open.len());
    let state = |letter: &Value| json!([letter["state"], letter["superseded_by"]]);
    let superseded = json!(["superseded", id(&site, 5)]);
    assert_eq!(state(&site.run(&["dlq", "show", &id(&site, 0)]).lines(0)[0]), superseded);

    assert_eq!(gate.json("/api/letters")["letters"].as_array().unwrap().len(), open.len());
    assert_eq!(state(&gate.json("/api/letters?state=superseded")["letters"][0]), superseded);
    assert_eq!(state(&gate.json(&format!("/api/letter?id={}", id(&site, 0)))), superseded);
    wait_until("the count leaves it out", || gate.json("/api/overview")["letters"]["total"] == open.len());

    site.write("fix.json", json!([{"op": "replace", "path": "/payload/confidence", "value": 0.9}]).to_string());
    let replay = |more: &[&str]| site.run(&[&["dlq", "replay", "--patch", "fix.json"], more].concat()).lines(1);
    assert_eq!(results(&replay(&["--dry-run"])), ["left", "would_replay", "would_replay", "would_replay"]);
    let lines = replay(&["--all", "--state", "all", "--force"]);
    assert_eq!(results(&lines), ["left", "left", "replayed", "replayed", "replayed"]);
    assert!(lines[0]["why"].as_str().unwrap().contains("superseded"));
    assert_eq!(labels_in_sink(&site), ["mended", "other agent", "same id", "twice", "unkeyed"]);

    let purged = site.run(&["dlq", "purge", "--before", "0s"]).lines(1);
    assert_eq!(json!([purged[0]["purged"], purged[0]["open_ids"]]), json!([1, [id(&site, 1)]]));
    let totals = audit(&site, 0);
    assert_eq!(json!([totals["purged"], totals["duplicates"]]), json!([1, 1]));
}

//! Looking at dead letters, discarding and purging them, on real Kafka.

use dropgate_testkit::{Ran, Record, Site};
use serde_json::{Value, json};

use crate::support::*;

fn card_by(agent: &str, run: &str, summary: &str, key: &str) -> Record {
    let mut drop = json!({"stamp": stamp(), "document_id": "d", "payload": {"kind": "card", "summary": summary, "card": {key: "v"}}});
    drop["stamp"]["agent"] = agent.into();
    drop["stamp"]["run_id"] = run.into();
    drop["stamp"]["baggage"] = json!({"k1": "v", "k2": "v"});
    Record::framed(Site::STEP_DROP, &datum("step_drop", &drop))
}

fn as_text(site: &Site, line: &str) -> String {
    Ran::of(&mut dropgate(site.path(""), &Vec::from_iter(line.split(' '))), b"").stdout
}

#[test]
fn letters_are_grouped_filtered_and_shown_with_their_offending_field_marked() {
    let site = one_partition();
    let _gate = site.gate();
    site.stage(&[
        card_by("ann", "r1", "s", "k1"),
        good(),
        card_by("ann", "r2", "s", "k2"),
        card_by("bob", "r2", "", "k1"),
        Record::of("SECRET").keyed("SECRET"),
    ]);
    let (_, dead) = site.drained();

    let groups = site.run(&["dlq", "summary"]).lines(0);
    let told = Value::from_iter(
        groups
            .iter()
            .map(|group| json!([group["count"], group["contract"], group["reason"], group["path"], group["agent"]])),
    );
    assert_eq!(
        told,
        json!([
            [2, "step_drop.v1", "stamp_collision", "/payload/card/*", "ann"],
            [1, null, "bad_frame", "", null],
            [1, "step_drop.v1", "stamp_collision", "/payload/card/*", "bob"]
        ])
    );
    assert_eq!(
        [&groups[0]["first_seen"], &groups[0]["last_seen"]],
        [&dead[0].refusal()["staged_at"], &dead[1].refusal()["staged_at"]]
    );

    let by_id = format!("--id {}", id(&site, 2));
    for (filter, offsets) in [
        ("--reason bad_frame --reason rule_failed", &[3, 4][..]),
        ("--rule summary_present", &[3]),
        ("--contract step_drop --run r2", &[2, 3]),
        ("--contract step_drop.v0", &[]),
        ("--agent ann --since 1h", &[0, 2]),
        ("--until 1h", &[]),
        ("--since 2020-01-31 --limit 1", &[0]),
        (&by_id, &[2]),
        ("--state discarded", &[]),
    ] {
        assert_eq!(listed(&site, filter), Vec::from_iter(offsets.iter().map(|offset| id(&site, *offset))), "{filter}");
    }
    site.run(&["dlq", "show", &id(&site, 1)]).failed_with("holds no letter");
    site.run(&["dlq", "ls", "--since", "01/02/2026"]).failed_with("2026-01-31");

    assert!(as_text(&site, &format!("dlq ls {by_id}")).contains(r#""card": {"k2": »"v"«}"#));
    let shown = as_text(&site, &format!("dlq show {}", id(&site, 3)));
    assert!(
        shown.contains("    \"summary\": \"\",   ◀── a card needs a summary\n")
            && shown.contains("      \"k1\": \"v\"   ◀── needs another name"),
        "{shown}"
    );
    let hex = "534543524554";
    for command in ["dlq ls", "dlq show --reason bad_frame", "dlq export"] {
        let masked = as_text(&site, command);
        let revealed = as_text(&site, &format!("{command} --reveal"));
        assert!(!masked.contains("SECRET") && !masked.contains(hex) && revealed.contains(hex), "{masked}{revealed}");
    }
}

#[test]
fn purge_stops_at_the_first_open_letter_and_the_audit_says_purged_not_lost() {
    let site = one_partition();
    let _gate = site.gate();
    site.stage(&[bad(), good(), bad(), bad(), bad()]);
    site.until_drained();
    site.run(&["dlq", "discard", "--why", "no filter"]).failed_with("--all");
    site.run(&["dlq", "discard", "--why", "a typo", "--id", &id(&site, 0), "--id", &id(&site, 99)])
        .failed_with("holds no letter");
    let discard = |offset| {
        site.run(&["dlq", "discard", "--why", "a test", "--who", "ops", "--id", &id(&site, offset)]).lines(0)[0]["discarded"].clone()
    };
    assert_eq!([discard(0), discard(0), discard(2), discard(4)], [1, 0, 1, 1]);
    let closed = site.run(&["dlq", "show", &id(&site, 0)]).lines(0).remove(0);
    assert_eq!([&closed["state"], &closed["closed"]["why"], &closed["closed"]["who"]], ["discarded", "a test", "ops"]);
    assert_eq!(listed(&site, "--state open"), [id(&site, 3)]);

    assert!(site.run(&["dlq", "purge", "--before", "1h"]).lines(0).is_empty());
    let wanted = [
        json!({"topic": site.topic("dead"), "partition": 0, "purged": 2, "held_back": 1, "open": 1, "open_ids": [id(&site, 3)]}),
    ];
    assert_eq!(
        (site.run(&["dlq", "purge", "--before", "0s", "--dry-run"]).lines(1), site.read("dead").len()),
        (wanted.to_vec(), 4)
    );
    assert_eq!(
        (site.run(&["dlq", "purge", "--before", "0s"]).lines(1), offsets(&site.read("dead"))),
        (wanted.to_vec(), vec![3, 4])
    );
    for (offset, says) in [(0, "has been purged"), (4, "--state discarded takes it")] {
        let ran = site.run(&["dlq", "replay", "--id", &id(&site, offset)]);
        assert!(ran.lines(0).is_empty() && ran.stderr.contains(says), "{ran:?}");
    }
    let report = audit(&site, 0);
    assert_eq!(
        json!([report["staged"], report["in_sink"], report["dead_letters"], report["purged"], report["unverifiable"]]),
        json!([5, 1, 2, 2, {}])
    );
}

#[test]
fn a_letter_has_the_contract_that_it_was_written_under_even_where_its_route_does_not_list_that() {
    let site = site();
    site.configure("partitions = 1\ncontracts = ['research_*']");
    let _gate = site.gate();
    site.stage(&[good(), Record::of("")]);
    site.until_drained();
    assert_eq!(listed(&site, "--contract step_drop"), [id(&site, 0)]);
    assert_eq!(site.run(&["dlq", "export"]).lines(0)[0]["contract"], "step_drop");
    site.run(&["dlq", "ls", "--contract", "step_dorp"]).failed_with("did you mean `step_drop`?");

    site.configure(&format!("[[route]]\nname = 'upstream'\nsink = '{}'", site.topic("staging")));
    site.run(&["dlq", "replay", "--all", "--route", &site.name]).failed_with("would go around that gate");
}

#[test]
fn a_ledger_entry_that_cannot_be_read_stops_every_command_rather_than_open_its_letters() {
    let site = one_partition();
    site.gate().stop();
    let newer =
        r#"{"v":2,"action":"replayed","who":"w","at":"2026-09-21T15:00:00Z","staged_until":"2026-09-21T15:00:00Z"}"#;
    site.kafka.writer(&site.topic("ledger"), &[]).write([&Record::of(newer)]);
    site.run(&["dlq", "replay", "--all"]).failed_with("newer Dropgate");
}

const LABEL: &str = r#""name": "label","#;
const CARD: &str = r#""name": "card","#;

/// Marks the field of `step_drop.v1` that starts with this text.
fn mark_sensitive(site: &Site, folder: &str, field: &str) {
    site.edit(&format!("{folder}/step_drop.v1.avsc"), field, &format!(r#"{field} "sensitive": true,"#));
}

#[test]
fn header_values_and_keys_that_may_repeat_a_sensitive_field_are_masked_wherever_a_record_is_shown() {
    let site = one_partition();
    mark_sensitive(&site, "contracts", LABEL);
    let gate = site.gate();
    let by_drop_id = classify("SECRET", 0.5);
    let drop_id = by_drop_id["stamp"]["drop_id"].as_str().unwrap();
    site.stage(&[
        drop_under(Site::STEP_DROP, "SECRET", 2.0).keyed("SECRET").with_header("authorization", Some(b"SECRET")),
        drop_under(Site::STEP_DROP, "SECRET", 0.5).keyed("SECRET"),
        Record::framed(Site::STEP_DROP, &datum("step_drop", &by_drop_id)).keyed(drop_id),
    ]);
    site.until_drained();
    site.kafka.writer(&site.topic("sink"), &[]).write([&Record::of("no contract").keyed("SECRET")]);

    let keys = |line: &[&str]| Value::from_iter(site.run(line).lines(0).iter().map(|shown| shown["key"].clone()));
    assert_eq!(keys(&["tail"]), json!(["<masked>", drop_id, "<masked>"]));
    assert_eq!(keys(&["tail", "--reveal"]), json!(["SECRET", drop_id, "SECRET"]));
    let letter = id(&site, 0);
    let shown = |option: &str, parameter: &str| {
        [
            as_text(&site, &format!("dlq show {letter}{option}")),
            as_text(&site, &format!("dlq export{option}")),
            gate.get(&format!("/api/letters?{parameter}")).1,
            gate.get(&format!("/api/letter?id={letter}&{parameter}")).1,
        ]
    };
    for text in shown("", "") {
        assert!(text.contains("authorization") && !text.contains("SECRET"), "{text}");
    }
    for text in shown(" --reveal", "reveal=1") {
        assert!(text.contains(r#""key":"SECRET""#) && text.contains(r#""value":"SECRET""#), "{text}");
    }
}

#[test]
fn a_contract_with_no_sensitive_field_shows_its_keys_but_no_header_values() {
    let site = one_partition();
    let _gate = site.gate();
    site.stage([&bad().keyed("doc-1").with_header("authorization", Some(b"SECRET"))]);
    site.until_drained();
    let letter = site.run(&["dlq", "export"]).lines(0).remove(0);
    assert_eq!(
        json!([letter["key"], letter["headers"]]),
        json!(["doc-1", [{"name": "authorization", "value": "<masked>"}]])
    );
}

#[test]
fn a_field_that_is_marked_later_is_masked_in_stored_violations_and_in_a_backtest() {
    let site = one_partition();
    let _gate = site.gate();
    site.stage(&[card_by("ann", "r", "s", "k1"), drop_under(Site::STEP_DROP, "SECRET", 2.0)]);
    site.until_drained();
    mark_sensitive(&site, "contracts", CARD);
    let path = |line: &[&str]| site.run(line).lines(0)[0]["violations"][0]["path"].clone();
    assert_eq!([path(&["dlq", "ls"]), path(&["dlq", "ls", "--reveal"])], ["/payload/card", "/payload/card/k1"]);

    Ran::of(std::process::Command::new("cp").args(["-r", "contracts", "new"]).current_dir(site.path("")), b"").lines(0);
    mark_sensitive(&site, "new", LABEL);
    site.edit("new/step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidence <= 2.0");
    let changes = site.run(&["backtest", "--contracts", "new"]).lines(0);
    assert_eq!(changes[0]["samples"][0]["record"]["payload"]["label"], "<masked>");
}

#[test]
fn a_dry_run_of_discard_names_and_counts_the_letters_and_closes_none() {
    let site = one_partition();
    let _gate = site.gate();
    site.stage(&[bad(), Record::of("text"), bad()]);
    site.until_drained();
    let lines = site.run(&["dlq", "discard", "--dry-run", "--reason", "rule_failed"]).lines(0);
    let named = |offset| json!({"result": "would_discard", "origin": id(&site, offset)});
    assert_eq!(lines, [named(0), named(2), json!({"would_discard": 2})]);
    assert!(as_text(&site, "dlq discard --dry-run").ends_with("3 letters would be discarded\n"));
    assert!(site.read("ledger").is_empty());
    site.run(&["dlq", "discard", "--all"]).failed_with("--why");
}

#[test]
fn a_rule_that_no_contract_has_and_no_letter_names_is_an_error() {
    let site = one_partition();
    let gate = site.gate();
    site.stage([&bad()]);
    site.until_drained();
    for command in [&["ls"][..], &["summary"], &["replay"], &["discard", "--why", "a typo"]] {
        let ran = site.run(&[&["dlq"], command, &["--rule", "summary_presnt"]].concat());
        ran.failed_with("did you mean `summary_present`?");
    }
    assert_eq!(gate.get("/api/letters?rule=summary_presnt").0, 400);
    assert!(listed(&site, "--rule summary_present").is_empty());

    edit(&site, "step_drop.v1.avsc", "confidence_is_a_probability", "renamed");
    assert_eq!(listed(&site, "--rule confidence_is_a_probability"), [id(&site, 0)]);
    site.run(&["dlq", "discard", "--why", "old", "--rule", "confidence_is_a_probability"]).lines(0);
    assert!(listed(&site, "--rule confidence_is_a_probability").is_empty());
}

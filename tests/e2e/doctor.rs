//! `doctor` on a cluster without security. tests/python/test_security.py has one with it.

use dropgate_testkit::{Site, free_port};

use crate::support::*;

/// What is not well, outside Dropgate's own route.
fn complaints(site: &Site, arguments: &[&str]) -> Vec<String> {
    let lines = site.run(&[&["doctor"], arguments].concat()).lines(1).into_iter();
    let lines = lines.filter(|line| line["grade"].is_string() && line["grade"] != "ok" && line["route"] != "dropgate");
    lines.map(|line| ["grade", "check", "message"].map(|key| line[key].as_str().unwrap()).join(" ")).collect()
}

#[track_caller]
fn assert_found(found: Vec<String>, wanted: &[(&str, &str)]) {
    let matches = |(line, (start, part)): (&String, &(&str, &str))| line.starts_with(start) && line.contains(part);
    assert!(found.len() == wanted.len() && found.iter().zip(wanted).all(matches), "{found:#?}");
}

#[test]
fn doctor_names_what_is_wrong_with_the_connection_topics_retention_sizes_and_registry() {
    let site = one_partition();
    let open_sink = ("failed sink_writers", "no authorizer");
    assert_found(
        complaints(&site, &["--brokers", &format!("127.0.0.1:{}", free_port())]),
        &[("failed connection", "refused")],
    );
    assert_found(complaints(&site, &[]), &[&[("failed topics", "does not exist"); 10][..], &[open_sink]].concat());
    site.gate().stop();
    assert_found(complaints(&site, &[]), &[open_sink]);

    site.kafka.grow(&site.topic("staging"), 2);
    site.kafka.reconfigure(&site.topic("staging"), "retention.ms", "3600000");
    site.kafka.reconfigure(&site.topic("dead"), "cleanup.policy", "compact");
    site.kafka.reconfigure(&site.topic("ledger"), "retention.ms", "60000");
    site.write("contracts/note.v1.avsc", r#"{"type": "record", "name": "Note", "stamped": false, "fields": []}"#);
    assert_found(
        complaints(&site, &[]),
        &[
            ("failed registry", "note.v1"),
            ("failed topics", "needs 2 partitions"),
            ("failed topics", "compacted"),
            ("warning retention", "after 1h, judged or not"),
            ("failed retention", "work on dead letters then stops"),
            ("warning sizes", "truncated"),
            open_sink,
        ],
    );
}

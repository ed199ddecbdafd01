//! What the gate makes of each kind of record.

use std::time::Duration;

use dropgate_testkit::{Record, Site, wait_until};
use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn values_without_a_frame_are_refused_and_their_neighbours_pass() {
    let site = site();
    let gate = site.gate();
    site.stage(&[good(), Record::of(r#"{"plain": "JSON"}"#), Record::of([]), Record::of([0, 0, 0, 0]), good()]);
    let (_, dead) = settle(&site, |record| (1..=3).contains(&record.offset));
    assert_eq!(reasons(&dead), ["bad_frame"; 3]);
    wait_until("the metrics count them", || gate.metric(&["dropgate_violations_total", "bad_frame"]) == 3.0);
    assert_eq!(gate.metric(&["dropgate_records_total", "accepted", "step_drop"]), 2.0);
}

#[test]
fn a_dead_letter_says_who_refused_what_and_why() {
    let site = site();
    let _gate = site.gate();
    site.stage(&[bad().on(1)]);
    let (_, dead) = settle(&site, |_| true);
    let mut refusal = dead[0].refusal();
    let staged_at: chrono::DateTime<chrono::Utc> = serde_json::from_value(refusal["staged_at"].take()).unwrap();
    assert_eq!(Some(staged_at.timestamp_millis()), site.read("staging")[0].timestamp);
    let violation = json!({"code": "rule_failed", "path": "/payload", "rule": "confidence_is_a_probability",
                           "fields": ["/payload/confidence"], "message": "confidence lies between 0 and 1"});
    let expected = json!({"v": 1, "contract": "step_drop", "version": 1, "staged_at": null, "first_origin": format!("{}/1/0", site.topic("staging")),
                          "replays": 0, "gate": "a", "violations": [violation]});
    assert_eq!(refusal, expected);
}

#[test]
fn batches_of_every_codec_pass() {
    let site = site();
    let _gate = site.gate();
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        site.kafka.writer(&site.topic("staging"), &[("compression.type", codec), ("linger.ms", "50")]).write(&vec![
            good(
            );
            20
        ]);
    }
    assert_eq!(settle(&site, |_| false).0.len(), 100);
}

#[test]
fn the_schema_id_header_decides_and_must_not_contradict_itself() {
    const NAME: &str = "__value_schema_id";
    let site = site();
    let _gate = site.gate();
    let lock: Value = serde_json::from_slice(&std::fs::read(site.path("contracts/registry.lock")).unwrap()).unwrap();
    let guid: uuid::Uuid =
        serde_json::from_value(lock["schemas"][Site::STEP_DROP as usize - 1]["guid"].clone()).unwrap();
    let by_guid = [&[1], &guid.as_bytes()[..]].concat();
    let by_id = [0, 0, 0, 0, Site::STEP_DROP as u8];
    let other = [0, 0, 0, 0, 1];
    let bare = |confidence| Record::of(datum("step_drop", &classify("lease", confidence)));
    site.stage(&[
        bare(0.5).with_header(NAME, Some(&by_guid)),
        bare(0.5).with_header(NAME, Some(&by_id)),
        bare(2.0).with_header(NAME, Some(&by_guid)),
        bare(0.5).with_header(NAME, Some(&by_id)).with_header(NAME, Some(&other)),
        // A good prefix does not help: consumers would read the header.
        good().with_header(NAME, Some(&other)),
        bare(0.5).with_header(format!("{NAME}\0other"), Some(&by_id)),
    ]);
    let (_, dead) = settle(&site, |record| record.offset >= 2);
    assert_eq!(reasons(&dead), ["rule_failed", "bad_frame", "malformed", "bad_frame"]);
}

#[test]
fn headers_keep_their_order_repeats_nulls_and_bytes() {
    let site = site();
    let _gate = site.gate();
    let headers = vec![
        (b"a".into(), Some(b"1".into())),
        (b"a".into(), Some(b"2".into())),
        (b"b".into(), None),
        (b"c".into(), Some(vec![])),
        (vec![0xff], Some(vec![0xfe])),
    ];
    site.stage(&[
        Record { headers: headers.clone(), ..good().keyed([]) },
        Record { headers: headers.clone(), ..bad() },
    ]);
    let (sink, dead) = settle(&site, |record| record.offset == 1);
    assert_eq!((&sink[0].headers[..5], &dead[0].headers[..5]), (&headers[..], &headers[..]));
    assert_eq!((&sink[0].key, &dead[0].key), (&Some(vec![]), &None));
    for command in [&["tail"][..], &["dlq", "ls"]] {
        assert_eq!(site.run(command).lines(0).len(), 1);
    }
}

#[test]
fn forged_headers_change_no_verdict_and_are_replaced() {
    let site = site();
    let _gate = site.gate();
    let forge = |record: Record, copies: usize| {
        let names = ["origin", "origin", "reason", "refusal", "warnings", "replay", "passed"].repeat(copies);
        names.iter().fold(record.with_header("own", None), |record, name| {
            record.with_header(format!("dropgate.{name}"), Some(b"forged/0/0"))
        })
    };
    site.stage(&[forge(good(), 1), forge(bad(), 1), forge(good(), 1000)]);
    let (sink, dead) = settle(&site, |record| record.offset == 1);
    assert_eq!([&sink[0], &sink[1], &dead[0]].map(|record| record.headers.len()), [2, 2, 4]);
    assert_eq!((dead[0].reason(), &dead[0].refusal()["replays"]), ("rule_failed", &json!(0)));
}

#[test]
fn a_record_with_more_headers_than_can_be_read_is_refused_not_stripped() {
    let site = site();
    let _gate = site.gate();
    site.stage(&[Record { headers: vec![(b"h".into(), None); 100_001], ..good() }, good()]);
    let (sink, dead) = site.drained();
    assert_eq!(
        (offsets(&sink), reasons(&dead), &dead[0].refusal()["truncated"]),
        (vec![1], vec!["limit_exceeded"], &json!(true))
    );
}

#[test]
fn a_tombstone_is_refused_unless_the_route_forwards_them() {
    let site = site();
    let tombstone = Record::default().keyed("k");
    let gate = site.gate();
    site.stage([&tombstone]);
    site.until_drained();
    gate.stop();
    site.configure("tombstones = 'forward'");
    let _gate = site.gate();
    site.stage([&tombstone]);
    assert_eq!(reasons(&settle(&site, |record| record.offset == 0).1), ["tombstone"]);
}

#[test]
fn a_warn_mode_rule_passes_the_drop_but_marks_and_counts_it() {
    let site = site();
    let contract = std::fs::read_to_string(site.path("contracts/step_drop.v1.avsc")).unwrap();
    site.write(
        "contracts/step_drop.v1.avsc",
        contract.replace(r#""name": "confidence_is_a_probability","#, r#""name": "sure", "mode": "warn","#),
    );
    let gate = site.gate();
    site.stage(&[bad(), good()]);
    let (sink, _) = settle(&site, |_| false);
    assert_eq!([&sink[0], &sink[1]].map(|record| record.header("dropgate.warnings")), [Some("sure"), None]);
    wait_until("the warning is counted", || gate.metric(&["dropgate_warnings_total", "sure"]) == 1.0);
}

#[test]
fn a_backlog_is_judged_by_when_it_was_staged_not_by_the_clock() {
    let site = site();
    site.kafka.create(&site.topic("staging"), 1, &[("retention.ms", "-1")]);
    let produced_at = 1_769_869_800_000;
    site.stage(&[
        Record { timestamp: Some(produced_at - 299_000), ..good() },
        Record { timestamp: Some(produced_at - 301_000), ..good() },
    ]);
    let _gate = site.gate();
    let (_, dead) = settle(&site, |record| record.offset == 1);
    assert_eq!(dead[0].refusal()["violations"][0]["rule"], "not_from_the_future");
    assert!(dead[0].timestamp > Some(produced_at), "a letter's timestamp is fresh, or retention could take it at once");
}

#[test]
fn what_a_producer_aborts_goes_nowhere_and_leaves_no_lag() {
    let site = site();
    let gate = site.gate();
    let writer = site.kafka.writer(&site.topic("staging"), &[("transactional.id", &site.name)]);
    let time = Duration::from_secs(30);
    writer.producer.init_transactions(time).unwrap();
    for commits in [true, false, true, false] {
        writer.producer.begin_transaction().unwrap();
        writer.write(&[good(), bad().keyed("bad")]);
        if commits { writer.producer.commit_transaction(time) } else { writer.producer.abort_transaction(time) }
            .unwrap();
    }
    wait_until("the last marker is written", || site.kafka.ends(&site.topic("staging"))[0] == 12);
    let (sink, dead) = settle(&site, |record| record.key.is_some());
    assert_eq!((offsets(&sink), offsets(&dead)), (vec![0, 6], vec![1, 7]));
    wait_until("the lag reads 0", || gate.metric(&["dropgate_lag"]) == 0.0);
    for command in [&["tail"][..], &["dlq", "ls"]] {
        assert_eq!(site.run(command).lines(0).len(), 2, "{command:?} ends although a marker is last");
    }
    assert_eq!(audit(&site, 0)["staged"], 4);
}

#[test]
fn a_record_stuffed_with_headers_holds_up_no_gate() {
    let site = one_partition();
    let gate = site.gate();
    let names = [("filler_of_17_byte", 33_000), ("__value_schema_id", 33_000), ("dropgate.forged", 33_000)];
    let names = names.into_iter().flat_map(|(name, count)| std::iter::repeat_n(name, count));
    let bare = Record::of(datum("step_drop", &classify("lease", 0.5)));
    site.stage(
        [&names.fold(bare, |record, name| record.with_header(name, Some(&[0, 0, 0, 0, Site::STEP_DROP as u8])))],
    );
    assert!(settle(&site, |_| false).0.len() == 1 && !gate.log().contains("starting again"));
}

//! Replays are exact, and end, on real Kafka.

use std::collections::HashSet;
use std::time::Duration;

use dropgate_operator::RouteAdmin;
use dropgate_operator::dlq::{Filter, Replay};
use dropgate_schemas::Sensitive;
use dropgate_testkit::{Record, Service, Site, eventually, wait_until};
use serde_json::{Value, json};

use crate::support::*;

/// A site with this many open letters that would now pass, each with its number for a key, and no gate.
fn with_letters(count: usize) -> Site {
    let site = site();
    let gate = site.gate();
    let record = bad();
    site.stage(&Vec::from_iter(
        (0..count).map(|number| record.clone().keyed(number.to_string()).on(number as i32 % 2)),
    ));
    site.until_drained();
    gate.stop();
    loosen(&site);
    site
}

fn restaged(site: &Site) -> Vec<Record> {
    site.read("staging").into_iter().filter(|record| record.header("dropgate.replay").is_some()).collect()
}

#[track_caller]
fn assert_each_restaged_once(site: &Site, count: usize) {
    let restaged = restaged(site);
    assert_eq!(
        (restaged.len(), restaged.iter().map(|record| &record.key).collect::<HashSet<_>>().len()),
        (count, count)
    );
    assert!(listed(site, "--state open").is_empty());
}

#[test]
fn a_replay_keeps_partition_key_value_and_headers_with_null_apart_from_empty() {
    let site = site();
    site.configure("partitions = 15");
    site.kafka.create(&site.topic("dead"), 1, &[]);
    let gate = site.gate();
    let headers =
        [(&b"a"[..], Some(&b"1"[..])), (b"a", Some(b"2")), (b"b", None), (b"c", Some(b"")), (b"\xff", Some(b"\xfe"))];
    let with_headers =
        headers.into_iter().fold(bad().keyed("TT0124"), |record, (name, value)| record.with_header(name, value));
    let staged =
        [with_headers, bad().keyed(""), Record::of(""), Record::default().keyed(b"\xff")].map(|record| record.on(10));
    site.stage(&staged);
    site.until_drained();
    gate.stop();

    let exported = site.run(&["dlq", "export", "--reveal"]);
    let lines = exported.lines(0);
    let part = |at: usize, name: &str| lines[at].get(name).cloned().unwrap_or("absent".into());
    assert_eq!(
        Value::from_iter((0..4).map(|at| json!([part(at, "key"), part(at, "hex")]))),
        json!([["TT0124", "absent"], ["", "absent"], [null, ""], ["absent", "absent"]])
    );
    assert_eq!(json!([part(3, "record"), part(3, "key_base64"), part(2, "record")]), json!([null, "/w==", "absent"]));
    assert_eq!(
        json!([lines[0]["headers"][2], lines[0]["headers"][3], lines[0]["headers"][4]]),
        json!([{"name": "b", "value": null}, {"name": "c", "value": ""}, {"name_base64": "/w==", "value_base64": "/g=="}])
    );

    // Once as they are, and once through an export that nobody has changed.
    site.run(&["dlq", "replay", "--all", "--force"]).lines(0);
    let _gate = site.gate();
    site.until_drained();
    site.write("letters.jsonl", site.run(&["dlq", "export"]).stdout);
    site.run(&["dlq", "replay", "--from", "letters.jsonl", "--force"]).lines(0);
    let essence = |record: &Record| {
        (
            record.partition,
            record.key.clone(),
            record.value.clone(),
            record.copy_users_headers().into_iter().cloned().collect::<Vec<_>>(),
        )
    };
    assert_eq!(
        Vec::from_iter(restaged(&site).iter().map(essence)),
        Vec::from_iter(staged.iter().chain(&staged).map(essence))
    );
}

#[test]
fn a_hundred_forced_replays_of_one_record_count_up_and_its_headers_do_not_grow() {
    let site = one_partition();
    let _gate = site.gate();
    site.stage([&bad()]);
    let project = client(&site).project;
    let admin = RouteAdmin::new(project.clone(), project.route(None, None).unwrap(), Sensitive::Mask);
    let forced = Replay { force: true, ..Replay::default() };
    for _ in 0..100 {
        // It never takes the letter that it has just caused.
        assert_eq!(
            eventually("the letter is back", || Some(
                admin.replay(&Filter::open(), &forced, &mut |_| Ok(())).unwrap().replayed
            )
            .filter(|count| *count > 0)),
            1
        );
    }
    let (_, dead) = site.drained();
    assert!(dead.len() == 101 && dead.iter().all(|letter| letter.headers.len() == 3));
    assert!(restaged(&site).iter().all(|record| record.headers.len() == 2), "a lineage and its proof");
    assert_eq!(
        [&dead[100].refusal()["replays"], &dead[100].refusal()["first_origin"]],
        [&json!(100), &json!(id(&site, 0))]
    );
}

#[test]
fn a_replay_of_records_that_still_fail_ends_and_keeps_its_pace() {
    let site = site();
    let _gate = site.gate();
    site.stage(&vec![bad(); 60]);
    site.until_drained();
    let began = std::time::Instant::now();
    assert_eq!(site.run(&["dlq", "replay", "--all", "--force", "--rate", "30"]).lines(0).len(), 60);
    assert!(began.elapsed() > Duration::from_millis(1800));
    assert_eq!((site.drained().1.len(), listed(&site, "--state open").len()), (120, 60));
}

#[test]
fn a_second_operator_fences_the_first_who_stops_and_says_so() {
    let site = with_letters(300);
    let first = Service::start(&mut site.command(&["dlq", "replay", "--all", "--rate", "10"]));
    wait_until("the first is under way", || !site.read("ledger").is_empty());
    site.run(&["dlq", "replay", "--all"]).lines(0);
    first.wait().failed_with("another operator has taken over");
    assert_each_restaged_once(&site, 300);
}

#[test]
fn operators_who_start_at_once_restage_each_letter_once() {
    let site = with_letters(3000);
    let operators = [(); 3].map(|()| Service::start(&mut site.command(&["dlq", "replay", "--all", "--rate", "3000"])));
    let ended = operators.map(Service::wait);
    assert!(
        ended.iter().all(|ran| ran.code == 0 || ran.stderr.contains("another operator")),
        "{:?}",
        ended.map(|ran| ran.stderr)
    );
    site.run(&["dlq", "replay", "--all"]).lines(0);
    assert_each_restaged_once(&site, 3000);
}

#[test]
fn a_replay_that_is_killed_in_mid_transaction_or_stopped_is_finished_by_the_next() {
    const LETTERS: usize = 20_000;
    let site = with_letters(LETTERS);
    let staging = site.topic("staging");
    // With a request for each record, a transaction is open nearly all the time.
    site.configure("partitions = 2\n[kafka]\n'batch.num.messages' = 1\n'max.in.flight' = 1");
    let killed = Service::start(&mut site.command(&["dlq", "replay", "--all", "--rate", "10000"]));
    wait_until("it has committed some", || !site.read("ledger").is_empty());
    wait_until("it is caught with an open transaction", || {
        killed.signal("STOP");
        std::thread::sleep(Duration::from_millis(100));
        let is_caught = !site.kafka.in_open_transaction(&staging).is_empty();
        killed.signal(if is_caught { "KILL" } else { "CONT" });
        is_caught
    });
    site.configure("partitions = 2");
    let entries = site.read("ledger").len();
    let stopped = Service::start(&mut site.command(&["dlq", "replay", "--all", "--rate", "100"]));
    wait_until("the next has committed some", || site.read("ledger").len() > entries + 1);
    stopped.signal("INT");
    stopped.wait().failed_with("stopped on request");
    wait_until("nothing stays open", || site.kafka.in_open_transaction(&staging).is_empty());
    site.run(&["dlq", "replay", "--all"]).lines(0);
    assert_each_restaged_once(&site, LETTERS);
}

#[test]
fn no_transaction_is_open_while_a_replay_waits_for_its_command_or_its_rate() {
    let site = with_letters(2);
    let is_quiet =
        || ["staging", "ledger"].iter().all(|role| site.kafka.in_open_transaction(&site.topic(role)).is_empty());
    // The first batch passes at once. The second waits for the file `go`, and then for the rate.
    let command = "if [ -e first ]; then touch second; until [ -e go ]; do sleep 0.05; done; fi; touch first; cat";
    let replay = Service::start(&mut site.command(&["dlq", "replay", "--all", "--rate", "0.001", "--exec", command]));
    wait_until("the command runs for the second letter", || site.path("second").exists());
    wait_until("the first is committed", || restaged(&site).len() == 1 && is_quiet());
    site.write("go", "");
    wait_until("it shows its progress", || replay.log().contains("% of"));
    assert!(restaged(&site).len() == 1 && is_quiet());
}

#[test]
fn a_truncated_letter_is_replayed_from_staging_or_refused_and_one_too_large_holds_up_no_other() {
    let site = one_partition();
    site.kafka.create(&site.topic("dead"), 1, &[("max.message.bytes", "3000")]);
    let gate = site.gate();
    let [gone, kept, too_large] = [4000, 4000, 20_000].map(|bytes| drop_under(Site::STEP_DROP, &noise(bytes), 2.0));
    site.stage([&gone, &too_large, &kept, &bad()]);
    site.until_drained();
    gate.stop();
    assert_eq!(audit(&site, 0)["truncated"], 3);
    site.kafka.delete_records(&site.topic("staging"), 0, 1);
    site.kafka.reconfigure(&site.topic("staging"), "max.message.bytes", "10000");
    loosen(&site);
    let lines = site.run(&["dlq", "replay", "--all"]).lines(1);
    assert_eq!(results(&lines), ["left", "left", "replayed", "replayed"]);
    assert!(
        lines[0]["why"].as_str().unwrap().contains("staging no longer has it")
            && lines[1]["why"].as_str().unwrap().contains("max.message.bytes")
    );
    assert_eq!((restaged(&site).len(), &restaged(&site)[0].value), (2, &kept.value));
}

#[test]
fn what_the_sink_would_refuse_again_is_left_until_the_sink_takes_it() {
    let site = one_partition();
    site.kafka.create(&site.topic("sink"), 1, &[("max.message.bytes", "2000")]);
    let _gate = site.gate();
    site.stage([&drop_under(Site::STEP_DROP, &noise(4000), 0.5)]);
    site.until_drained();
    assert_eq!(site.run(&["dlq", "replay", "--all"]).lines(1)[0]["violations"][0]["code"], "unforwardable");
    site.kafka.reconfigure(&site.topic("sink"), "max.message.bytes", "100000");
    site.run(&["dlq", "replay", "--all"]).lines(0);
    assert_eq!(site.drained().0.len(), 1);
}

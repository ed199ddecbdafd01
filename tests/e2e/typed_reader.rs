//! The Rust reader and `ask`, on real Kafka.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dropgate_consumer::{Asker, Ending, Item, Reader, Received};
use dropgate_devkit::reference::*;
use dropgate_producer::{Body, Client, Door, Outcome, Overrides, RefusedBy, Run};
use dropgate_testkit::{Ran, Record, Site, TIMEOUT, wait_until};
use parking_lot::Mutex;
use rdkafka::producer::Producer;
use serde_json::json;

use crate::support::*;

#[track_caller]
fn next<T: Body + std::fmt::Debug>(reader: &mut Reader<T>) -> Received<T> {
    match reader.next(TIMEOUT).unwrap().expect("an item comes") {
        Item::Drop(received) => received,
        Item::Undecodable { reason, .. } => panic!("{reason}"),
    }
}

#[test]
fn only_what_was_finished_is_committed_and_a_retry_is_skipped_after_a_restart() {
    let site = one_partition();
    let _gate = site.gate();
    let client = client(&site);
    let requests = Door::open(&client, Run::new("a")).unwrap();
    let steps = Door::open(&client, Run::new("a")).unwrap();
    let publish =
        |question: &str| requests.prepare(&request(question)).idempotency_key(question).publish().map(drop).unwrap();
    let open = || Reader::<ResearchRequest>::open(&client, &site.name).unwrap();
    for question in ["1", "1", "2", "3"] {
        publish(question);
    }
    drop(steps.publish(&classified("of another contract", 0.5)).unwrap());

    let mut reader = open();
    assert_eq!([next(&mut reader).body.question, next(&mut reader).body.question], ["1", "1"], "it is not finished");
    reader.finish().unwrap();
    assert_eq!(next(&mut reader).body.question, "2");
    reader.close().unwrap();

    // Without their header, the gate forwards the retries.
    let mut retries = site.read("staging");
    for retry in &mut retries {
        retry.headers.clear();
    }
    site.stage(&retries);
    publish("4");
    let mut reader = open();
    for question in ["2", "3", "4"] {
        assert_eq!(next(&mut reader).body.question, question);
        reader.finish().unwrap();
    }
    // A reader of the same name, for another contract, has its own progress.
    assert_eq!(
        next(&mut Reader::<StepDrop>::open(&client, &site.name).unwrap()).body,
        classified("of another contract", 0.5)
    );
}

#[test]
fn readers_of_one_name_share_the_drops_and_handle_each_once() {
    let site = site();
    let _gate = site.gate();
    let client = client(&site);
    let door = Door::open(&client, Run::new("a")).unwrap();
    let handled = Mutex::new(Vec::new());
    let done = AtomicBool::new(false);
    let read = |who: usize| {
        let mut reader = Reader::<ResearchRequest>::open(&client, &site.name).unwrap();
        while !done.load(Ordering::Relaxed) {
            if let Some(Item::Drop(received)) = reader.next(Duration::from_millis(50)).unwrap() {
                handled.lock().push((who, received.body.question));
                reader.finish().unwrap();
            }
        }
    };
    // A stock producer sends no header, so the gate forwards its retries.
    let stock_producer = site.kafka.writer(&site.topic("staging"), &[]);
    let schema_id = client.project.registry.id_of(REFERENCE.find("research_request").unwrap(), "").unwrap();
    let numbered = |number: usize| {
        let mut drop =
            json!({"stamp": stamp(), "question": number.to_string(), "allowed_sources": [], "as_of": "2026-01-31"});
        drop["stamp"]["drop_id"] = dropgate_testkit::drops::drop_id(number).into();
        Record::framed(schema_id, &datum("research_request", &drop)).on(number as i32 % 2)
    };
    let mut published = 0usize;
    std::thread::scope(|scope| {
        let _stop = scopeguard(|| done.store(true, Ordering::Relaxed));
        for who in 0..2 {
            scope.spawn(move || read(who));
            wait_until("the new reader gets a drop", || {
                published += 1;
                // Each with a late retry, which may reach the partition's next owner.
                stock_producer.write(&[published, published.div_ceil(2)].map(numbered));
                handled.lock().iter().filter(|(by, _)| *by == who).count() >= 20
            });
        }
        for key in ["a", "b", "c", "d", "e", "f"] {
            drop(door.prepare(&request("last")).key(key).publish().unwrap());
        }
        wait_until("all are handled", || handled.lock().len() >= published + 6);
    });
    let questions: Vec<String> = handled.into_inner().into_iter().map(|(_, question)| question).collect();
    assert_eq!(questions.len(), published + 6);
    assert_eq!(questions.iter().collect::<HashSet<_>>().len(), published + 1);
}

/// Runs `end` when it is dropped, so that a failed assertion also ends the readers.
fn scopeguard(end: impl FnMut()) -> impl Drop {
    struct Guard<F: FnMut()>(F);
    impl<F: FnMut()> Drop for Guard<F> {
        fn drop(&mut self) {
            self.0();
        }
    }
    Guard(end)
}

#[test]
fn an_old_version_is_read_as_the_new_type_and_what_cannot_be_is_an_item() {
    let site = one_partition();
    let old = std::fs::read_to_string(site.path("contracts/result_artifact.v1.avsc")).unwrap();
    let mut old: serde_json::Value = serde_json::from_str(&old).unwrap();
    old["rules"] = json!([]);
    // Without `uri`, with `content` required, with a field that has gone since, and in another order.
    old["fields"] = json!([{"name": "pages", "type": "int"}, {"name": "content", "type": "bytes"}, old["fields"][3], old["fields"][2], old["fields"][1], old["fields"][0]]);
    site.write("contracts/result_artifact.v0.avsc", old.to_string());
    old["fields"].as_array_mut().unwrap().remove(3);
    site.write("contracts/result_artifact.v2.avsc", old.to_string());
    site.run(&["schemas", "lock"]).lines(0);
    let gate = site.gate();
    let mut body = json!({"pages": 3, "content": "AQI=", "sha256": "A".repeat(43), "name": "n"});
    let send = |version: &str, body: &serde_json::Value| {
        Ran::of(&mut site.command(&["send", "--contract", version]), body.to_string().as_bytes()).lines(0)
    };
    send("result_artifact.v2", &body);
    body["media_type"] = "text/plain".into();
    send("result_artifact.v0", &body);
    gate.stop();
    let aborting = site.kafka.writer(&site.topic("sink"), &[("transactional.id", &site.name)]);
    aborting.producer.init_transactions(TIMEOUT).and_then(|()| aborting.producer.begin_transaction()).unwrap();
    aborting.write([&Record::of("aborted")]);
    aborting.producer.abort_transaction(TIMEOUT).unwrap();
    site.kafka.writer(&site.topic("sink"), &[]).write([&Record::framed(999, b""), &Record::of("not Avro")]);
    // Only the lock still knows this version.
    std::fs::remove_file(site.path("contracts/result_artifact.v0.avsc")).unwrap();

    let mut reader = Reader::<ResultArtifact>::open(&client(&site), &site.name).unwrap();
    let mut items = std::iter::repeat_with(|| {
        let item = reader.next(TIMEOUT).unwrap().unwrap();
        reader.finish().unwrap();
        item
    });
    let says = |item: Option<Item<_>>, cause: &str| {
        assert!(matches!(&item, Some(Item::Undecodable { reason, .. }) if reason.contains(cause)), "{item:?}");
    };
    says(items.next(), "missing_field at /media_type");
    let Some(Item::Drop(Received { body, stamp, .. })) = items.next() else { panic!() };
    let content = Some(dropgate_schemas::typed::Bytes(vec![1, 2]));
    assert_eq!(
        body,
        ResultArtifact {
            content,
            ..ResultArtifact::new("n".into(), "text/plain".into(), dropgate_schemas::typed::Fixed([0; 32]))
        }
    );
    assert_eq!(stamp.agent, "dropgate-send");
    says(items.next(), "the registry has no id 999");
    says(items.next(), "bad_frame");
    assert_eq!(reader.next(Duration::from_millis(300)).unwrap(), None, "the aborted record is no item");
}

#[test]
fn a_reader_is_told_of_records_that_were_deleted_before_it_got_to_them() {
    let site = one_partition();
    site.gate().stop();
    site.kafka.writer(&site.topic("sink"), &[]).write(&[good(), good(), good(), good()]);
    let open = || Reader::<StepDrop>::open(&client(&site), &site.name).unwrap();
    let mut reader = open();
    next(&mut reader);
    reader.finish().and_then(|()| reader.close()).unwrap();
    site.kafka.delete_records(&site.topic("sink"), 0, 3);
    let mut reader = open();
    assert!(
        matches!(reader.next(TIMEOUT).unwrap(), Some(Item::Undecodable { reason, .. }) if reason.contains("offsets 1 to 2 were deleted"))
    );
    reader.finish().unwrap();
    assert_eq!(next(&mut reader).place.offset, 3);
}

#[test]
fn a_question_ends_as_answered_refused_timed_out_or_cancelled() {
    let site = site();
    let client = client(&site);
    edit(&site, "research_request.v1.avsc", "this.question != ''", "size(this.question) > 1");
    let _gate = site.gate();
    let asker = Asker::<ResearchRequest>::open(&client, Run::new("planner")).unwrap();
    let [empty, short, first, second, unwanted] =
        ["", "?", "first", "second", "unwanted"].map(|question| asker.ask(&request(question)));
    assert!(matches!(empty.wait(TIMEOUT), Ending::Refused { by: RefusedBy::Door, .. }));
    assert!(matches!(short.wait(TIMEOUT), Ending::Refused { by: RefusedBy::Gate, origin: Some(_), .. }));
    wait_until("it times out", || {
        matches!(first.wait(Duration::from_millis(50)), Ending::TimedOut { request: Outcome::Accepted { .. } })
    });
    unwanted.cancel();

    // The replies come in another order, after one for a stranger, and on a partition that the sink has gained since.
    site.kafka.grow(&site.topic("staging"), 15);
    let answers = Door::open(&crate::support::client(&site), Run::new("researcher")).unwrap();
    let stranger = uuid::Uuid::new_v4().to_string();
    for (id, label) in [
        (Some(&*stranger), "stranger"),
        (second.request_id(), "second"),
        (unwanted.request_id(), "unwanted"),
        (first.request_id(), "first"),
    ] {
        let answer = ResearchReturn {
            request_id: id.unwrap().parse().unwrap(),
            status: ResearchStatus::Blocked,
            findings: Vec::new(),
            unanswered: vec![label.into()],
        };
        drop(answers.prepare(&answer).key("TT0124").publish().unwrap());
    }
    for (ending, label) in [(first.wait(TIMEOUT), "first"), (futures_executor::block_on(second.ended()), "second")] {
        let Ending::Answered(reply) = ending else { panic!("{ending:?}") };
        assert_eq!(reply.body.unanswered, [label]);
        assert_eq!(reply.stamp.agent, "researcher");
        assert_eq!(reply.place.partition, 10);
    }
    assert_eq!(unwanted.wait(TIMEOUT), Ending::Cancelled);

    let late = asker.ask(&request("late"));
    let answer = ResearchReturn {
        request_id: late.request_id().unwrap().parse().unwrap(),
        status: ResearchStatus::Complete,
        findings: Vec::new(),
        unanswered: Vec::new(),
    };
    let datum = datum("research_return", &{
        let mut drop = json!(answer);
        drop["stamp"] = stamp();
        drop
    });
    site.stage([&Record::framed(2, &datum)]);
    assert!(
        matches!(late.wait(TIMEOUT), Ending::Answered(reply) if reply.place.partition == 0),
        "the first partitions are still read"
    );
}

/// Locks a compatible second version of a contract, and gives a client whose folder, `older`, is from before that.
///
/// The client does not see the route's contracts topic, as with gates from before it.
fn client_behind_the_lock(site: &Site, contract: &str) -> Client {
    let mut copy = std::process::Command::new("cp");
    assert!(copy.args(["-r", "contracts", "older"]).current_dir(site.path("")).status().unwrap().success());
    let first = std::fs::read(site.path(format!("contracts/{contract}.v1.avsc"))).unwrap();
    let mut second: serde_json::Value = serde_json::from_slice(&first).unwrap();
    second["fields"].as_array_mut().unwrap().push(json!({"name": "added", "type": "int", "default": 0}));
    site.write(&format!("contracts/{contract}.v2.avsc"), second.to_string());
    site.run(&["schemas", "lock"]).lines(0);
    std::fs::copy(site.path("dropgate.toml"), site.path("older.toml")).unwrap();
    site.edit("older.toml", "partitions = 1", &format!("contracts_topic = '{}'", site.topic("absent")));
    let file = Some(site.path("older.toml"));
    let contracts = Some(site.path("older"));
    Client::connect_with(&Overrides { file, contracts, ..Overrides::default() }).unwrap()
}

fn send(site: &Site, contract: &str, body: serde_json::Value) {
    Ran::of(&mut site.command(&["send", "--contract", contract]), body.to_string().as_bytes()).lines(0);
}

fn update_the_older_lock(site: &Site) {
    std::fs::copy(site.path("contracts/registry.lock"), site.path("older/registry.lock")).unwrap();
}

#[test]
fn a_reader_whose_lock_is_behind_waits_and_says_why_and_commits_nothing_past_the_record() {
    let site = one_partition();
    let behind = client_behind_the_lock(&site, "research_request");
    let _gate = site.gate();
    send(&site, "research_request.v2", json!(request("new")));
    send(&site, "research_request.v1", json!(request("behind it")));
    let wait_for_the_cause = |reader: &mut Reader<ResearchRequest>| {
        wait_until("the reader says why it waits", || {
            let next = reader.next(Duration::from_millis(100));
            assert!(!matches!(next, Ok(Some(_))), "{next:?}");
            reader.finish().unwrap();
            next.is_err_and(|cause| cause.to_string().contains("registry.lock has no id "))
        });
    };
    let mut reader = Reader::open(&behind, &site.name).unwrap();
    wait_for_the_cause(&mut reader);
    reader.close().unwrap();

    let mut reader = Reader::open(&behind, &site.name).unwrap();
    wait_for_the_cause(&mut reader);
    update_the_older_lock(&site);
    for question in ["new", "behind it"] {
        assert_eq!(next(&mut reader).body.question, question);
        reader.finish().unwrap();
    }
}

#[test]
fn an_asker_whose_lock_is_behind_gets_the_other_replies_and_keeps_that_one_for_later() {
    let site = one_partition();
    let behind = client_behind_the_lock(&site, "research_return");
    let _gate = site.gate();
    let asker = Asker::<ResearchRequest>::open(&behind, Run::new("planner")).unwrap();
    let [first, second] = ["first", "second"].map(|question| asker.ask(&request(question)));
    for (question, contract) in [(&first, "research_return.v2"), (&second, "research_return.v1")] {
        let id = question.request_id();
        send(&site, contract, json!({"request_id": id, "status": "blocked", "findings": [], "unanswered": ["?"]}));
    }
    assert!(matches!(second.wait(TIMEOUT), Ending::Answered(_)));
    update_the_older_lock(&site);
    assert!(matches!(first.wait(TIMEOUT), Ending::Answered(_)));
}

#[test]
fn a_version_under_another_record_name_is_not_passed_over_when_only_the_lock_has_it() {
    let site = one_partition();
    let text = std::fs::read_to_string(site.path("contracts/research_request.v1.avsc")).unwrap();
    site.write("contracts/research_request.v0.avsc", text.replace("\"ResearchRequest\"", "\"Inquiry\""));
    site.run(&["schemas", "lock"]).lines(0);
    let gate = site.gate();
    send(&site, "research_request.v0", json!(request("old")));
    send(&site, "research_request.v1", json!(request("new")));
    gate.stop();
    std::fs::remove_file(site.path("contracts/research_request.v0.avsc")).unwrap();
    let first = Reader::<ResearchRequest>::open(&client(&site), &site.name).unwrap().next(TIMEOUT).unwrap();
    assert!(matches!(&first, Some(Item::Drop(read)) if read.body.question == "old"), "{first:?}");
}

#[test]
fn a_reader_with_lower_limits_than_the_gate_loses_no_drop() {
    let site = one_partition();
    let gate = site.gate();
    let long = request(&"why ".repeat(1000));
    send(&site, "research_request", json!(long));
    gate.stop();
    site.configure("partitions = 1\n[limits]\nmax_bytes = 1000");
    assert_eq!(next(&mut Reader::<ResearchRequest>::open(&client(&site), &site.name).unwrap()).body, long);
}

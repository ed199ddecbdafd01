//! The Rust door, on real Kafka.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use dropgate_consumer::{Item, Reader};
use dropgate_devkit::reference::*;
use dropgate_producer::{Code, Door, Outcome, RefusedBy, Run};
use dropgate_testkit::{Kafka, Server, Site, TIMEOUT, eventually, wait_until};
use serde_json::{Value, json};

use crate::support::*;

fn open(site: &Site, run: Run) -> Door<StepDrop> {
    Door::open(&client(site), run).unwrap()
}

#[test]
fn the_door_stamps_a_drop_and_tells_who_refused_a_wrong_one() {
    let site = site();
    let lenient = client(&site);
    edit(&site, "step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidence <= 0.8");
    let _gate = site.gate();
    let door =
        Door::open(&lenient, Run::new("classifier").id("run-7").attempt(2).with("baggage", json!({"tenant": "acme"})))
            .unwrap();
    let [good, wrong, newly_wrong] = [0.5, 2.0, 0.9].map(|confidence| door.publish(&classified("lease", confidence)));

    let good = good.unwrap();
    let refused = wrong.unwrap_err();
    assert!(matches!(good.wait(TIMEOUT), Outcome::Accepted { .. }));
    assert!(!good.outcome().retry_safe());
    assert_eq!(
        refused.to_string(),
        "step_drop.v1 was refused:\n- rule_failed (confidence_is_a_probability) at /payload/confidence: confidence lies between 0 and 1"
    );
    let Outcome::Refused { by: RefusedBy::Gate, origin, violations } = newly_wrong.unwrap().wait(TIMEOUT) else {
        panic!()
    };
    assert_eq!(violations, refused.violations);
    assert_eq!(site.drained().1[0].header("dropgate.origin"), origin.as_deref());

    let mut stamp = site.run(&["tail"]).lines(0)[0]["record"]["stamp"].take();
    assert!(stamp["produced_at"].take().is_string());
    assert_eq!(
        stamp,
        json!({"drop_id": good.drop_id(), "run_id": "run-7", "agent": "classifier", "attempt": 2, "document_id": null, "produced_at": null, "baggage": {"tenant": "acme"}})
    );
}

#[test]
fn a_pending_drop_can_be_waited_on_again_or_cancelled() {
    let site = site();
    site.gate().stop();
    let door = open(&site, Run::new("a"));
    let drop = classified("lease", 0.5);
    let plain = door.publish(&drop).unwrap();
    let keyed = door.prepare(&drop).idempotency_key("k").publish().unwrap();
    door.flush(TIMEOUT).unwrap();
    assert!(matches!(plain.wait(Duration::from_millis(100)), Outcome::Pending { retry_safe: false, .. }));
    assert!(matches!(keyed.outcome(), Outcome::Pending { retry_safe: true, .. }));
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| futures_executor::block_on(keyed.settled()));
        keyed.clone().cancel();
        assert_eq!(waiter.join().unwrap(), Outcome::Cancelled { retry_safe: true });
    });
    std::mem::drop(door);
    let _gate = site.gate();
    assert!(matches!(plain.wait(TIMEOUT), Outcome::Accepted { .. }), "a receipt outlives its door");
    assert_eq!(site.drained().0.len(), 2, "a cancelled drop is not called back");
}

#[test]
fn a_silent_broker_gives_unknown_and_an_absent_one_unavailable() {
    let server = Server::kafka();
    let site = Site::new(BINARY, Kafka::at(&server.address()));
    let _gate = site.gate();
    site.configure("partitions = 2\n[kafka]\n'message.timeout.ms' = 3000");
    let door = open(&site, Run::new("a"));
    let drop = classified("lease", 0.5);
    let retry = || door.prepare(&drop).idempotency_key("k").publish().unwrap();
    assert!(matches!(door.publish(&drop).unwrap().wait(TIMEOUT), Outcome::Accepted { .. }));

    let mut reader = Reader::<StepDrop>::open(&client(&site), "r").unwrap();
    assert!(reader.next(TIMEOUT).unwrap().is_some());

    server.command("freeze");
    let plain = door.publish(&drop).unwrap();
    let keyed = retry();
    assert!(matches!(plain.wait(Duration::from_millis(300)), Outcome::Unknown { retry_safe: false, .. }));
    assert!(matches!(keyed.outcome(), Outcome::Unknown { retry_safe: true, .. }));
    // One that has timed out behind another request has never left.
    let has_never_left = matches!(plain.wait(Duration::from_secs(5)), Outcome::Unavailable { .. });
    server.command("thaw");
    wait_until("a retry is accepted", || matches!(retry().wait(TIMEOUT), Outcome::Accepted { .. }));
    site.until_drained();
    let landed = |id| site.run(&["tail"]).lines(0).iter().filter(|line| line["key"] == id).count();
    assert_eq!(landed(keyed.drop_id().unwrap()), 1);
    if has_never_left {
        assert_eq!(landed(plain.drop_id().unwrap()), 0);
    }

    server.command("kill");
    let outcome = eventually("the door has noticed", || {
        Some(door.publish(&drop).unwrap().wait(Duration::from_secs(5))).filter(Outcome::is_final)
    });
    assert!(matches!(outcome, Outcome::Unavailable { .. }) && outcome.retry_safe(), "{outcome:?}");
    door.flush(TIMEOUT).unwrap();
    let _never_read = [door.publish(&drop), door.publish(&drop)];
    assert_eq!(door.flush(TIMEOUT).unwrap_err().count, 2);

    server.command("start");
    wait_until("the door goes on unaided", || {
        matches!(door.publish(&classified("after", 0.5)).unwrap().wait(TIMEOUT), Outcome::Accepted { .. })
    });
    wait_until("the reader does too", || {
        let item = reader.next(Duration::from_secs(1)).ok().flatten();
        reader.finish().is_ok()
            && matches!(item, Some(Item::Drop(received)) if received.body == classified("after", 0.5))
    });
}

#[test]
fn a_flush_does_not_wait_for_what_other_threads_publish_meanwhile() {
    let site = site();
    site.gate().stop();
    let door = open(&site, Run::new("a"));
    let drop = classified("lease", 0.5);
    std::thread::scope(|scope| {
        let flushes = scope.spawn(|| (0..20).try_for_each(|_| door.flush(Duration::from_secs(20))));
        while !flushes.is_finished() {
            let _unread = door.publish(&drop);
        }
        flushes.join().unwrap().unwrap();
    });
}

#[test]
fn an_idempotency_key_counts_within_its_contract_agent_and_run() {
    let site = site();
    let _gate = site.gate();
    let client = client(&site);
    let id = |run: Run, key: &str| {
        let receipt =
            Door::open(&client, run).unwrap().prepare(&classified("lease", 0.5)).idempotency_key(key).publish();
        receipt.unwrap().drop_id().unwrap().to_owned()
    };
    let first = id(Run::new("a").id("bc"), "k");
    assert_eq!(first, "e58fe146-2484-556b-b310-ef54b6a952bf", "a retry that spans an upgrade must keep its id");
    assert_eq!(id(Run::new("a").id("bc").attempt(2), "k"), first);
    let other_contract =
        Door::open(&client, Run::new("a").id("bc")).unwrap().prepare(&request("Why?")).idempotency_key("k").publish();
    let others = [
        id(Run::new("ab").id("c"), "k"),
        id(Run::new("a").id("b"), "k"),
        id(Run::new("a").id("bc"), "l"),
        other_contract.unwrap().drop_id().unwrap().into(),
    ];
    assert!(
        Door::open(&client, Run::new("a")).unwrap().prepare(&request("Why?")).idempotency_key("").publish().is_err()
    );
    let door = Door::open(&client, Run::new("a")).unwrap();
    let one_id = uuid::Uuid::new_v4();
    let stamp = Stamp::new(one_id, "r".into(), "a".into(), chrono::Utc::now());
    assert!(
        door.prepare(&request("Why?"))
            .stamp(&stamp)
            .idempotency_key("k")
            .publish()
            .unwrap_err()
            .to_string()
            .contains("not both")
    );
    assert!(
        Door::open(&client, Run::new("a").with("drop_id", one_id.to_string()))
            .unwrap()
            .publish(&request("Why?"))
            .is_err()
    );
    assert_eq!(others.iter().chain([&first]).collect::<HashSet<_>>().len(), 5);
}

#[test]
fn a_refusal_at_the_door_is_reported_without_its_values() {
    let site = site();
    site.kafka.create(&site.topic("staging"), 1, &[("max.message.bytes", "4000")]);
    let gate = site.gate();
    let door = open(&site, Run::new("reader").with("baggage", json!({"SECRET": "SECRET"})));
    let card = |summary: String, key: &str| StepDrop {
        document_id: "SECRET".into(),
        payload: StepDropPayload::Card(Card { summary, card: [(key.into(), "SECRET".into())].into() }),
    };
    assert_eq!(door.publish(&card("s".into(), "SECRET")).unwrap_err().violations[0].path, "/payload/card/SECRET");
    let too_large = door.publish(&card(noise(8000), "k")).unwrap_err().violations.remove(0);
    assert!(
        too_large.code == Code::LimitExceeded && too_large.message.contains("max.message.bytes, 4000,"),
        "{too_large}"
    );
    let compressible = door.publish(&card("a".repeat(100_000), "k")).unwrap();
    assert!(matches!(compressible.wait(TIMEOUT), Outcome::Accepted { .. }));

    wait_until("the gate counts both", || gate.metric(&["dropgate_records_total", "door_refusal", "accepted"]) == 2.0);
    let reports = eventually("both show", || {
        Some(site.run(&["tail", "--route", "dropgate", "--reveal"])).filter(|ran| ran.lines(0).len() == 2)
    });
    assert!(!reports.stdout.contains("SECRET"), "{reports:?}");
    let reports: Vec<Value> = reports.lines(0).iter().map(|line| line["record"].clone()).collect();
    assert_eq!(reports[0]["violations"][0]["path"], "/payload/card/*");
    assert_eq!(
        [&reports[1]["stamp"]["agent"], &reports[1]["contract"], &reports[1]["violations"][0]["code"]],
        ["reader", "step_drop", "limit_exceeded"]
    );
}

#[test]
fn a_door_opens_only_for_a_version_that_is_admitted() {
    let why_not = |change: &dyn Fn(&Site)| {
        let site = site();
        change(&site);
        Door::<StepDrop>::open(&client(&site), Run::new("a")).err().unwrap().to_string()
    };
    let unlock = |site: &Site| std::fs::remove_file(site.path("contracts/registry.lock")).unwrap();
    for (change, cause) in [
        (
            &(|site: &Site| edit(site, "step_drop.v1.avsc", "\"imports\"", "\"retired\": true, \"imports\""))
                as &dyn Fn(&Site),
            "step_drop.v1 is retired",
        ),
        (&|site| site.configure("contracts = ['research_*']"), "no route lists the contract step_drop.v1"),
        (&unlock, "run `dropgate schemas lock`"),
        (
            &|site| {
                unlock(site);
                edit(site, "step_drop.v1.avsc", "\"title\"", "\"heading\"");
            },
            "another shape than its contract; run `dropgate schemas gen` again",
        ),
        (&|_| {}, "`dropgate gate` creates it"),
    ] {
        assert!(why_not(change).contains(cause), "{}", why_not(change));
    }
}

#[test]
fn waiting_producers_spread_over_the_verdicts_and_each_stays_on_its_partition_when_more_are_added() {
    let site = site();
    let gate = site.gate();
    let verdicts = site.topic("verdicts");
    let doors: Vec<_> = (0..24).map(|_| open(&site, Run::new("a"))).collect();
    let round = || {
        let receipts: Vec<_> = doors.iter().map(|door| door.publish(&classified("lease", 0.5)).unwrap()).collect();
        assert!(receipts.iter().all(|receipt| matches!(receipt.wait(TIMEOUT), Outcome::Accepted { .. })));
    };
    round();
    site.kafka.grow(&verdicts, 11);
    // A new gate surely knows of the new partitions.
    gate.stop();
    let _gate = site.gate();
    round();
    let mut partitions = HashMap::<Vec<u8>, HashSet<i32>>::new();
    for verdict in site.read("verdicts") {
        let door = verdict.key.unwrap().split(|byte| *byte == b':').nth(1).unwrap().to_vec();
        partitions.entry(door).or_default().insert(verdict.partition);
    }
    assert_eq!(partitions.len(), 24);
    assert!(partitions.values().all(|own| own.len() == 1));
    assert!(partitions.values().flatten().collect::<HashSet<_>>().len() >= 4, "{partitions:?}");
}

#[test]
fn a_door_still_hears_its_verdicts_after_their_topic_is_created_anew() {
    let site = one_partition();
    let gate = site.gate();
    let door = open(&site, Run::new("reader"));
    let is_accepted =
        || matches!(door.publish(&classified("lease", 0.5)).unwrap().wait(TIMEOUT), Outcome::Accepted { .. });
    assert!((0..5).all(|_| is_accepted()));
    gate.stop();
    site.kafka.delete(&[&site.topic("verdicts")]);
    let _gate = site.gate();
    assert!(is_accepted());
}

#[test]
fn no_batch_leaves_before_a_partitions_first_is_answered() {
    let (broker, relay) = Server::kafka_with_relay();
    let site = Site::new(BINARY, Kafka::at(&broker.address()));
    site.configure("partitions = 2");
    site.gate().stop();
    let open_through_relay = |timeout_millis: u32| {
        site.configure(&format!("partitions = 2\n[kafka]\n'message.timeout.ms' = {timeout_millis}"));
        site.edit("dropgate.toml", &broker.address(), &relay.address);
        open(&site, Run::new("reader"))
    };
    let patient = open_through_relay(120_000);
    let impatient = open_through_relay(5000);
    let publish_under =
        |key: &str, door: &Door<StepDrop>| door.prepare(&classified("lease", 0.5)).key(key).publish().unwrap();
    let publish = |door: &Door<StepDrop>| publish_under("a", door);
    let staged = || site.kafka.ends(&site.topic("staging"))[0];
    // These go to the other partition, and get each producer its id.
    for door in [&patient, &impatient] {
        drop(publish_under("d", door));
        door.flush(TIMEOUT).unwrap();
    }

    relay.lose_answers();
    let unanswered = [publish(&patient), publish(&impatient)];
    wait_until("each door has a batch that is stored, but not answered", || staged() == 2);
    let held_back = [publish(&patient), publish(&impatient)];
    // A drop that had been sent would end as unknown. This one timed out in the queue, and the other waited as long.
    let outcome = held_back[1].wait(TIMEOUT);
    assert!(matches!(outcome, Outcome::Unavailable { .. }), "{outcome:?}");
    assert!(matches!(unanswered[1].outcome(), Outcome::Unknown { .. }));
    assert_eq!(staged(), 2);

    relay.cut();
    relay.mend();
    patient.flush(TIMEOUT).unwrap();
    assert!(matches!(unanswered[0].outcome(), Outcome::Pending { .. }));
    assert_eq!(staged(), 3, "the held drop follows, and the unanswered one is not stored twice");
}

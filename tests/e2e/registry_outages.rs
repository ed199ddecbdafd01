//! A fault of the registry never counts against a record.

use dropgate_consumer::{Item, Reader};
use dropgate_devkit::reference::StepDrop;
use dropgate_testkit::{PATIENCE, Service, Site, wait_until};
use serde_json::json;

use crate::mock_registry::{MockRegistry, Mood};
use crate::support::*;

const KNOWN: u32 = 1;

/// A gate that has resolved one id.
fn warmed_up() -> (Site, MockRegistry, Service) {
    let (site, registry) = (site(), MockRegistry::start());
    registry.add(KNOWN, json!({"schema": step_drop_text()}));
    site.configure(&format!("partitions = 2\n[registry]\nurl = '{}'", registry.url));
    let gate = site.gate();
    site.stage(&[drop_under(KNOWN, "lease", 0.5)]);
    site.until_drained();
    (site, registry, gate)
}

#[test]
fn an_outage_holds_only_the_partitions_that_need_the_registry_and_they_resume_unaided() {
    let (site, registry, gate) = warmed_up();
    let moods = [
        (Mood::RefusesConnections, "does not answer"),
        (Mood::Hangs, "timeout"),
        (Mood::Answers(401), "answered 401"),
        (Mood::Answers(429), "answered 429"),
        (Mood::Answers(500), "answered 500"),
        (Mood::Answers(404), "answered 404"),
        (Mood::HidesAll, "a known schema no longer resolves"),
    ];
    for (id, (mood, cause)) in (10..).zip(moods) {
        registry.add(id, json!({"schema": step_drop_text()}));
        registry.turn(mood);
        let before = site.read("sink").len();
        site.stage(&[drop_under(id, "new id", 0.5), drop_under(KNOWN, "behind it", 0.5)]);
        gate.until_troubled_by(cause);
        site.stage(&[drop_under(KNOWN, "elsewhere", 0.5).on(1)]);
        wait_until("the known id flows", || site.read("sink").len() > before);
        assert_eq!(
            (site.read("sink").len(), gate.metric(&["dropgate_held_partitions"])),
            (before + 1, 1.0),
            "{mood:?}"
        );
        registry.turn(Mood::Well);
        settle(&site, |_| false);
        gate.until_ready();
    }
}

#[test]
fn an_id_that_does_not_exist_costs_a_handful_of_requests_and_works_once_it_does() {
    let (site, registry, _gate) = warmed_up();
    let early = drop_under(77, "early", 0.5);
    site.stage(std::iter::repeat_n(&early, 10_000));
    assert_eq!(reasons(&settle(&site, |record| record.offset > 0).1), ["unknown_schema"; 10_000]);
    let requests = registry.state.lock().unwrap().requests;
    assert!(requests <= 20, "{requests} requests");
    registry.add(77, json!({"schema": step_drop_text()}));
    site.stage([&early]);
    settle(&site, |record| (1..=10_000).contains(&record.offset));
    assert_eq!(results(&site.run(&["dlq", "replay", "--all"]).lines(0)), ["replayed"; 10_000]);
    assert_eq!(settle(&site, |record| (1..=10_000).contains(&record.offset)).0.len(), 10_002);
}

#[test]
fn an_id_that_reaches_the_registry_node_late_is_not_refused() {
    let (site, registry, _gate) = warmed_up();
    let before = registry.state.lock().unwrap().requests;
    site.kafka.writer(&site.topic("staging"), &[]).write(&[drop_under(2, "just registered", 0.5)]);
    wait_until("the gate has been told that the id is unknown", || registry.state.lock().unwrap().requests > before);
    registry.add(2, json!({"schema": step_drop_text()}));
    settle(&site, |_| false);
}

#[test]
fn protobuf_and_unreadable_schemas_are_not_admitted() {
    let (site, registry, _gate) = warmed_up();
    registry.add(2, json!({"schemaType": "PROTOBUF", "schema": "syntax = \"proto3\";"}));
    registry.add(3, json!({"schema": r#"{"type": "record", "name": "R", "fields": [{"name": "x", "type": "int", "default": "", "size": "large"}]}"#}));
    site.stage(&[drop_under(2, "a", 0.5), drop_under(3, "a", 0.5), drop_under(u32::MAX, "a", 0.5)]);
    assert_eq!(
        reasons(&settle(&site, |record| record.offset > 0).1),
        ["schema_not_admitted", "schema_not_admitted", "unknown_schema"]
    );
}

#[test]
fn a_flood_of_unknown_ids_serves_one_grace_whatever_its_timestamps_and_a_deleted_schema_holds_nothing() {
    let (site, registry, _gate) = warmed_up();
    site.kafka.reconfigure(&site.topic("staging"), "message.timestamp.type", "CreateTime");
    registry.add(2, json!({"schema": "\"int\""}));
    site.stage(&[drop_under(2, "junk", 0.5)]);
    site.until_drained();
    registry.state.lock().unwrap().schemas.remove(&2);
    let before = registry.state.lock().unwrap().requests;
    site.stage(&Vec::from_iter((100..200).map(|id| drop_under(id, "lease", 0.5))));
    assert_eq!(reasons(&settle(&site, |record| record.offset > 0).1)[1..], ["unknown_schema"; 100]);
    // Each is asked for once, with a proof; through a grace it would be three times.
    assert!(registry.state.lock().unwrap().requests - before < 400);
}

#[test]
fn a_reader_whose_registry_node_lags_loses_no_drop() {
    let (site, registry, _gate) = warmed_up();
    registry.add(2, json!({"schema": step_drop_text()}));
    site.stage(&[drop_under(2, "lease", 0.5)]);
    site.until_drained();
    let mut reader = Reader::<StepDrop>::open(&client(&site), &site.name).unwrap();
    assert!(matches!(reader.next(PATIENCE).unwrap(), Some(Item::Drop(_))));
    reader.finish().unwrap();
    registry.state.lock().unwrap().late = Some(2);
    assert!(matches!(reader.next(PATIENCE).unwrap(), Some(Item::Drop(_))));
    assert_eq!(registry.state.lock().unwrap().late, None);
}

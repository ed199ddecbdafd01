//! A fault of the registry never counts against a record.

use std::time::Duration;

use dropgate_bus::Registry;
use dropgate_consumer::{Item, Reader};
use dropgate_devkit::reference::StepDrop;
use dropgate_records::Lookup;
use dropgate_schemas::SchemaId;
use dropgate_testkit::{Ran, Service, Site, TIMEOUT, wait_until};
use serde_json::json;

use crate::mock_registry::{MockRegistry, Mood};
use crate::support::*;

const KNOWN: u32 = 1;

/// A gate that has resolved one id.
fn warmed_up() -> (Site, MockRegistry, Service) {
    let site = site();
    let registry = MockRegistry::start();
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
        (Mood::Answers(403), "answered 403"),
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
    let requests = registry.state.lock().requests;
    assert!(requests <= 20, "{requests} requests");
    registry.add(77, json!({"schema": step_drop_text()}));
    site.stage([&drop_under(77, "later", 0.5)]);
    settle(&site, |record| (1..=10_000).contains(&record.offset));
    assert_eq!(results(&site.run(&["dlq", "replay", "--all"]).lines(0)), ["replayed"; 10_000]);
    assert_eq!(settle(&site, |record| (1..=10_000).contains(&record.offset)).0.len(), 10_002);
}

#[test]
fn an_id_that_reaches_the_registry_node_late_is_not_refused() {
    let (site, registry, _gate) = warmed_up();
    let before = registry.state.lock().requests;
    site.kafka.writer(&site.topic("staging"), &[]).write(&[drop_under(2, "just registered", 0.5)]);
    wait_until("the gate has been told that the id is unknown", || registry.state.lock().requests > before);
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
    registry.state.lock().schemas.remove(&2);
    let before = registry.state.lock().requests;
    site.stage(&Vec::from_iter((100..200).map(|id| drop_under(id, "lease", 0.5))));
    assert_eq!(reasons(&settle(&site, |record| record.offset > 0).1)[1..], ["unknown_schema"; 100]);
    // Each is asked for once, with a proof; through a grace it would be three times.
    assert!(registry.state.lock().requests - before < 400);
}

#[test]
fn a_reader_whose_registry_node_lags_loses_no_drop() {
    let (site, registry, _gate) = warmed_up();
    registry.add(2, json!({"schema": step_drop_text()}));
    site.stage(&[drop_under(2, "lease", 0.5)]);
    site.until_drained();
    let mut reader = Reader::<StepDrop>::open(&client(&site), &site.name).unwrap();
    assert!(matches!(reader.next(TIMEOUT).unwrap(), Some(Item::Drop(_))));
    reader.finish().unwrap();
    registry.state.lock().late = Some(2);
    assert!(matches!(reader.next(TIMEOUT).unwrap(), Some(Item::Drop(_))));
    assert_eq!(registry.state.lock().late, None);
}

#[test]
fn a_reader_waits_for_a_schema_that_the_gate_has_seen_however_long_its_registry_lacks_it() {
    let (site, registry, _gate) = warmed_up();
    registry.add(2, json!({"schema": step_drop_text()}));
    site.stage(&[drop_under(2, "lease", 0.5)]);
    site.until_drained();
    let schema = registry.state.lock().schemas.remove(&2).unwrap();
    let mut reader = Reader::<StepDrop>::open(&client(&site), &site.name).unwrap();
    assert!(matches!(reader.next(TIMEOUT).unwrap(), Some(Item::Drop(_))));
    reader.finish().unwrap();
    let cause = reader.next(Duration::from_secs(3)).unwrap_err().to_string();
    assert!(cause.contains("the registry has no id 2"), "{cause}");
    registry.add(2, schema);
    assert!(matches!(reader.next(TIMEOUT).unwrap(), Some(Item::Drop(read)) if read.place.offset > 0));
}

#[test]
fn redpandas_and_apicurios_answers_for_a_missing_id_hold_no_partition() {
    let (site, registry, _gate) = warmed_up();
    for (id, answer) in [(77, (403, 403)), (78, (404, 40401))] {
        registry.state.lock().not_found = Some(answer);
        site.stage(&[drop_under(id, "no such id", 0.5), drop_under(KNOWN, "behind it", 0.5)]);
        site.until_drained();
    }
    assert_eq!(reasons(&settle(&site, |record| record.offset % 2 == 1).1), ["unknown_schema"; 2]);
}

#[test]
fn a_403_means_a_missing_id_only_while_the_topics_own_subject_is_readable() {
    let site = site();
    let mock = MockRegistry::start();
    site.configure(&format!("[registry]\nurl = '{}'", mock.url));
    mock.add(KNOWN, json!({"schema": step_drop_text()}));
    mock.state.lock().not_found = Some((403, 403));
    mock.state.lock().subjects.insert(Registry::subject("allowed"), KNOWN);
    let project = client(&site).project;
    let look_up = |id, topic| project.registry.look_up(SchemaId::Id(id), topic);
    assert!(matches!(look_up(77, "allowed"), Ok(Lookup::Unknown)));
    assert!(look_up(77, "forbidden").unwrap_err().to_string().contains("forbidden-value"));
    mock.state.lock().failures = vec![403];
    assert!(matches!(look_up(KNOWN, "allowed"), Ok(Lookup::Avro(_))), "a 403 that passes is no answer");
}

#[test]
fn a_busy_registry_fails_neither_send_nor_an_opening_door() {
    let (site, registry, _gate) = warmed_up();
    // Only `send` may meet the failures, and the gate asks the registry too.
    let own = MockRegistry::start();
    own.add(KNOWN, json!({"schema": step_drop_text()}));
    own.state.lock().subjects.insert(Registry::subject(&site.topic("staging")), KNOWN);
    site.edit("dropgate.toml", &registry.url, &own.url);
    for failures in [vec![429], vec![503, 429]] {
        own.state.lock().failures = failures;
        let drop = classify("lease", 0.5).to_string();
        let sent = Ran::of(&mut site.command(&["send", "--contract", "step_drop"]), drop.as_bytes());
        assert_eq!(sent.lines(0)[0]["outcome"], "accepted");
    }
}

#[test]
fn a_reader_whose_folder_is_behind_knows_a_renamed_version_by_its_alias() {
    let (site, registry, gate) = warmed_up();
    gate.stop();
    let mut renamed: serde_json::Value = serde_json::from_str(&step_drop_text()).unwrap();
    renamed["aliases"] = json!([renamed["name"]]);
    renamed["name"] = json!("fleet.Renamed");
    registry.add(2, json!({"schema": renamed.to_string()}));
    let later = [drop_under(2, "renamed", 0.5), drop_under(KNOWN, "last", 0.5)];
    site.kafka.writer(&site.topic("sink"), &[]).write(&later);
    let mut reader = Reader::<StepDrop>::open(&client(&site), &site.name).unwrap();
    for label in ["lease", "renamed", "last"] {
        let item = reader.next(TIMEOUT).unwrap();
        assert!(matches!(&item, Some(Item::Drop(read)) if read.body == classified(label, 0.5)), "{item:?}");
        reader.finish().unwrap();
    }
}

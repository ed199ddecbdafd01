use dropgate_schemas::{Contract, Limits, Locked, SchemaId};
use uuid::Uuid;

use super::*;
use crate::OwnedRecord;

fn contract(name: &str, version: u32) -> Contract {
    let fields = format!(r#"[{{"name": "field_{version}", "type": "int", "sensitive": true}}]"#);
    let text = format!(r#"{{"type": "record", "name": "{name}", "stamped": false, "fields": {fields}}}"#);
    Contract::from_text(&format!("{name}.v{version}.avsc"), &text).unwrap()
}

fn shape(contract: &Contract) -> Fingerprint {
    Fingerprint::of_shape(&contract.schema)
}

fn claimed(id: u32, contract: &Contract) -> ClaimedId {
    ClaimedId::from(&Locked::new(id, contract))
}

fn write(published: &mut Published, entry: &Entry, timestamp: i64) {
    let key = Some(entry.key().into());
    published.apply(&OwnedRecord { key, value: Some(entry.to_value()), timestamp, ..OwnedRecord::default() });
}

fn claim(published: &mut Published, ids: &[ClaimedId]) {
    write(published, &Entry::Claim { nonce: Uuid::nil(), ids: ids.to_vec() }, 0);
}

/// Publishes a gate's contracts, each with its version as its id, and gives its heartbeat.
fn join(published: &mut Published, gate: &str, contracts: &[&Contract], now: i64) -> Presence {
    for contract in contracts {
        write(published, &Entry::of_schema(&contract.schema), now);
        write(published, &Entry::of_contract(contract), now);
        claim(published, &[claimed(contract.version, contract)]);
    }
    let set = ContractSet {
        project: None,
        route: "drops".into(),
        staging: "drops.staging".into(),
        sink: "drops.sink".into(),
        verdicts: "drops.verdicts".into(),
        reports: None,
        limits: Limits::default(),
        is_embedded: false,
        hash: String::new(),
        contracts: contracts.iter().map(|contract| SetMember::new(contract, Some(contract.version))).collect(),
    };
    let presence =
        Presence { gate: gate.into(), set: set.fingerprint(), since: now, borrows: Vec::new(), ids: 0, stopped: false };
    write(published, &Entry::Set(set), now);
    write(published, &Entry::Gate(presence.clone()), now);
    presence
}

#[test]
fn of_two_claims_that_disagree_the_first_counts_whole_and_the_second_not_at_all() {
    let [charge, refund, note] = ["charge", "refund", "note"].map(|name| contract(name, 1));
    let mut published = Published::default();
    claim(&mut published, &[claimed(2, &charge)]);
    claim(&mut published, &[claimed(3, &note), claimed(2, &refund)]);
    assert!(!published.has_id(3));
    assert_eq!(published.check("drops", &claimed(2, &charge)), Ok(()));
    let conflict = published.check("drops", &claimed(2, &refund)).unwrap_err();
    assert_eq!([conflict.own, conflict.published], ["refund.v1", "charge.v1"]);
}

#[test]
fn a_door_waits_until_one_gate_has_its_version_and_every_other_has_borrowed_it() {
    let [old, new] = [1, 2].map(|version| contract("note", version));
    let mut published = Published::default();
    assert_eq!(published.door_admission(&shape(&new)), DoorAdmission::Unpublished);
    let behind = join(&mut published, "behind", &[&old], 0);
    assert_eq!(published.door_admission(&shape(&new)), DoorAdmission::Unlisted);

    let ahead = join(&mut published, "ahead", &[&old, &new], 1000);
    assert_eq!(published.door_admission(&shape(&new)), DoorAdmission::Awaited(vec!["behind".into()]));
    assert_eq!(published.door_admission(&shape(&old)), DoorAdmission::Judged { id: Some(1) });

    write(&mut published, &Entry::Gate(Presence { borrows: vec![ahead.set.clone()], ..behind }), 2000);
    assert_eq!(published.door_admission(&shape(&new)), DoorAdmission::Judged { id: Some(2) });
    assert!(published.is_admitted_by_all(&shape(&old)));
    assert!(!published.is_admitted_by_all(&shape(&new)));

    write(&mut published, &Entry::Gate(Presence { stopped: true, ..ahead }), 3000);
    assert_eq!(published.door_admission(&shape(&new)), DoorAdmission::Unlisted);
    let still_known = published.resolve(SchemaId::Id(2)).unwrap();
    assert_eq!(still_known.contract().unwrap().to_text(), new.to_text());
    assert_eq!(still_known.locked().unwrap().schema.shape(), new.schema.shape());
}

#[test]
fn a_silent_gate_stops_counting_and_the_last_gate_counts_for_ever() {
    let [old, new] = [1, 2].map(|version| contract("note", version));
    let mut published = Published::default();
    join(&mut published, "crashed", &[&old], 0);
    let last = join(&mut published, "last", &[&old, &new], 20_000);
    assert!(!published.is_admitted_by_all(&shape(&new)));
    write(&mut published, &Entry::Gate(last.clone()), 20_001);
    assert!(published.is_admitted_by_all(&shape(&new)));
    write(&mut published, &Entry::Gate(Presence { stopped: true, ..last }), 99_000);
    assert_eq!(published.door_admission(&shape(&new)), DoorAdmission::Judged { id: Some(2) });
}

#[test]
fn a_heartbeat_shows_that_records_were_missed() {
    let mut published = Published::default();
    let gate = join(&mut published, "a", &[&contract("note", 1)], 0);
    assert!(!published.has_missed_records());
    write(&mut published, &Entry::Gate(Presence { ids: 2, ..gate.clone() }), 1);
    assert!(published.has_missed_records());
    write(&mut published, &Entry::Gate(Presence { set: Fingerprint::of("other"), ..gate }), 2);
    assert!(published.has_missed_records());
}

#[test]
fn stored_entries_open_and_later_formats_are_passed_over() {
    let guid = Uuid::nil();
    let limits = r#"{"max_bytes":1,"max_depth":2,"max_items":3,"max_rule_steps":4}"#;
    for stored in [
        r#"{"v":1,"kind":"schema","shape":"ab","text":"\"int\""}"#.to_owned(),
        r#"{"v":1,"kind":"contract","contract":"note","version":1,"text":"{}"}"#.to_owned(),
        format!(
            r#"{{"v":1,"kind":"claim","nonce":"{guid}","ids":[{{"id":2,"guid":"{guid}","contract":"note","version":1,"shape":"ab"}}]}}"#
        ),
        format!(
            r#"{{"v":1,"kind":"set","project":"p","route":"r","staging":"a","sink":"b","verdicts":"c","reports":{{"staging":"d","id":3}},"limits":{limits},"is_embedded":false,"hash":"h","contracts":[{{"contract":"note","version":1,"retired":false,"shape":"ab","document":"cd","id":2}}]}}"#
        ),
        r#"{"v":1,"kind":"gate","gate":"a","set":"ef","since":5,"borrows":["01"],"ids":1,"stopped":false}"#.to_owned(),
    ] {
        assert_eq!(String::from_utf8(Entry::parse(stored.as_bytes()).unwrap().to_value()).unwrap(), stored);
        assert_eq!(Entry::parse(stored.replace(r#""v":1"#, r#""v":2"#).as_bytes()), None);
    }
}

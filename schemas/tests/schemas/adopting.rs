//! Turning registered schemas into contracts.

use dropgate_schemas::{Adopted, Adopter, Contracts, Lock, Schema, lint};
use serde_json::{Value, json};

use crate::support::*;

/// The contracts of a folder with only this schema, which lints clean and has its shape, and what was left out.
fn adopt(registered: &Value) -> (Contracts, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let lock = Lock::read(folder.path()).unwrap();
    let schema = Schema::parse(&registered.to_string(), &[]).unwrap();
    let mut adopter = Adopter::open(folder.path(), lock.clone()).unwrap();
    let adopted = adopter.adopt(&schema).remove(0).unwrap();
    adopter.write().unwrap();
    let Adopted::Written { left_out, .. } = adopted else { panic!("the folder was empty") };
    assert_eq!(lint(folder.path(), &lock).unwrap(), []);
    let contracts = Contracts::load(folder.path()).unwrap();
    contracts.admit(&schema).unwrap();
    (contracts, left_out)
}

fn record(name: &str, fields: Value) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

#[test]
fn what_a_registry_takes_and_a_contract_may_not_have_is_left_out_and_named() {
    let price = json!({"type": "bytes", "logicalType": "decimal", "precision": 15, "scale": 4});
    let inner = record("Inner", json!([{"name": "note", "type": "string", "default": null}]));
    let later = record("Later", json!([{"name": "note", "type": "string", "default": "kept"}]));
    let fields = json!([
        {"name": "inner", "type": ["null", inner], "default": null},
        {"name": "later", "type": later},
        {"name": "price", "type": price, "default": "AA=="},
        {"name": "at", "type": "long", "logicalType": "timestamp-millis", "defualt": 0},
        {"name": "day", "type": {"type": "string", "logicalType": "date"}, "pattern": "yyyy-MM-dd"},
        {"name": "tags", "type": {"type": "array", "items": "string", "default": []}, "maxItems": 0, "max_length": 1}]);
    let (contracts, left_out) = adopt(&record("Order", fields));
    assert_eq!(
        Vec::from_iter(left_out.iter().map(|note| note.split_once(", which").unwrap().0)),
        [
            "`logicalType` of `at`",
            "`defualt` of `at`",
            "`pattern` of `day`",
            "`logicalType` of `day`",
            "`maxItems` of `tags`",
            "`max_length` of `tags`",
            "`default` of `tags`",
            "the default of `price`",
            "the default of `note`",
        ]
    );
    let on_the_topic = json!({"later": {}, "price": "1", "at": 5, "day": "2026-01-31", "tags": ["ab"]});
    assert!(verdict(contracts.find("order").unwrap(), &on_the_topic).passed());
}

#[test]
fn a_logical_type_on_a_nested_or_named_type_is_part_of_the_shape_and_stays() {
    let decimal = |base: Value| json!({"type": base, "logicalType": "decimal", "precision": 9, "scale": 2});
    let fields = json!([
        {"name": "at", "type": {"type": {"type": "long"}, "logicalType": "timestamp-millis"}},
        {"name": "nested", "type": decimal(json!({"type": "fixed", "name": "Money", "size": 8}))},
        {"name": "named", "type": decimal(json!("Money"))}]);
    let (_, left_out) = adopt(&record("Order", fields));
    assert_eq!(left_out, [] as [&str; 0]);
}

#[test]
fn a_change_event_is_named_for_its_table() {
    for (name, contract) in
        [("db.shop.orders.Envelope", "orders"), ("shop.OrderLine", "order_line"), ("Value", "value")]
    {
        let (contracts, _) = adopt(&record(name, json!([])));
        assert_eq!(contracts.iter().next().unwrap().name, contract);
    }
}

#[test]
fn whatever_javas_parser_takes_is_adopted() {
    let shared = json!({"type": "enum", "name": "Größe", "namespace": "", "doc": null, "symbols": ["groß", "klein"], "default": null});
    let failure = json!({"type": "error", "name": "Failure", "namespace": null, "fields": [{"name": "size", "type": "Größe", "default": "groß"}]});
    let fields = json!([
        {"name": "größe", "type": shared, "doc": null, "order": "DESCENDING", "aliases": ["old-name"]},
        {"name": "__escaped_61", "type": failure},
        {"name": "at", "type": {"type": "long", "logicalType": 5}},
        {"name": "next", "type": ["null", "eu-west.1st.Outer$.Order"], "default": null}]);
    let registered =
        json!({"type": "record", "name": "Order", "namespace": "eu-west.1st.Outer$", "doc": 5, "fields": fields});
    let (contracts, _) = adopt(&registered);
    let contract = contracts.find("order").unwrap();
    assert_eq!(contract.schema.name(), "eu-west.1st.Outer$.Order");
    assert!(verdict(contract, &json!({"größe": "klein", "__escaped_61": {}, "at": 1})).passed());
    assert!(Schema::parse(&json!({"type": "record", "name": "a\"b.C", "fields": []}).to_string(), &[]).is_err());
}

#[test]
fn attributes_of_other_tools_and_defaults_that_lint_refuses_are_left_out() {
    let event = |name: &str| {
        let tag =
            json!({"type": "enum", "name": format!("{name}Kind"), "symbols": [name], "default": name, "labels": ["x"]});
        record(name, json!([{"name": "kind", "type": tag, "default": name}]))
    };
    let fields = json!([
        {"name": "event", "type": [event("Placed"), event("Paid")]},
        {"name": "note", "type": ["null", "string"], "default": "null", "sensitive": "no", "rules": "required"},
        {"name": "payload", "type": {"type": "string", "json": true}},
        {"name": "stamp", "type": "long"}]);
    let mut registered = record("Order", fields);
    registered["rules"] = json!([{"name": "theirs", "expr": "a"}, {"kind": "theirs"}]);
    registered["discriminator"] = "note".into();
    let (contracts, left_out) = adopt(&registered);
    assert_eq!(left_out.len(), 13, "{left_out:#?}");
    let contract = contracts.find("order").unwrap();
    let datum = encode(contract, r#"{"event": {"kind": "Paid"}, "payload": "{", "stamp": 1}"#).unwrap();
    assert_eq!(
        to_json(contract, &datum, dropgate_schemas::Sensitive::Mask),
        r#"{"event":{"kind":"Paid"},"note":null,"payload":"{","stamp":1}"#
    );
}

#[test]
fn a_field_named_stamp_is_the_stamp_only_if_it_says_who_made_the_drop() {
    for (field, is_stamped) in [("agent", true), ("postage", false)] {
        let stamp = record("Stamp", json!([{"name": field, "type": "string"}]));
        let (contracts, _) = adopt(&record("Letter", json!([{"name": "stamp", "type": stamp}])));
        assert_eq!(contracts.find("letter").unwrap().stamp().is_some(), is_stamped);
    }
}

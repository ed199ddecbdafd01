//! Turning registered schemas into contracts.

use dropgate_schemas::{Adopted, Adopter, Contracts, Lock, Schema, lint};
use serde_json::{Value, json};

use crate::support::*;

/// The contracts of a folder with only this schema, which lints clean and has its shape, and what was left out.
fn adopt(registered: &Value) -> (Contracts, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let lock = Lock::read(folder.path()).unwrap();
    let schema = Schema::parse(&registered.to_string(), &[]).unwrap();
    let adopted = Adopter::open(folder.path(), lock.clone()).unwrap().adopt(&schema).unwrap();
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
            "the default of `price`",
            "the default of `note`",
            "`logicalType` of `at`",
            "`defualt` of `at`",
            "`pattern` of `day`",
            "`logicalType` of `day`",
            "`maxItems` of `tags`",
            "`max_length` of `tags`",
            "`default` of `tags`",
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

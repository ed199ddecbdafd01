//! The digest of a drop's body.

use apache_avro::types::Value as Avro;
use dropgate_schemas::{Contract, Judge};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::strategies::datums::datum;
use crate::strategies::{check, schemas};
use crate::support::*;
use crate::walker_properties::oracle;

fn digest_of_datum(contract: &Contract, datum: &[u8]) -> u64 {
    let mut judge = Judge::default();
    assert_eq!(judge.judge(contract, datum, NOW).violations, []);
    contract.body_digest(judge.last_decoded(contract, datum))
}

fn digest(contract: &Contract, record: Value) -> u64 {
    digest_of_datum(contract, &encode(contract, &record.to_string()).unwrap())
}

#[test]
fn the_digest_is_pinned_and_leaves_out_the_stamp() {
    let contracts = reference();
    let contract = contracts.find("step_drop").unwrap();
    let mut record = step_drop(json!({"kind": "classify", "label": "lease", "confidence": 0.5, "scores": {"a": 0.25}}));
    let pinned = 9_551_463_581_370_960_631;
    assert_eq!(digest(contract, record.clone()), pinned);
    record["stamp"]["agent"] = json!("another");
    assert_eq!(digest(contract, record), pinned);

    let kinds = [
        (json!("boolean"), json!(true)),
        (json!("int"), json!(-7)),
        (json!("float"), json!("NaN")),
        (json!("bytes"), json!("YWJj")),
        (json!({"type": "fixed", "name": "n.Three", "size": 3}), json!("YWJj")),
        (json!({"type": "int", "logicalType": "date"}), json!("2026-01-31")),
        (json!({"type": "long", "logicalType": "timestamp-millis"}), json!(NOW)),
        (json!({"type": "array", "items": ["null", "string"]}), json!([null, "long".repeat(100)])),
    ];
    let mut sum = 0_u64;
    for (kind, value) in kinds {
        sum = sum.wrapping_add(digest(&with_x(kind, &[]), json!({"x": value})));
    }
    assert_eq!(sum, 6_065_974_562_852_016_443);
}

#[test]
fn a_compatible_version_gives_the_same_digest() {
    let old = compile(&schema(
        json!([
            {"name": "count", "type": "int"},
            {"name": "color", "type": {"type": "enum", "name": "Color", "symbols": ["red", "blue"]}},
            {"name": "inner", "type": {"type": "record", "name": "Inner", "fields": [{"name": "a", "type": "string"}]}},
        ]),
        &[],
    ));
    let inner = json!({"type": "record", "name": "other.Inner", "fields": [
        {"name": "b", "type": {"type": "array", "items": "long"}, "default": [1]},
        {"name": "a", "type": "string"},
    ]});
    let extra = json!({"type": "record", "name": "Extra", "fields": [{"name": "c", "type": "long", "default": 5}]});
    let new = compile(&schema(
        json!([
            {"name": "extra", "type": extra, "default": {"c": 5}},
            {"name": "inner", "type": ["null", inner]},
            {"name": "color", "type": {"type": "enum", "name": "Color", "symbols": ["green", "blue", "red"]}},
            {"name": "count", "type": ["null", "long"], "default": null},
        ]),
        &[],
    ));
    let mut record = json!({"count": 3, "color": "red", "inner": {"a": "text"}});
    let expected = digest(&old, record.clone());
    assert_eq!(digest(&new, record.clone()), expected);
    record["extra"] = json!({"c": 6});
    assert_ne!(digest(&new, record), expected);
}

#[test]
fn values_that_only_trade_places_differ() {
    let map = with_x(json!({"type": "map", "values": {"type": "array", "items": "long"}}), &[]);
    let expected = digest(&map, json!({"x": {"a": [1, 2], "b": [3]}}));
    assert_eq!(digest(&map, json!({"x": {"b": [3], "a": [1, 2]}})), expected);
    for other in [json!({"a": [2, 1], "b": [3]}), json!({"b": [1, 2], "a": [3]}), json!({"a": [1], "b": [2, 3]})] {
        assert_ne!(digest(&map, json!({"x": other})), expected);
    }

    let empty = |name: &str| json!({"type": "record", "name": name, "fields": []});
    let union = with_x(json!([empty("a.Same"), empty("b.Same")]), &[]);
    assert_ne!(digest_of_datum(&union, &avro_long(0)), digest_of_datum(&union, &avro_long(1)));
}

/// The value without what the digest ignores: the width of a number, and so the branch that holds it.
fn widened(value: Avro) -> Avro {
    match value {
        Avro::Int(number) => Avro::Long(number.into()),
        Avro::Union(index, inner) => match widened(*inner) {
            number @ Avro::Long(_) => number,
            Avro::String(text) => Avro::String(text),
            other => Avro::Union(index, other.into()),
        },
        Avro::String(text) => match text.strip_prefix("float ") {
            Some(number) => Avro::String(format!("double {:?}", f64::from(number.parse::<f32>().unwrap()))),
            None => Avro::String(text),
        },
        Avro::Array(items) => Avro::Array(items.into_iter().map(widened).collect()),
        Avro::Map(entries) => Avro::Map(entries.into_iter().map(|(key, value)| (key, widened(value))).collect()),
        Avro::Record(fields) => Avro::Record(fields.into_iter().map(|(key, value)| (key, widened(value))).collect()),
        other => other,
    }
}

#[test]
fn digests_are_equal_exactly_when_apache_avro_reads_equal_values() {
    let cases = schemas::contract().prop_flat_map(|schema| (Just(schema.clone()), vec(datum(&schema.json), 2..=24)));
    check(300, cases, |(schema, datums)| {
        let contract = compile(&schema.json);
        let parsed = apache_avro::Schema::parse(schema.json).unwrap();
        let mut seen = Vec::new();
        for datum in datums {
            let value = widened(oracle(&parsed, &datum.bytes).unwrap());
            let digest = digest_of_datum(&contract, &datum.bytes);
            for (other_value, other_digest) in &seen {
                prop_assert_eq!(value == *other_value, digest == *other_digest, "{:?} {:?}", value, other_value);
            }
            seen.push((value, digest));
        }
        Ok(())
    });
}

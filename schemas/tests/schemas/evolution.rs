//! Reading one version's records as another, and the agreement of `compat` with that.

use dropgate_schemas::{Contract, Direction, Judge, Sensitive, compat, convert};
use serde_json::{Value, json};

use crate::support::*;

fn breaks(older: &Contract, newer: &Contract) -> Vec<String> {
    let (_, found) = compat("".as_ref(), &[older, newer], [].into_iter(), &[Direction::Backward]);
    found.into_iter().map(|one| one.found.path).collect()
}

fn read_as(newer: &Contract, older: &Contract, record: &Value) -> Option<Value> {
    let datum = encode(older, &record.to_string()).unwrap();
    let converted = convert(Judge::default().decode(&older.schema, &datum).unwrap(), &newer.schema).ok()?;
    serde_json::from_str(&to_json(newer, &converted, Sensitive::Reveal)).ok()
}

fn decimal(precision: u32, scale: u32) -> Value {
    json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
}

fn time(logical: &str) -> Value {
    json!({"type": "long", "logicalType": logical})
}

fn symbols(symbols: &[&str]) -> Value {
    json!({"type": "enum", "name": "E", "symbols": symbols})
}

fn record(name: &str, fields: Value) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

#[test]
fn a_compatible_change_has_no_break_and_keeps_the_value() {
    let a = record("A", json!([{"name": "n", "type": "int"}]));
    let b = record("B", json!([{"name": "n", "type": "int"}]));
    let renamed = json!({"type": "record", "name": "C", "aliases": ["A"], "fields": [
        {"name": "added", "type": ["null", "int"], "default": null}, {"name": "m", "aliases": ["n"], "type": "long", "default": 0}]});
    for (older, newer, written, read) in [
        (json!("int"), json!("long"), json!(-5), json!(-5)),
        (json!("long"), json!("double"), json!(5), json!(5.0)),
        (json!("float"), json!(["null", "double"]), json!(0.5), json!(0.5)),
        (json!("string"), json!("bytes"), json!("abc"), json!("YWJj")),
        (json!("int"), json!(["double", "int"]), json!(5), json!(5)),
        (decimal(5, 2), decimal(9, 2), json!("-1.50"), json!("-1.50")),
        (symbols(&["a", "b"]), symbols(&["c", "b", "a"]), json!("a"), json!("a")),
        (
            symbols(&["a", "b"]),
            json!({"type": "enum", "name": "E", "symbols": ["b", "other"], "default": "other"}),
            json!("a"),
            json!("other"),
        ),
        (json!([a, b]), json!([b, a]), json!({"B": {"n": 1}}), json!({"B": {"n": 1}})),
        (
            json!({"type": "map", "values": a}),
            json!({"type": "map", "values": renamed}),
            json!({"k": {"n": 1}}),
            json!({"k": {"added": null, "m": 1}}),
        ),
        (json!(["null", "Case"]), json!(["Case", "null"]), json!({"x": {"x": null}}), json!({"x": {"x": null}})),
    ] {
        let older = with_x(older, &[]);
        let newer = with_x(newer, &[]);
        assert_eq!(breaks(&older, &newer), [""; 0]);
        assert_eq!(read_as(&newer, &older, &json!({"x": written})), Some(json!({"x": read})));
    }
}

#[test]
fn a_break_has_its_path_and_its_record_is_never_misread() {
    let items = |kind: Value| json!({"type": "array", "items": record("R", json!([{"name": "n", "type": kind}]))});
    let twice = |kind: &str| {
        record(
            "Two",
            json!([{"name": "a", "type": record("S", json!([{"name": "n", "type": kind}]))}, {"name": "b", "type": "S"}]),
        )
    };
    for (older, newer, written, paths) in [
        (decimal(9, 2), decimal(9, 4), json!("1.50"), &["/x"][..]),
        (decimal(9, 2), decimal(5, 2), json!("1.50"), &["/x"]),
        (decimal(9, 2), json!("bytes"), json!("1.50"), &["/x"]),
        (time("timestamp-millis"), time("timestamp-micros"), json!(1), &["/x"]),
        (time("timestamp-millis"), time("local-timestamp-millis"), json!(1), &["/x"]),
        (json!("long"), time("timestamp-millis"), json!(1), &["/x"]),
        (symbols(&["a", "b", "c"]), symbols(&["b"]), json!("a"), &["/x", "/x"]),
        (json!(["null", "string"]), json!("string"), json!(null), &["/x"]),
        (items(json!("long")), items(json!("int")), json!([{"n": 1}]), &["/x/*/n"]),
        (record("A", json!([])), record("B", json!([])), json!({}), &["/x"]),
        (twice("long"), twice("string"), json!({"a": {"n": 1}, "b": {"n": 1}}), &["/x/a/n", "/x/b/n"]),
    ] {
        let older = with_x(older, &[]);
        let newer = with_x(newer, &[]);
        assert_eq!(breaks(&older, &newer), paths);
        assert_eq!(read_as(&newer, &older, &json!({"x": written})), None);
    }
}

//! The checks of a drop's stamp.

use dropgate_schemas::{Code, Contract, Judge};
use serde_json::{Value, json};

use crate::support::*;

/// A stamp that shares no name with the reference one, placed after the body.
fn contract() -> Contract {
    let strings = json!({"type": "map", "values": "string"});
    compile(&json!({"type": "record", "name": "Case", "fields": [
        {"name": "facts", "type": strings, "default": {}},
        {"name": "secret", "type": strings, "default": {}, "sensitive": true},
        {"name": "others", "type": {"type": "array", "items": strings}, "default": []},
        {"name": "shard", "type": ["null", "long"], "default": null},
        {"name": "stamp", "type": {"type": "record", "name": "Mark", "shared_with_body": ["shard", "zone"], "fields": [
            {"name": "who", "type": ["null", "string"], "default": "me"},
            {"name": "shard", "type": "int", "default": 1},
            {"name": "tags", "type": ["null", strings], "default": null}]}}],
        "rules": [{"name": "known", "check": "stamp.who != 'nobody'", "message": "m"}]}))
}

#[test]
fn each_drop_is_compared_with_its_own_stamp() {
    let cases: [(Value, &[&str]); 10] = [
        (json!({"stamp": {}, "facts": {"run_id": "x"}}), &[]),
        (json!({"stamp": {}, "facts": {"who": "x"}}), &["stamp_collision /facts/who"]),
        (json!({"stamp": {}, "others": [{"who": "x"}]}), &[]),
        (json!({"stamp": {"tags": {"z": "", "facts": "", "a": ""}}}), &["stamp_collision /facts"]),
        (json!({"stamp": {"tags": {"zone": "eu"}}, "facts": {"zone": "eu"}, "shard": 1}), &[]),
        (
            json!({"stamp": {"tags": {"zone": "eu"}}, "facts": {"zone": "us"}, "shard": 2}),
            &["stamp_mismatch /facts/zone", "stamp_mismatch /shard"],
        ),
        (json!({"stamp": {"who": "\u{a0}\u{3000}\t"}}), &["stamp_blank /stamp/who"]),
        (json!({"stamp": {"who": null}}), &[]),
        (json!({"stamp": {"who": "nobody"}}), &["rule_failed "]),
        (json!({"stamp": null}), &["stamp_missing /stamp"]),
    ];
    for (record, expected) in cases {
        assert_eq!(faults(&contract(), &record), expected, "{record}");
    }
}

#[test]
fn a_path_stops_at_a_sensitive_field() {
    let contract = contract();
    assert_eq!(faults(&contract, &json!({"stamp": {}, "secret": {"who": "x"}})), ["stamp_collision /secret"]);
    assert_eq!(faults(&contract, &json!({"stamp": {}, "secret": {"pin": 1}})), ["invalid_value /secret"]);
    let bad_utf8_under_a_key = [0, 2, 2, b'k', 2, 0xff];
    let found = &Judge::default().judge(&contract, &bad_utf8_under_a_key, NOW).violations[0];
    assert_eq!((found.code, found.path.as_str()), (Code::Malformed, "/secret"));
}

//! Labels, tags and JSON values, which change the JSON form and leave the wire as it is.

use dropgate_schemas::{Code, Contract, Judge, Schema, Sensitive, typed};
use serde_json::{Value, json};

use crate::support::*;

fn any() -> Value {
    json!({"type": "string", "json": true})
}

fn form(labels: Value) -> Value {
    json!({"type": "enum", "name": "Form", "symbols": ["_10_K", "other"], "labels": labels})
}

fn load_error(kind: Value) -> String {
    Contract::from_text("case.v1.avsc", &schema(json!([{"name": "x", "type": kind}]), &[]).to_string())
        .unwrap_err()
        .to_string()
}

#[test]
fn a_label_is_the_value_in_json_and_in_rules_and_its_symbol_is_still_read() {
    let contract = with_x(form(json!({"_10_K": "10-K"})), &["this.x == '10-K'"]);
    for text in ["10-K", "_10_K"] {
        let datum = encode(&contract, &json!({"x": text}).to_string()).unwrap();
        assert_eq!(datum, [0]);
        assert_eq!(to_json(&contract, &datum, Sensitive::Reveal), r#"{"x":"10-K"}"#);
        assert!(verdict(&contract, &json!({"x": text})).passed());
    }
    assert_eq!(faults(&contract, &json!({"x": "other"})), ["rule_failed "]);
    assert_eq!(verdict(&contract, &json!({"x": "10K"})).violations[0].message, "needs one of: 10-K, other");
}

#[test]
fn spellings_are_no_part_of_the_shape_or_of_the_registered_schema() {
    let fields = json!([{"name": "form", "type": form(json!({"_10_K": "10-K"})), "labels": ["pii"]}, {"name": "any", "type": any()}]);
    let contract = compile(&schema(fields, &[]));
    let registered = contract.schema.plain_avro();
    assert_eq!(registered["fields"][0]["labels"], json!(["pii"]));
    assert_eq!(registered["fields"][0]["type"].get("labels"), None);
    assert_eq!(registered["fields"][1]["type"], json!({"type": "string"}));
    assert_eq!(Schema::parse(&registered.to_string(), &[]).unwrap().shape(), contract.schema.shape());
}

#[test]
fn a_spelling_that_cannot_work_does_not_load() {
    for (kind, cause) in [
        (form(json!({"_10K": "10-K"})), "none of the enum's symbols"),
        (form(json!({"_10_K": "other"})), "two symbols"),
        (form(json!({"_10_K": "a", "other": "a"})), "two symbols"),
        (form(json!({"_10_K": 10})), "must be a string"),
        (form(json!(["10-K"])), "must give symbols their texts"),
        (json!({"type": "long", "json": true}), "belongs on a plain string"),
        (json!({"type": "array", "items": ["long", any()]}), "only with null"),
        (json!({"type": "string", "json": true, "maxLength": 5}), "applies only to a string"),
        (
            json!({"type": "record", "name": "R", "discriminator": "n", "fields": [{"name": "n", "type": "int"}]}),
            "enum fields",
        ),
    ] {
        let error = load_error(kind);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_json_value_is_its_text_on_the_wire_and_itself_in_the_json_form() {
    let contract = with_x(json!(["null", any()]), &[]);
    for text in
        [r#"{"a":[1,2.5,null]}"#, r#""text""#, r#"{"string":"no wrapper"}"#, r#"{"null":null}"#, "18446744073709551615"]
    {
        let record = format!(r#"{{"x":{text}}}"#);
        let datum = encode(&contract, &record).unwrap();
        assert_eq!(datum, [&[2], &avro_bytes(text)[..]].concat());
        assert_eq!(to_json(&contract, &datum, Sensitive::Reveal), record);
    }
    assert_eq!(encode(&contract, r#"{"x": null}"#).unwrap(), [0]);
    assert_eq!(encode(&with_x(any(), &[]), r#"{"x": null}"#).unwrap(), avro_bytes("null"));
}

#[test]
fn a_text_that_readers_could_not_agree_on_is_refused_and_one_with_line_breaks_stays_on_one_line() {
    let contract = with_x(any(), &[]);
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    let codes = |text: &str| codes_of(&Judge::default().judge(&contract, &avro_bytes(text), NOW).violations);
    for text in
        ["", "{", "1 2", "NaN", "1e999", "\u{feff}1", r#"{"a":1,"a":2}"#, r#""\ud800""#, &nested(66), &nested(100_000)]
    {
        assert_eq!(codes(text), [Code::InvalidValue], "{text:.20}");
    }
    assert_eq!(codes(&nested(65)), []);
    assert_eq!(to_json(&contract, &avro_bytes(" {\r\n\"a\": 1}\n"), Sensitive::Reveal), r#"{"x":{"a": 1}}"#);
    assert_eq!(to_json(&contract, &avro_bytes("{"), Sensitive::Reveal), r#"{"x":"{"}"#);
}

#[test]
fn a_generated_type_writes_the_same_bytes_before_and_after_its_string_becomes_a_json_value() {
    let as_text = typed::to_json(&typed::Map::from([("x".into(), r#"{"a":1}"#)])).unwrap();
    let as_value = typed::to_json(&typed::Map::from([("x".into(), typed::JsonValue(json!({"a": 1})))])).unwrap();
    for contract in [with_x(any(), &[]), with_x(json!("string"), &[])] {
        for body in [&as_text, &as_value] {
            assert_eq!(Judge::default().encode_typed(&contract, body).unwrap(), avro_bytes(r#"{"a":1}"#));
        }
    }
}

#[test]
fn the_keys_of_json_values_do_not_collide_with_the_stamp() {
    let stamp = json!({"type": "record", "name": "Stamp", "fields": [{"name": "agent", "type": "string"}]});
    let contract = |kind: Value| {
        compile(
            &json!({"type": "record", "name": "Case", "fields": [{"name": "stamp", "type": stamp}, {"name": "x", "type": kind}]}),
        )
    };
    let drop = json!({"stamp": {"agent": "a"}, "x": {"agent": "b"}});
    assert!(verdict(&contract(any()), &drop).passed());
    assert!(verdict(&contract(json!({"type": "map", "values": any()})), &drop).passed());
    assert_eq!(faults(&contract(json!({"type": "map", "values": "string"})), &drop), ["stamp_collision /x/agent"]);
}

#[test]
fn a_discriminator_picks_the_record_whose_faults_are_reported() {
    let event = |name: &str, label: &str| {
        let tag =
            json!({"type": "enum", "name": format!("{name}Type"), "symbols": ["only"], "labels": {"only": label}});
        json!({"type": "record", "name": name, "discriminator": "type", "fields": [{"name": "type", "type": tag}, {"name": "n", "type": "int"}]})
    };
    let contract = with_x(json!([event("Placed", "order.placed"), event("Paid", "order.paid")]), &[]);
    let datum = encode(&contract, r#"{"x": {"type": "order.paid", "n": 1}}"#).unwrap();
    assert_eq!(to_json(&contract, &datum, Sensitive::Reveal), r#"{"x":{"type":"order.paid","n":1}}"#);
    assert_eq!(faults(&contract, &json!({"x": {"type": "order.paid", "n": "1"}})), ["invalid_value /x/n"]);
    assert_eq!(faults(&contract, &json!({"x": {"n": 1}})), ["missing_field /x/type"]);
    let unknown = &verdict(&contract, &json!({"x": {"type": "lost", "n": 1}})).violations[0];
    assert_eq!(unknown.message, "needs `type` to be one of: order.placed, order.paid");
    // A symbol that both tags have tells nothing.
    assert_eq!(faults(&contract, &json!({"x": {"type": "only", "n": 1}})), ["invalid_value /x"]);
}

//! Reading and writing the JSON form.

use dropgate_schemas::{Code, Json, JsonRecords, Judge, Limits, Sensitive};
use serde_json::{Value, json};

use crate::support::*;

/// The value of `x` after a trip through Avro, or its violations' codes.
fn through_avro(kind: &Value, text: &str) -> String {
    let contract = with_x(kind.clone(), &[]);
    match encode(&contract, &format!(r#"{{"x":{text}}}"#)) {
        Ok(datum) => to_json(&contract, &datum, Sensitive::Reveal)[5..].strip_suffix('}').unwrap().into(),
        Err(found) => found.iter().map(|one| one.code.to_string()).collect(),
    }
}

#[test]
fn values_are_read_exactly_or_refused() {
    let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
    let money = json!({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2});
    let millis = logical("long", "timestamp-millis");
    let invalid = "invalid_value";
    for (kind, text, expected) in [
        (&json!("int"), "3.0", "3"),
        (&json!("int"), "3.5", invalid),
        (&json!("int"), "2147483648", invalid),
        (&json!("int"), r#""3""#, invalid),
        (&json!("long"), "9007199254740993", "9007199254740993"),
        (&json!("long"), "9007199254740993.0", invalid),
        (&json!("long"), "9223372036854775808", invalid),
        (&json!("float"), "1e39", invalid),
        (&json!("double"), r#""-Infinity""#, r#""-Infinity""#),
        (&json!("bytes"), r#""/w""#, r#""/w==""#),
        (&json!("bytes"), r#""not base64""#, invalid),
        (&money, r#""-0.5""#, r#""-0.50""#),
        (&money, r#""99.990""#, r#""99.99""#),
        (&money, "12", r#""12.00""#),
        (&money, r#""1.005""#, invalid),
        (&money, r#""100""#, invalid),
        (&money, r#""1,5""#, invalid),
        (&millis, r#""2026-09-21 16:13:20.5+0200""#, r#""2026-09-21T14:13:20.500Z""#),
        (&millis, "-1", r#""1969-12-31T23:59:59.999Z""#),
        (&millis, r#""2026-09-21T16:13:20""#, invalid),
        (&millis, r#""2026-09-21T16:13:20.0001Z""#, invalid),
        (&millis, r#""2016-12-31T23:59:60Z""#, invalid),
        (&logical("long", "local-timestamp-micros"), r#""2026-09-21T16:13:20Z""#, invalid),
        (&logical("int", "date"), r#""26-01-31""#, invalid),
        (&logical("int", "date"), r#""2026-02-30""#, invalid),
        (&logical("int", "date"), "0", r#""1970-01-01""#),
        (&logical("int", "time-millis"), r#""09:30""#, r#""09:30:00""#),
        (&json!({"type": "array", "items": "string"}), r#""one""#, invalid),
        (&json!({"type": "map", "values": "int"}), r#"{"a":1,"a":2}"#, "malformed"),
        (&json!("int"), r#"1,"x":2"#, "malformed"),
    ] {
        assert_eq!(through_avro(kind, text), expected, "{text} as {kind}");
    }
}

#[test]
fn a_union_is_wrapped_only_where_the_plain_form_is_ambiguous() {
    let twin = |name: &str| json!({"type": "record", "name": name, "fields": [{"name": "id", "type": "int"}]});
    let twins = json!([twin("Created"), twin("Deleted")]);
    let any = json!(["null", "long", "double", "string", {"type": "map", "values": "string"}]);
    for (kind, text, expected) in [
        (&twins, r#"{"Deleted":{"id":1}}"#, r#"{"Deleted":{"id":1}}"#),
        (&twins, r#"{"id":1}"#, "invalid_value"),
        (&any, "1", "1"),
        (&any, r#"{"double":1}"#, "1.0"),
        (&any, r#""NaN""#, r#""NaN""#),
        (&any, r#"{"double":"NaN"}"#, r#"{"double":"NaN"}"#),
        (&any, r#"{"map":{"string":"a"}}"#, r#"{"map":{"string":"a"}}"#),
        (&any, r#"{"long":"a"}"#, r#"{"long":"a"}"#),
    ] {
        assert_eq!(through_avro(kind, text), expected, "{text}");
    }
}

#[test]
fn a_tagged_union_names_the_tag_or_the_faults_of_its_branch() {
    let contracts = reference();
    let contract = contracts.find("step_drop").unwrap();
    assert_eq!(faults(contract, &step_drop(json!({"summary": "s"}))), ["missing_field /payload/kind"]);
    assert_eq!(faults(contract, &step_drop(json!({"kind": "cart"}))), ["invalid_value /payload/kind"]);
    let misspelt = step_drop(json!({"kind": "card", "sumary": "s", "card": {}}));
    assert_eq!(faults(contract, &misspelt), ["missing_field /payload/summary", "unknown_field /payload/sumary"]);
    assert!(verdict(contract, &misspelt).violations[1].message.contains("did you mean `summary`?"));
}

#[test]
fn defaults_are_read_as_avro_writes_them() {
    let contract = compile(&schema(
        json!([
            {"name": "raw", "type": "bytes", "default": "\u{ff}"},
            {"name": "either", "type": ["int", "long"], "default": 1},
            {"name": "inner", "default": {}, "type": {"type": "record", "name": "I", "fields": [{"name": "n", "type": "int", "default": 7}]}}
        ]),
        &[],
    ));
    assert_eq!(encode(&contract, "{}").unwrap(), [2, 0xff, 0, 2, 14]);
}

#[test]
fn nested_ambiguous_unions_take_no_exponential_time_and_depth_is_limited() {
    let branch = |name: &str, last: &str, next: Value| {
        let fields = json!([{"name": "next", "type": next}, {"name": last, "type": "int"}]);
        json!({"type": "record", "name": name, "fields": fields})
    };
    let contract = with_x(branch("A", "a", json!(["null", "A", branch("B", "b", json!(["null", "A", "B"]))])), &[]);
    let nested = |depth: usize| {
        format!(r#"{{"x":{{"a":1,"next":{}null{}}}}}"#, r#"{"b":1,"next":"#.repeat(depth), "}".repeat(depth))
    };
    assert!(Judge::default().judge(&contract, &encode(&contract, &nested(100)).unwrap(), NOW).passed());
    assert_eq!(encode(&contract, &nested(100_000)).unwrap_err()[0].code, Code::LimitExceeded);
}

#[test]
fn a_sensitive_field_is_masked_unless_revealed() {
    let contract =
        compile(&schema(json!([{"name": "pin", "type": "int", "sensitive": true}, {"name": "n", "type": "int"}]), &[]));
    assert_eq!(to_json(&contract, &[2, 4], Sensitive::Mask), r#"{"pin":"<masked>","n":2}"#);
    assert_eq!(to_json(&contract, &[2, 4], Sensitive::Reveal), r#"{"pin":1,"n":2}"#);
}

#[test]
fn text_that_is_nearly_json_is_refused_with_its_cause() {
    for (text, cause) in [
        ("{\n\"x\": NaN}", "NaN or Infinity without quotes at line 2, column 6"),
        ("{\"x\": -Infinity}", "NaN or Infinity without quotes"),
        ("{\"x\": 1 // one\n}", "a comment"),
        ("```json", "a Markdown fence"),
        ("{'x': 1}", "single quotes"),
        ("{\"x\": 1,}", "trailing comma"),
    ] {
        let message = Json::parse(text.as_bytes(), &Limits::default()).unwrap_err().to_string();
        assert!(message.contains(cause), "{text}: {message}");
    }
}

/// Each record's line, and whether it parses.
fn records_in(text: &str) -> Vec<(usize, bool)> {
    let limits = Limits { max_bytes: 10, ..Limits::default() };
    let mut records = JsonRecords::new(std::io::BufReader::with_capacity(5, text.as_bytes()), &limits);
    std::iter::from_fn(|| records.next_record().unwrap().map(|(line, text)| (line, Json::parse(text, &limits).is_ok())))
        .collect()
}

#[test]
fn a_file_is_cut_into_its_records_however_it_is_laid_out() {
    assert_eq!(records_in("\u{feff}{\"a\":\"}\\\"\"}\r\n\r\n{\"a\":2}"), [(1, true), (3, true)]);
    assert_eq!(records_in("{\n\"a\": [\n{\"b\": 1},\n{}\n]\n}\n{\n}\n"), [(1, true), (7, true)]);
    assert_eq!(records_in("[\n {\"a\":1},\n {\"a\":2}\n]\n"), [(2, true), (3, true)]);
    assert_eq!(records_in("[{\"a\":1},"), [(1, true), (1, false)]);
    assert_eq!(records_in(" \n"), []);
}

#[test]
fn a_broken_line_spoils_only_one_record() {
    let too_long = format!("{{\"a\":\"{}\"}}", "x".repeat(100));
    for broken in [
        "{\"a\":\"cut",
        "{\"a\":1",
        "{\"a\":",
        "{\"a\":{\"b\":1,",
        "{\"a\":[{},",
        "{'a':1}",
        "some, words [here]",
        "}",
        &too_long,
    ] {
        assert_eq!(
            records_in(&format!("{{\"a\":0}}\n{broken}\n{{\"a\":2}}\n{{\"a\":3}}\n")),
            [(1, true), (2, false), (3, true), (4, true)],
            "{broken}"
        );
    }
}

#[test]
fn what_avros_own_json_would_mean_differently_is_refused() {
    let money = json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2});
    let fixed =
        json!({"type": "fixed", "name": "Money", "size": 2, "logicalType": "decimal", "precision": 4, "scale": 2});
    let beside = |kind: &Value| {
        let fields = json!([{"name": "a", "type": kind}, {"name": "b", "type": ["null", "string"]}]);
        json!({"type": "record", "name": "Pair", "fields": fields})
    };
    let bytes = json!("bytes");
    let invalid = "invalid_value";
    for (kind, text, expected) in [
        // Avro's tools write 0.49 as "1", the byte 0x31.
        (json!(["null", money]), r#"{"bytes":"1"}"#, invalid),
        (json!(["null", money]), r#"{"bytes":"1.00"}"#, invalid),
        (json!(["null", fixed]), r#"{"Money":"\u00001"}"#, invalid),
        (json!(["null", "bytes"]), r#"{"bytes":"abcd"}"#, invalid),
        (json!(["null", {"type": "array", "items": money}]), r#"{"array":["1"]}"#, invalid),
        (json!(["string", money]), r#"{"bytes":"1"}"#, invalid),
        (json!(["string", "bytes"]), r#"{"bytes":"abc"}"#, invalid),
        (json!(["string", "bytes"]), r#"{"bytes":"YQ"}"#, invalid),
        // A wrapper on another field shows that Avro's tools may have written the record.
        (beside(&money), r#"{"a":"1","b":{"string":"s"}}"#, invalid),
        (beside(&bytes), r#"{"a":"abcd","b":{"string":"s"}}"#, invalid),
        // These have one meaning.
        (json!(["null", money]), r#"{"bytes":1}"#, r#""1.00""#),
        (json!(["null", money]), r#"{"bytes":"12.50"}"#, r#""12.50""#),
        (json!(["null", fixed]), r#"{"Money":"1"}"#, r#""1.00""#),
        (json!(["null", "bytes"]), r#"{"bytes":""}"#, r#""""#),
        // These are the JSON form.
        (json!(["null", money]), r#""1""#, r#""1.00""#),
        (json!(["string", money]), r#"{"bytes":"1.00"}"#, r#"{"bytes":"1.00"}"#),
        (json!(["string", "bytes"]), r#"{"bytes":"abcd"}"#, r#"{"bytes":"abcd"}"#),
        (beside(&bytes), r#"{"a":"abcd","b":"s"}"#, r#"{"a":"abcd","b":"s"}"#),
    ] {
        assert_eq!(through_avro(&kind, text), expected, "{text} as {kind}");
    }
    let contract = with_x(json!(["null", money]), &[]);
    let body = json!({"x": {"bytes": "1"}});
    let found = Judge::default().judge_body(&contract, &Json::from(&body)).unwrap_err();
    assert!(found[0].path == "/x" && found[0].message.contains("Avro's own JSON"), "{found:?}");
}

#[test]
fn a_big_decimal_needs_its_digits_and_its_scale_and_nothing_more() {
    let kind = json!({"type": "bytes", "logicalType": "big-decimal"});
    let contract = with_x(kind.clone(), &[]);
    let codes = |content: &[u8]| codes_of(&Judge::default().judge(&contract, &avro_bytes(content), NOW).violations);
    // 0.49, and -1E+2.
    assert_eq!([codes(&[2, 49, 4]), codes(&[2, 0xff, 3])], [[], []]);
    for broken in
        [&b""[..], &[0, 0], &[2, 49], &[4, 49], &[1, 0], &[2, 49, 4, 0], &[2, 49, 0x80, 0x80, 0x80, 0x80, 0x10]]
    {
        assert_eq!(codes(broken), [Code::InvalidValue], "{broken:?}");
    }
    assert!(Judge::default().decode(&contract.schema, &[2, 49]).is_ok(), "a sink may hold one that was not checked");
    assert_eq!([through_avro(&kind, r#""AjEE""#), through_avro(&kind, r#""1234""#)], [r#""AjEE""#, "invalid_value"]);
}

//! Constraints on fields and types.

use dropgate_schemas::codegen::json_schema;
use dropgate_schemas::{Contract, MAX_VIOLATIONS};
use serde_json::{Value, json};

use crate::support::*;

/// A schema whose one field `x` has this type and these attributes.
fn schema_with(kind: &Value, attributes: &Value) -> Value {
    let mut field = json!({"name": "x", "type": kind});
    field.as_object_mut().unwrap().extend(attributes.as_object().unwrap().clone());
    schema(json!([field]), &[])
}

#[track_caller]
fn check(kind: Value, attributes: Value, good: Value, bad: Value) {
    let contract = compile(&schema_with(&kind, &attributes));
    for value in good.as_array().unwrap() {
        assert_eq!(faults(&contract, &json!({"x": value})), [] as [&str; 0], "{attributes}: {value}");
    }
    for value in bad.as_array().unwrap() {
        let found = verdict(&contract, &json!({"x": value})).violations;
        assert_eq!(faults(&contract, &json!({"x": value})), ["invalid_value /x"], "{attributes}: {value}");
        let unconstrained = with_x(kind.clone(), &[]);
        assert!(verdict(&unconstrained, &json!({"x": value})).passed(), "the type refuses it anyway: {found:?}");
    }
}

fn decimal(scale: u32) -> Value {
    json!({"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": scale})
}

#[test]
fn a_range_is_exact_for_each_kind_of_number() {
    check(json!("int"), json!({"minimum": 1, "maximum": 3}), json!([1, 3]), json!([0, 4]));
    check(json!("int"), json!({"exclusiveMinimum": 1, "exclusiveMaximum": 3}), json!([2]), json!([1, 3]));
    check(json!("long"), json!({"maximum": 1_i64 << 53}), json!([1_i64 << 53]), json!([(1_i64 << 53) + 1]));
    check(json!("long"), json!({"minimum": -1e300, "maximum": u64::MAX}), json!([i64::MIN, i64::MAX]), json!([]));
    check(json!("double"), json!({"minimum": 0, "maximum": 1}), json!([-0.0, 1]), json!([1.000001, "Infinity"]));
    check(json!("double"), json!({"minimum": 0}), json!(["Infinity"]), json!(["NaN"]));
    check(json!("float"), json!({"maximum": 0.1}), json!([0.1]), json!([0.100001]));
    check(decimal(20), json!({"maximum": 1}), json!(["1", "-300"]), json!(["1.00000000000000000001", "300"]));
    check(decimal(9), json!({"exclusiveMinimum": 1e-7}), json!(["0.000000101"]), json!(["0.0000001", "-1"]));
}

#[test]
fn a_limit_with_more_digits_than_its_field_parts_the_same_values_as_it_does_in_floats() {
    type Holds = fn(&f64, &f64) -> bool;
    let keywords: [(&str, Holds); 4] =
        [("minimum", f64::ge), ("exclusiveMinimum", f64::gt), ("maximum", f64::le), ("exclusiveMaximum", f64::lt)];
    for (keyword, holds) in keywords {
        for limit in [-128.5, -128.0, -0.25, 0.0, 0.25, 127.5, 128.0] {
            for kind in [json!("int"), decimal(0), decimal(1)] {
                let contract = compile(&schema_with(&kind, &json!({keyword: limit})));
                for value in [-300, -129, -128, -127, -1, 0, 1, 127, 128, 129, 300] {
                    let passed = verdict(&contract, &json!({"x": value})).passed();
                    assert_eq!(passed, holds(&value.into(), &limit), "{kind}: {value} with {keyword} {limit}");
                }
            }
        }
    }
}

#[test]
fn a_length_counts_characters_and_a_pattern_searches() {
    check(json!("string"), json!({"minLength": 1, "maxLength": 2}), json!(["é😀"]), json!(["", "abc"]));
    check(json!("string"), json!({"pattern": r"\d$"}), json!(["a1"]), json!(["1a", "١"]));
}

#[test]
fn items_are_counted_and_compared_by_value() {
    let maps = json!({"type": "array", "items": {"type": "map", "values": "int"}});
    check(maps.clone(), json!({"minItems": 1, "maxItems": 2}), json!([[{}], [{}, {}]]), json!([[], [{}, {}, {}]]));
    let repeated = json!([{"a": 1, "b": 2}, {}, {"b": 2, "a": 1}]);
    check(maps.clone(), json!({"uniqueItems": true}), json!([[], [{"a": 1}, {"a": 2}]]), json!([repeated]));
    check(maps, json!({"uniqueItems": false}), json!([repeated]), json!([]));
}

#[test]
fn on_a_union_a_constraint_holds_for_the_branches_that_it_suits() {
    let limits = json!({"maximum": 1, "maxLength": 1});
    check(json!(["null", "int", "string", "boolean"]), limits, json!([null, 1, "a", true]), json!([2, "ab"]));
}

#[test]
fn constraints_hold_at_any_depth_and_in_every_use_of_a_record() {
    let scores = json!({"type": "map", "values": {"type": "array", "items": ["null", {"type": "int", "maximum": 1}]}});
    let node = json!({"type": "record", "name": "Node", "fields": [
        {"name": "scores", "type": scores},
        {"name": "secret", "type": scores, "sensitive": true, "default": {}},
        {"name": "next", "type": ["null", "Node"], "default": null}]});
    let contract = with_x(node, &[]);
    let record = json!({"x": {"scores": {"a": [1]}, "next": {"scores": {"b": [null, 2]}, "secret": {"ann": [2]}}}});
    assert_eq!(faults(&contract, &record), ["invalid_value /x/next/scores/b/1", "invalid_value /x/next/secret"]);
    assert_eq!(verdict(&contract, &record).violations[0].message, "needs to be at most 1");
    assert_eq!(faults(&contract, &json!({"x": {"scores": {"a": vec![2; 99]}}})).len(), MAX_VIOLATIONS);
}

#[test]
fn a_constraint_that_could_not_be_checked_does_not_load() {
    let date = json!({"type": "int", "logicalType": "date"});
    let strings = json!({"type": "array", "items": "string"});
    for (kind, attributes, cause) in [
        (json!("string"), json!({"maximum": 1}), "`x`: `maximum` would be ignored, since it applies only to an int"),
        (date, json!({"pattern": "yyyy-MM-dd"}), "applies only to a string"),
        (strings, json!({"maxLength": 1}), "applies only to a string"),
        (json!("int"), json!({"maximum": "1"}), "`maximum` must be a number"),
        (json!("int"), json!({"exclusiveMinimum": true}), "must be a number"),
        (json!("string"), json!({"maxLength": -1}), "must be a whole number"),
        (json!("string"), json!({"max_length": 1}), "did you mean `maxLength`?"),
        (json!("string"), json!({"pattern": "(?=a)"}), "is not valid RE2"),
        (json!("int"), json!({"multipleOf": 2}), "write a rule"),
        (json!("int"), json!({"minimum": 1, "default": 0}), "the default of `x` needs to be at least 1"),
        (json!({"type": "fixed", "name": "F", "size": 1, "maximum": 1}), json!({}), "belongs on a field"),
    ] {
        let text = schema_with(&kind, &attributes).to_string();
        let error = Contract::from_text("case.v1.avsc", &text).unwrap_err().to_string();
        assert!(error.contains("case.v1.avsc:1: ") && error.contains(cause), "{error}");
    }
    compile(&schema_with(&json!("string"), &json!({"length": 5})));
}

#[test]
fn constraints_travel_with_a_contract_and_stay_out_of_its_registered_schema() {
    let tags = json!(["null", {"type": "array", "items": {"type": "string", "maxLength": 1}}]);
    let contract = compile(&schema_with(&tags, &json!({"minItems": 1})));
    assert_eq!(faults(&contract.to_shared(), &json!({"x": ["ab"]})), ["invalid_value /x/0"]);
    let plain = with_x(json!(["null", {"type": "array", "items": {"type": "string"}}]), &[]);
    assert_eq!(contract.schema.plain_avro(), plain.schema.plain_avro());

    let generated = json_schema(&contract, "#", false);
    let array = json!({"type": "array", "items": {"type": "string", "maxLength": 1}, "minItems": 1});
    assert_eq!(generated["properties"]["x"]["anyOf"][1], array);
    let description = "Rules:\n- `x` needs at least 1 item\n- each value in `x` needs at most 1 character";
    assert_eq!(generated["description"], description);
}

#[test]
fn a_json_schema_has_no_reference_with_siblings_and_takes_an_optional_map_as_it_is_written() {
    let labels = json!({"type": "map", "values": ["null", "string"]});
    let fields = json!([{"name": "first", "type": {"type": "record", "name": "Place", "fields": []}},
        {"name": "second", "type": "Place", "doc": "d"}, {"name": "labels", "type": ["null", labels]}]);
    let properties = &json_schema(&compile(&schema(fields, &[])), "#", false)["properties"];
    assert_eq!(properties["second"], json!({"description": "d", "anyOf": [{"$ref": "#/$defs/Place"}]}));
    assert!(properties["labels"]["anyOf"][1]["additionalProperties"].is_object());
}

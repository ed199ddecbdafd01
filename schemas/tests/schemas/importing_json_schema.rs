//! Importing JSON Schemas.

use dropgate_schemas::{ImportOptions, Sensitive};
use serde_json::{Value, json};

use crate::support::*;

fn object(properties: Value) -> Value {
    let required = Vec::from_iter(properties.as_object().unwrap().keys().cloned());
    json!({"title": "Case", "type": "object", "properties": properties, "required": required})
}

fn project_of(schema: &Value) -> Project {
    Project::new(&[("case.json", &format!("{schema:#}"))])
}

#[test]
fn the_contract_takes_and_refuses_what_the_schema_does() {
    let circle = json!({"properties": {"is": {"const": "round"}, "r": {"type": "number"}}, "required": ["is", "r"]});
    let square =
        json!({"properties": {"is": {"enum": ["4-sided", "box"]}, "r": {"type": "string"}}, "required": ["is", "r"]});
    let latitude = json!({"type": "number", "maximum": 90});
    for (x, good, bad) in [
        (
            json!({"type": ["integer", "null"], "minimum": 1, "exclusiveMinimum": true}),
            json!([2, null]),
            json!([1, "2", 2.5]),
        ),
        (
            json!({"allOf": [{"type": "number", "maximum": 9}, {"type": "integer", "maximum": 5}]}),
            json!([5]),
            json!([6, 1.5]),
        ),
        (json!({"type": "string", "nullable": true, "pattern": "^\\u00e9+$"}), json!(["é", null]), json!(["e"])),
        (
            json!({"type": "string", "allOf": [{"pattern": "a"}, {"pattern": "\"b"}]}),
            json!(["a\"b"]),
            json!(["a", "\"b"]),
        ),
        (json!({"enum": ["10-K", 3, true, null]}), json!(["10-K", 3, true, null]), json!(["8-K", 4, false])),
        (json!({"oneOf": [{"const": "a"}, {"const": "b c"}]}), json!(["a", "b c"]), json!(["c"])),
        (
            json!({"anyOf": [{"const": "a"}, {"type": "string", "format": "date"}, {"type": "string"}]}),
            json!(["a", "2026-01-31", "z"]),
            json!([1]),
        ),
        (json!({"anyOf": [{"type": "integer", "multipleOf": 5}, {"type": "string"}]}), json!([10, "a"]), json!([11])),
        (
            json!({"oneOf": [circle, square]}),
            json!([{"is": "round", "r": 1}, {"is": "box", "r": "1"}]),
            json!([{"is": "box", "r": 1}, {"r": 1}]),
        ),
        (
            json!({"type": "array", "items": {"type": "array", "items": {"enum": [1, 2]}}, "uniqueItems": true}),
            json!([[[1], [2, 1]]]),
            json!([[[3]], [[1], [1]]]),
        ),
        (
            json!({"prefixItems": [latitude, {"type": "number"}], "items": false, "minItems": 2}),
            json!([[90, 91.5]]),
            json!([[91, 0], [1], [1, 2, 3]]),
        ),
        (
            json!({"items": [{"type": "string"}, {"type": "integer"}], "additionalItems": false}),
            json!([["a", 1], ["a"]]),
            json!([[1, "a"], ["a", 1, 1]]),
        ),
        (
            json!({"additionalProperties": {"enum": [1]}, "propertyNames": {"maxLength": 1}, "minProperties": 1}),
            json!([{"a": 1}]),
            json!([{}, {"ab": 1}, {"a": 2}]),
        ),
        (
            json!({"patternProperties": {"^a": {"type": "integer"}}, "additionalProperties": false}),
            json!([{"ab": 1}]),
            json!([{"b": 1}, {"a": "1"}]),
        ),
        (json!({"type": "object", "required": ["id"]}), json!([{"id": [1], "agent": null}]), json!([{}, []])),
        (json!({}), json!([null, 1, {"a": []}]), json!([])),
    ] {
        let project = project_of(&object(json!({"x": x})));
        assert_eq!(project.import(), ["case.json > case.v1.avsc"], "{x}");
        let contract = project.contract("case");
        for (values, passes) in [(good, true), (bad, false)] {
            for value in values.as_array().unwrap() {
                let verdict = verdict(&contract, &json!({"x": value}));
                assert_eq!(verdict.passed(), passes, "{value} for {x}: {verdict:?}");
            }
        }
    }
}

#[test]
fn an_absent_property_gets_its_default_or_null() {
    let price = json!({"type": "string", "format": "decimal", "precision": 5, "scale": 2, "default": "0.48"});
    let schema = json!({"title": "Case", "properties": {
        "none": {"type": "integer"},
        "day": {"type": ["string", "null"], "format": "date", "default": "2026-01-31"},
        "form": {"enum": ["10-K", "8-K"], "default": "8-K"},
        "price": price,
        "any": {"default": {"a": [1]}},
        "inner": {"properties": {"n": {"type": "integer", "default": 7}}, "default": {}}}});
    let project = project_of(&schema);
    assert_eq!(project.import(), ["case.json > case.v1.avsc"]);
    let contract = project.contract("case");
    assert_eq!(
        to_json(&contract, &encode(&contract, "{}").unwrap(), Sensitive::Reveal),
        r#"{"none":null,"day":"2026-01-31","form":"8-K","price":"0.48","any":{"a":[1]},"inner":{"n":7}}"#
    );
}

#[test]
fn references_cross_files_and_only_the_outermost_object_has_a_stamp() {
    let tree = json!({"$id": "https://example.com/tree", "title": "Tree", "properties": {
        "children": {"type": "array", "items": {"$ref": "#"}, "default": []},
        "place": {"$ref": "shared/defs.json#/$defs/a%20place"},
        "size": {"$ref": "https://example.com/defs#size"}}});
    let defs = json!({"$id": "https://example.com/defs", "$defs": {
        "a place": {"properties": {"city": {"type": "string"}}, "required": ["city"]},
        "size": {"$anchor": "size", "type": "integer", "minimum": 0}}});
    let project = Project::new(&[("tree.json", &tree.to_string()), ("shared/defs.json", &defs.to_string())]);
    let lines = project.import_with(ImportOptions { stamps_models: true, updates: false });
    assert_eq!(lines, ["shared/defs.json skipped", "tree.json > tree.v1.avsc"]);
    let drop = json!({"stamp": stamp(), "children": [{"children": [{"place": {}, "size": 1}]}]});
    assert_eq!(faults(&project.contract("tree"), &drop), ["missing_field /children/0/children/0/place/city"]);
    assert_eq!(faults(&project.contract("tree"), &json!({"stamp": stamp(), "size": -1})), ["invalid_value /size"]);
}

#[test]
fn what_a_contract_cannot_say_is_listed() {
    let list = |kind| json!({"type": "array", "items": {"type": kind}});
    let twin = |name| json!({"title": name, "properties": {"n": {"type": "integer"}}});
    let mut schema = object(json!({
        "mail": {"type": "string", "format": "email", "pattern": "(?=a)"},
        "step": {"type": "number", "multipleOf": 0.5, "not": {"const": 0}},
        "lists": {"anyOf": [list("string"), list("integer")]},
        "twins": {"anyOf": [twin("A"), twin("B")]},
        "nest": {"type": "array", "items": {"$ref": "#/properties/nest"}},
        "first-name": {"type": "string"}}));
    schema["properties"]["short"] = json!({"type": "string", "minLength": 1, "default": ""});
    schema["properties"]["wrong"] = json!({"type": "integer", "default": "1"});
    schema["additionalProperties"] = true.into();
    schema["oneOf"] = json!([{"required": ["short"]}, {"properties": {"extra": {"type": "boolean"}}}]);
    let project = project_of(&schema);
    let lines = project.import();
    assert_eq!(
        Vec::from_iter(lines[1..].iter().map(|line| line.split_once(',').unwrap().0)),
        [
            "`additionalProperties` of `Case`",
            "`oneOf` of `Case`",
            "the format `email` of `Case.mail`",
            "the pattern of `Case.mail`",
            "`not` of `Case.step`",
            "`multipleOf` of `Case.step`",
            "the union of `Case.lists`",
            "the type of `Case.nest`",
            "the name `first-name` in the fields of `Case`",
            "a way to tell the objects of `Case.twins`",
            "the default of `Case.wrong`",
            "the default of `short`",
        ]
    );
    assert!(project.read("contracts/case.v1.avsc").contains("\"extra\""));
}

#[test]
fn a_changed_limit_rewrites_the_contract_only_when_asked_and_keeps_what_was_added_by_hand() {
    let schema = |step: u32| object(json!({"n": {"type": "integer", "multipleOf": step}})).to_string();
    let project = Project::new(&[("case.json", &schema(2))]);
    project.import();
    let mut edited: Value = serde_json::from_str(&project.read("contracts/case.v1.avsc")).unwrap();
    edited["fields"][0]["sensitive"] = true.into();
    edited["rules"].as_array_mut().unwrap().push(json!({"name": "small", "check": "this.n < 10", "message": "m"}));
    project.write("contracts/case.v1.avsc", &edited.to_string());
    assert_eq!(project.import(), ["case.json = case.v1"]);

    project.write("in/case.json", &schema(3));
    assert!(project.import()[0].contains("--update rewrites that file"));
    assert!(verdict(&project.contract("case"), &json!({"n": 2})).passed());
    assert_eq!(
        project.import_with(ImportOptions { stamps_models: false, updates: true }),
        ["case.json > case.v1.avsc"]
    );
    let contract = project.contract("case");
    assert_eq!([2, 3, 12].map(|n| verdict(&contract, &json!({"n": n})).passed()), [false, true, false]);
    assert!(contract.schema.plan().has_sensitive_fields());
}

#[test]
fn a_fault_has_its_line_and_the_fix() {
    for (properties, expected) in [
        (json!({"x": {"$ref": "#/$defs/gone"}}), "case.json:6: the `$ref` to `#/$defs/gone` leads nowhere"),
        (
            json!({"x": {"$ref": "https://example.com/a"}}),
            "case.json:6: the `$ref` to `https://example.com/a` is not fetched",
        ),
        (json!({"x": {"type": "int"}}), "case.json:6: \"int\" is no type of JSON Schema"),
        (json!({"x": "string"}), "case.json:5: a schema must be an object"),
        (json!({"stamp": {}}), "case.json:5: the field `stamp` has the name of the contract's stamp"),
        (json!({"agent": {}}), "case.json:5: the body's field `agent` is also a field of the stamp"),
    ] {
        let lines = project_of(&object(properties)).import_with(ImportOptions { stamps_models: true, updates: false });
        assert!(lines.len() == 1 && lines[0].starts_with(expected), "{lines:?}");
    }
}

#[test]
fn references_that_multiply_a_short_text_are_refused() {
    let step = |level: usize| json!({"anyOf": vec![json!({"$ref": format!("#/$defs/{}", level + 1)}); 10]});
    let mut schema = object(json!({"x": {"$ref": "#/$defs/0"}}));
    schema["$defs"] = (0..12).map(|level| (level.to_string(), step(level))).chain([("12".into(), json!({}))]).collect();
    assert!(project_of(&schema).import()[0].contains("with its references written out"));
}

#[test]
fn a_union_of_objects_gives_a_contract_for_each() {
    let event = json!({"properties": {"n": {"type": "integer"}}});
    let inner = json!({"oneOf": [{"$ref": "#/$defs/Paid"}, {"type": "string"}]});
    let schema = json!({"anyOf": [{"$ref": "#/$defs/Placed"}, inner], "$defs": {"Placed": event, "Paid": event}});
    let lost = "some alternatives of `Case`, which are not objects with `properties`";
    assert_eq!(project_of(&schema).import(), ["case.json > placed.v1.avsc", lost, "case.json > paid.v1.avsc", lost]);
}

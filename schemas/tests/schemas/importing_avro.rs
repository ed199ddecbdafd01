//! Importing folders of Avro files.

use serde_json::json;

use crate::support::*;

fn record(name: &str, types: &[&str]) -> String {
    let fields = Vec::from_iter(
        types.iter().enumerate().map(|(index, kind)| json!({"name": format!("f{index}"), "type": kind})),
    );
    format!("{:#}", json!({"type": "record", "name": name, "fields": fields}))
}

#[test]
fn a_published_folder_becomes_contracts_and_a_second_import_changes_nothing() {
    let protocol = json!({"protocol": "Pay", "namespace": "pay", "types": [
        {"type": "fixed", "name": "Hash", "size": 2},
        {"type": "record", "name": "Receipt", "fields": [{"name": "hash", "type": "Hash"}]}]});
    let project = Project::new(&[
        (
            "A Order.AVSC",
            &format!("\u{feff}/* licence */\r\n{} // end", record("shop.Order", &["Line", "geo.Place", "pay.Hash"])),
        ),
        ("common/line.json", &record("shop.Line", &["geo.Country"])),
        (
            "common/place.avsc",
            r#"[{"type": "enum", "name": "geo.Country", "symbols": ["de"]},
            {"type": "record", "name": "Place", "namespace": "geo", "doc": null, "fields": [{"name": "in", "type": "Country"}]}]"#,
        ),
        ("events.avsc", r#"["null", "shop.Order"]"#),
        ("package.json", r#"{"name": "schemas"}"#),
        ("pay.avpr", &protocol.to_string()),
        ("rows.json", "{}\n{}"),
        ("README.md", "# Schemas"),
        (".git/broken.avsc", "{"),
    ]);
    assert_eq!(
        project.import(),
        [
            "A Order.AVSC > order.v1.avsc",
            "common/line.json > line.v1.avsc",
            "common/place.avsc skipped",
            "common/place.avsc > place.v1.avsc",
            "events.avsc = order.v1",
            "package.json skipped",
            "pay.avpr skipped",
            "pay.avpr > receipt.v1.avsc",
            "rows.json skipped",
        ]
    );
    assert!(
        verdict(&project.contract("order"), &json!({"f0": {"f0": "de"}, "f1": {"in": "de"}, "f2": "AAA="})).passed()
    );
    assert!(project.import().iter().all(|line| !line.contains('>')));
}

#[test]
fn files_of_one_record_are_its_versions_in_natural_order_and_each_takes_the_nearest_types() {
    let project = Project::new(&[
        ("v10/order.avsc", &record("Order", &["Line"])),
        ("v10/line.avsc", &record("Line", &["string"])),
        ("v2/order.avsc", &record("Order", &["Line"])),
        ("v2/line.avsc", &record("Line", &["int"])),
    ]);
    project.import();
    assert!(verdict(&project.contract("order.v1"), &json!({"f0": {"f0": 1}})).passed());
    assert!(verdict(&project.contract("order.v2"), &json!({"f0": {"f0": "a"}})).passed());
}

#[test]
fn a_new_version_keeps_the_rules_and_sensitive_marks_that_were_added_to_the_last() {
    let project = Project::new(&[("order.avsc", &record("Order", &["int"]))]);
    project.import();
    let mut edited: serde_json::Value = serde_json::from_str(&project.read("contracts/order.v1.avsc")).unwrap();
    edited["fields"][0]["sensitive"] = true.into();
    edited["rules"] = json!([{"name": "positive", "check": "this.f0 > 0", "message": "m"}]);
    project.write("contracts/order.v1.avsc", &edited.to_string());
    project.write("in/order.avsc", &record("Order", &["int", "int"]));
    assert_eq!(project.import(), ["order.avsc > order.v2.avsc"]);
    let contract = project.contract("order");
    assert_eq!(faults(&contract, &json!({"f0": 0, "f1": 1})), ["rule_failed "]);
    assert_eq!(to_json(&contract, &[2, 2], dropgate_schemas::Sensitive::Mask), r#"{"f0":"<masked>","f1":1}"#);

    project.write("in/order.avsc", &record("Order", &["int"]).replace("f0", "renamed"));
    let lines = project.import();
    assert_eq!(lines[1], "the `sensitive` mark of `Order.f0` in order.v2, since that field is gone");
    assert!(lines[2].starts_with("a rule: rule `positive` of Order: there is no field `f0`"), "{lines:?}");
}

#[test]
fn a_fault_has_its_file_its_line_and_the_fix() {
    let project = Project::new(&[
        ("a.avsc", &record("shop.A", &["int", "Missing"])),
        ("b.avsc", &record("shop.B", &["Place"])),
        ("c.avsc", &record("C", &["geo.Place"])),
        ("d.avsc", "{\n\"type\": \"record\"\n\"name\": 1}"),
        ("e.avdl", "protocol E {}"),
        ("place_new.avsc", &record("geo.Place", &["int"])),
        ("place_old.avsc", &record("geo.Place", &["long"])),
    ]);
    assert_eq!(
        project.import()[..5],
        [
            "a.avsc:11: no file defines `shop.Missing`; correct the name, or import the folder that has it too",
            "b.avsc:7: no file defines `shop.Place`, but place_new.avsc defines `geo.Place`; write its full name",
            "c.avsc:7: `geo.Place` has one definition in place_new.avsc and another in place_old.avsc; import only the one that this file means",
            "d.avsc:3: not JSON: expected `,` or `}` at line 3 column 1",
            "e.avdl: Avro IDL must be converted first: avro-tools idl2schemata FILE.avdl FOLDER",
        ]
    );
}

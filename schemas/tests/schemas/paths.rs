//! The JSON Pointers in violations.

use serde_json::json;

use crate::support::*;

#[test]
fn a_path_through_a_huge_key_is_cut() {
    let contract = with_x(json!({"type": "map", "values": {"type": "array", "items": "int"}}), &[]);
    let found = verdict(&contract, &json!({"x": {"契".repeat(100_000): ["a"]}})).violations;
    assert_eq!(found[0].path, format!("/x/{}…", "契".repeat(1364)));
}

#[test]
fn a_path_is_never_cut_inside_an_escape() {
    let contract = with_x(json!({"type": "map", "values": "int"}), &[]);
    let found = verdict(&contract, &json!({"x": {"/".repeat(5000): "a"}})).violations;
    assert_eq!(found[0].path, format!("/x/{}…", "~1".repeat(2046)));
    assert_eq!(contract.path_pattern(&found[0].path), "/x/*");
}

#[test]
fn a_pattern_keeps_field_names_and_hides_all_data() {
    let contract = with_x(json!({"type": "map", "values": {"type": "array", "items": "int"}}), &[]);
    for (path, pattern) in [("", ""), ("/x", "/x"), ("/x/a~1x/7", "/x/*/*"), ("/unknown", "/*"), ("/x/secret~", "/*")] {
        assert_eq!(contract.path_pattern(path), pattern, "{path}");
    }
}

//! The JSON Pointers in violations.

use serde_json::json;

use crate::support::*;

#[test]
fn a_path_through_a_huge_key_is_cut() {
    let contract = with_x(json!({"type": "map", "values": {"type": "array", "items": "int"}}), &[]);
    let found = verdict(&contract, &json!({"x": {"契".repeat(100_000): ["a"]}})).violations;
    assert_eq!(found[0].path, format!("/x/{}…", "契".repeat(1364)));
}

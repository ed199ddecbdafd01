//! Matching a record's writer schema with a contract.

use dropgate_schemas::{Code, Contracts, Schema, SchemaId, Violation, unframe};
use serde_json::json;

use crate::support::*;

/// The result of admitting `name`'s registry schema after replacing `from` with `to` in its text.
fn admit(name: &str, from: &str, to: &str) -> Result<String, Violation> {
    let contracts = reference();
    let text = contracts.find(name).unwrap().schema.plain_avro().to_string();
    assert!(text.contains(from) && !text.contains("\"rules\""), "{text}");
    let written = Schema::parse(&text.replace(from, to), &[]).unwrap();
    contracts.admit(&written).map(ToString::to_string)
}

#[test]
fn docs_hints_and_defaults_are_no_part_of_a_shape() {
    assert_eq!(
        admit("step_drop", r#""type":"string"}"#, r#""type":{"type":"string","avro.java.string":"String"},"doc":"d"}"#)
            .unwrap(),
        "step_drop.v1"
    );
    assert_eq!(admit("step_drop", r#","default":1"#, "").unwrap(), "step_drop.v1");
}

#[test]
fn another_shape_is_refused_with_the_nearest_contract_and_the_first_differing_field() {
    for (name, from, to, path, cause) in [
        (
            "step_drop",
            "timestamp-millis",
            "timestamp-micros",
            "/stamp/produced_at",
            "step_drop.v1, needs timestamp-millis, not timestamp-micros",
        ),
        (
            "step_drop",
            r#""name":"confidence""#,
            r#""name":"certainty""#,
            "/payload/certainty",
            "needs `confidence` in its place",
        ),
        (
            "research_return",
            r#"["complete","blocked"]"#,
            r#"["blocked","complete"]"#,
            "/status",
            "research_return.v1, needs enum",
        ),
        (
            "result_artifact",
            "ResultArtifact",
            "ResultArtefact",
            "",
            "result_artifact.v1, needs record fleet.ResultArtifact",
        ),
        (
            "step_drop.v0",
            "StepDrop",
            "StepDrop",
            "/payload/family",
            "step_drop.v0 is retired; the nearest, step_drop.v1, needs `family`",
        ),
    ] {
        let violation = admit(name, from, to).unwrap_err();
        assert!(violation.path == path && violation.message.contains(cause), "{to}: {violation}");
    }
}

#[test]
fn a_decimals_scale_is_part_of_the_shape() {
    let money = |scale: u8| {
        let decimal = json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale});
        schema(json!([{"name": "amount", "type": decimal}]), &[]).to_string()
    };
    let contracts = Contracts::from_files(&[("payment.v1.avsc", &money(2))]).unwrap();
    let found = contracts.admit(&Schema::parse(&money(4), &[]).unwrap()).unwrap_err();
    assert_eq!((found.code, found.path.as_str()), (Code::SchemaNotAdmitted, "/amount"));
}

#[test]
fn a_chain_of_types_that_name_one_another_is_refused_not_followed() {
    let link = |index: usize| {
        let fields = json!([{"name": "next", "type": format!("T{}", index + 1)}]);
        json!({"type": "record", "name": format!("T{index}"), "fields": fields})
    };
    let error = Schema::parse(&json!(Vec::from_iter((0..5000).map(link))).to_string(), &[]).unwrap_err();
    assert!(error.to_string().contains("nested more than"), "{error}");
}

#[test]
fn the_schema_id_header_wins_over_a_prefix_and_must_be_well_formed() {
    let value = &[0, 0, 0, 0, 7, 42][..];
    let id = &[0, 0, 0, 0, 9][..];
    let read = |headers: &[Option<&[u8]>]| unframe(value, headers.iter().copied()).map_err(|found| found.code);
    assert_eq!(read(&[]), Ok((SchemaId::Id(7), &value[5..])));
    assert_eq!(read(&[Some(id), Some(id)]), Ok((SchemaId::Id(9), value)));
    for headers in
        [&[None][..], &[Some(&id[..4])], &[Some(&[1, 2][..])], &[Some(id), None], &[Some(id), Some(&value[..5])]]
    {
        assert_eq!(read(headers), Err(Code::BadFrame));
    }
}

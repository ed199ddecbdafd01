//! The importers of Avro files and JSON Schemas.

use dropgate_schemas::{Contracts, ImportOptions, ImportOutcome, Importer, Lock, lint};
use serde_json::json;

pub fn seeds() -> Vec<Vec<u8>> {
    let circle = json!({"properties": {"is": {"const": "round"}, "r": {"type": "number", "maximum": 9}}, "required": ["is", "r"]});
    let square = json!({"properties": {"is": {"enum": ["4-sided", "box"]}, "r": {"type": "string", "pattern": "^a+$"}}, "required": ["is"]});
    let json_schemas = [
        json!({"a": {"type": ["integer", "null"], "minimum": 1, "default": 2}, "b": {"enum": ["10-K", 3, null]}}),
        json!({"a": {"oneOf": [circle, square]}, "b": {"$ref": "#"}}),
        json!({"a": {"allOf": [{"type": "number", "maximum": 9}, {"type": "integer", "multipleOf": 5}]}, "b": {}}),
        json!({"a": {"type": "array", "items": {"$ref": "#/properties/b"}, "uniqueItems": true}, "b": {"type": "string", "format": "date"}}),
        json!({"a": {"type": "object", "additionalProperties": {"anyOf": [{"type": "boolean"}, {"type": "string", "maxLength": 3}]}}}),
    ];
    let avro_types = [
        json!(["null", {"type": "enum", "name": "E", "symbols": ["x", "y"], "default": "x"}, "Case"]),
        json!({"type": "map", "values": {"type": "fixed", "name": "n.F", "size": 4, "logicalType": "decimal", "precision": 5}}),
        json!({"type": "array", "items": {"type": "long", "logicalType": "timestamp-millis"}, "default": []}),
    ];
    let objects = json_schemas
        .map(|properties| json!({"title": "Case", "type": "object", "properties": properties, "required": ["a"]}));
    let records = avro_types.map(|kind| json!({"type": "record", "name": "Case", "fields": [{"name": "a", "type": kind, "default": null, "doc": "d"}]}));
    objects.iter().chain(&records).map(|schema| schema.to_string().into()).collect()
}

/// Whatever is imported must load, lint clean, and have an outline for the console.
pub fn check(input: &[u8]) {
    let project = tempfile::tempdir().unwrap();
    let file = project.path().join("case.json");
    let folder = project.path().join("contracts");
    std::fs::write(&file, input).unwrap();
    let options = ImportOptions { stamps_models: false, updates: false };
    let mut importer = Importer::open(&folder, Lock::default(), options).unwrap();
    if !importer.import_files(&[file]).iter().any(|imported| matches!(imported.outcome, ImportOutcome::Adopted(_))) {
        return;
    }
    importer.write().unwrap();
    let findings = lint(&folder, &Lock::default()).unwrap();
    assert!(findings.is_empty(), "{findings:?}");
    for contract in Contracts::load(&folder).unwrap().iter() {
        assert!(!contract.outline().is_empty() && contract.changes_since(contract).is_empty());
    }
}

//! Builders of contracts and records that the tests share.

use std::fs;

use dropgate_schemas::{
    Adopted, Code, Contract, Contracts, ImportOptions, ImportOutcome, Importer, Json, Judge, Limits, Lock, Sensitive,
    Verdict, Violation, lint,
};
use serde_json::{Value, json};

pub const NOW: i64 = 1_790_000_000_000;

pub fn reference() -> Contracts {
    Contracts::from_files(&Contracts::REFERENCE_FILES).unwrap()
}

/// An unstamped contract with these fields and rules.
pub fn schema(fields: Value, checks: &[&str]) -> Value {
    let rule = |(index, check)| json!({"name": format!("r{index}"), "check": check, "message": "m"});
    let rules: Vec<_> = checks.iter().enumerate().map(rule).collect();
    json!({"type": "record", "name": "Case", "stamped": false, "fields": fields, "rules": rules})
}

pub fn compile(schema: &Value) -> Contract {
    Contract::from_text("case.v1.avsc", &schema.to_string()).unwrap_or_else(|error| panic!("{error}\n{schema}"))
}

/// A contract whose one field `x` has this type.
pub fn with_x(kind: Value, checks: &[&str]) -> Contract {
    compile(&schema(json!([{"name": "x", "type": kind}]), checks))
}

pub fn encode(contract: &Contract, text: &str) -> Result<Vec<u8>, Vec<Violation>> {
    let json = Json::parse(text.as_bytes(), &Limits::default()).map_err(|error| vec![error.into()])?;
    Judge::default().encode(contract, &json)
}

pub fn verdict(contract: &Contract, record: &Value) -> Verdict {
    encode(contract, &record.to_string())
        .map_or_else(Verdict::refused, |datum| Judge::default().judge(contract, &datum, NOW))
}

pub fn codes_of(violations: &[Violation]) -> Vec<Code> {
    violations.iter().map(|violation| violation.code).collect()
}

/// Each violation as `code path`.
pub fn faults(contract: &Contract, record: &Value) -> Vec<String> {
    verdict(contract, record).violations.iter().map(|found| format!("{} {}", found.code, found.path)).collect()
}

pub fn to_json(contract: &Contract, datum: &[u8], sensitive: Sensitive) -> String {
    Judge::default().to_json(&contract.schema, datum, sensitive).unwrap()
}

pub fn stamp() -> Value {
    json!({"drop_id": "0b8f6c1e-6d0a-4c57-9a43-2f1f7f0e9d11", "run_id": "run-7", "agent": "reader", "document_id": "doc-1",
           "produced_at": NOW, "baggage": {"tenant": "acme"}})
}

pub fn step_drop(payload: Value) -> Value {
    json!({"stamp": stamp(), "document_id": "doc-1", "payload": payload})
}

/// An Avro `int` or `long`, written without the product's code.
pub fn avro_long(value: i64) -> Vec<u8> {
    let zigzag = u128::from(value.unsigned_abs()) * 2 - u128::from(value < 0);
    let length = (128 - zigzag.leading_zeros()).div_ceil(7).max(1);
    let byte = |index: u32| {
        let bits = (zigzag >> (7 * index)) as u8 & 0x7f;
        if index + 1 < length { bits | 0x80 } else { bits }
    };
    (0..length).map(byte).collect()
}

/// An Avro `bytes` or `string`.
pub fn avro_bytes(content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [&avro_long(content.len() as i64), content].concat()
}

/// A project's folder, with files to import in `in`.
pub struct Project(pub tempfile::TempDir);

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            project.write(&format!("in/{name}"), text);
        }
        project
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    pub fn import(&self) -> Vec<String> {
        self.import_with(ImportOptions { stamps_models: false, updates: false })
    }

    /// A line for each outcome and each note, with relative paths. The folder must lint clean afterwards.
    pub fn import_with(&self, options: ImportOptions) -> Vec<String> {
        let folder = self.0.path().join("contracts");
        let mut importer = Importer::open(&folder, Lock::default(), options).unwrap();
        let mut lines = Vec::new();
        for imported in importer.import_files(&[self.0.path().join("in")]) {
            match imported.outcome {
                ImportOutcome::Adopted(Adopted::Written { path, left_out }) => {
                    lines.push(format!("{} > {}", imported.source, path.file_name().unwrap().display()));
                    lines.extend(left_out);
                }
                ImportOutcome::Adopted(Adopted::Present(name)) => lines.push(format!("{} = {name}", imported.source)),
                ImportOutcome::Skipped(_) => lines.push(format!("{} skipped", imported.source)),
                ImportOutcome::Failed(errors) => lines.extend(errors.iter().map(ToString::to_string)),
            }
        }
        importer.write().unwrap();
        assert_eq!(lint(&folder, &Lock::default()).unwrap_or_default(), []);
        lines.iter().map(|line| line.replace(&format!("{}/in/", self.0.path().display()), "")).collect()
    }

    pub fn contract(&self, name: &str) -> std::sync::Arc<Contract> {
        Contracts::load(&self.0.path().join("contracts")).unwrap().find(name).unwrap().clone()
    }
}

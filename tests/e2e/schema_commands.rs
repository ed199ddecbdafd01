//! `schemas gen`, `lint` and `compat`, which need no Kafka.

use std::fs;

use dropgate_testkit::{Ran, repository};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(TempDir::new().unwrap());
        project.run("init").lines(0);
        project
    }

    fn run(&self, line: &str) -> Ran {
        Ran::of(dropgate(&self.0, &["--output", "json"]).args(line.split(' ')), b"")
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.0.path().join(file), text).unwrap();
    }

    fn edit(&self, file: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.0.path().join(file)).unwrap();
        assert!(text.contains(from));
        self.write(file, &text.replace(from, to));
    }

    /// A contract whose fields after the stamp start on line 3.
    fn contract(&self, name: &str, fields: &str) {
        let head = r#"{"type": "record", "name": "Case", "imports": ["types/stamp.v1.avsc"],"#;
        self.write(
            &format!("contracts/{name}.avsc"),
            &format!("{head}\n\"fields\": [{{\"name\": \"stamp\", \"type\": \"fleet.Stamp\"}},\n{fields}]}}"),
        );
    }
}

#[test]
fn the_generated_code_in_this_repository_is_current() {
    for line in [
        "rust --built-in --out producer/src/built_in",
        "python --built-in --out python/dropgate/built_in",
        "rust --contracts schemas/contracts --out devkit/src/reference",
    ] {
        Ran::of(dropgate(repository(), &["--output", "json", "schemas", "gen", "--check"]).args(line.split(' ')), b"")
            .lines(0);
    }
}

#[test]
fn check_fails_when_generated_code_is_missing_stale_or_orphaned() {
    for language in ["rust", "python", "typescript", "json-schema", "avsc"] {
        let project = Project::new();
        let states = |more: &str, code| {
            let lines = project.run(&format!("schemas gen {language} --out out/deep{more}")).lines(code);
            (lines[0]["file"].as_str().unwrap().to_owned(), lines[0]["state"].as_str().unwrap().to_owned())
        };
        assert_eq!([states(" --check", 1).1, states("", 0).1], ["stale", "written"]);
        project.edit(&states("", 0).0, "\n", "\r\n");
        assert_eq!(states(" --check", 0).1, "current");
        project.edit("contracts/summary.v1.avsc", "What an agent made", "What was made");
        assert_eq!([states(" --check", 1).1, states("", 0).1], ["stale", "written"], "docs carry over");
    }
    let project = Project::new();
    project.contract("gone.v1", r#"{"name": "x", "type": "int"}"#);
    project.run("schemas gen avsc --out out").lines(0);
    project.edit("contracts/gone.v1.avsc", "\"imports\"", "\"retired\": true, \"imports\"");
    assert_eq!(
        project.run("schemas gen avsc --out out --check").lines(1)[1],
        json!({"file": "out/gone.v1.avsc", "state": "orphaned"})
    );
}

#[test]
fn gen_never_overwrites_what_a_person_wrote() {
    let project = Project::new();
    project.write("contracts.py", "mine = 1\n");
    project.run("schemas gen python").failed_with("was not generated");
    project.run("schemas gen avsc --out ./contracts/").failed_with("would replace the contracts");
}

#[test]
fn lint_names_the_file_the_line_and_the_fix() {
    let tagged = |more: &str, in_enum: &str| {
        let record = |name: &str, more: &str, in_enum: &str| {
            format!(
                r#"{{"type": "record", "name": "{name}", "fields": [{{"name": "kind"{more}, "type": {{"type": "enum", "name": "{name}Kind", "symbols": ["{name}"]{in_enum}}}}}]}}"#
            )
        };
        format!("{{\"name\": \"x\", \"type\": [{},\n{}]}}", record("A", "", ""), record("B", more, in_enum))
    };
    let inner = "{\"name\": \"x\", \"type\": \"int\"}, {\"name\": \"y\", \"type\": {\"type\": \"record\", \"name\": \"Y\", \"fields\": [\n";
    for (fields, line, says) in [
        (tagged(r#", "default": "B""#, ""), 4, "the tag of B has a default"),
        (tagged("", r#", "default": "B""#), 4, "remove the `default`"),
        (
            format!(r#"{inner}{{"name": "x", "type": "int", "default": "1"}}]}}}}"#),
            4,
            "the default of `x` needs a whole number that fits 32 bits; change the default",
        ),
        (r#"{"name": "x", "type": ["null", "int"], "default": "none"}"#.into(), 3, "the default of `x` needs"),
        (
            r#"{"name": "x", "type": {"type": "int", "logicalType": "date"}, "default": "2026-01-31"}"#.into(),
            3,
            "as Avro's number",
        ),
        (
            "{\"name\": \"x\", \"type\": {\"type\": \"array\", \"items\": \"int\",\n\"default\": []}}".into(),
            4,
            "move it to the field",
        ),
        (r#"{"name": "x", "type": "int", "defualt": 1}"#.into(), 3, "write `default`"),
        (r#"{"name": "x", "type": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}, "default": "0.00"}"#.into(), 3, r#""\u0000" for 0.00"#),
        (
            format!(r#"{inner}{{"name": "run_id", "type": "string"}}]}}}}"#),
            4,
            "`run_id` is also a field of the stamp; rename it",
        ),
        (r#"{"name": "runId", "type": "string"}"#.into(), 3, "named like the stamp's `run_id`; rename it"),
        (
            r#"{"name": "x", "type": "long", "logicalType": "timestamp-millis"}"#.into(),
            3,
            r#""type": {"type": "long", "logicalType": "timestamp-millis"}"#,
        ),
        (r#"{"name": "x", "type": {"type": "int", "logicalType": "timestamp-millis"}}"#.into(), 3, "put it on `long`"),
        (
            r#"{"name": "x", "type": {"type": "long", "logicalType": "timestamp-milis"}}"#.into(),
            3,
            "did you mean `timestamp-millis`?",
        ),
    ] {
        let project = Project::new();
        project.contract("case.v1", &fields);
        for command in ["schemas lint", "schemas lock"] {
            let [found] = &project.run(command).lines(1)[..] else { panic!("{fields}: {:?}", project.run(command)) };
            assert!(
                found["file"] == "contracts/case.v1.avsc"
                    && found["line"] == line
                    && found["error"].as_str().unwrap().contains(says),
                "{fields}: {found}"
            );
        }
    }
    let with_default = format!(
        r#""fleet.Stamp", "default": {{"drop_id": "{}", "run_id": "r", "agent": "a", "produced_at": 0}}"#,
        uuid::Uuid::nil()
    );
    for (optional, says) in
        [(r#"["null", "fleet.Stamp"]"#, "not optional; give it"), (&with_default, "would make it optional")]
    {
        let project = Project::new();
        project.edit("contracts/summary.v1.avsc", "\"fleet.Stamp\"", optional);
        let found = project.run("schemas lint").lines(1).remove(0);
        assert!(found["line"] == 6 && found["error"].as_str().unwrap().contains(says), "{found}");
    }
    Ran::of(
        &mut dropgate(repository(), &["--output", "json", "schemas", "lint", "--contracts", "tests/types/contracts"]),
        b"",
    )
    .lines(0);
}

#[test]
fn an_edit_to_a_shared_type_of_a_released_shape_shows_in_lint_and_compat() {
    let project = Project::new();
    project.run("schemas lock").lines(0);
    project.edit("contracts/types/stamp.v1.avsc", "timestamp-millis", "timestamp-micros");
    let [lint, compat] =
        ["lint", "compat"].map(|command| project.run(&format!("schemas {command}")).lines(1).remove(0));
    assert!(lint["error"].as_str().unwrap().contains("put the new shape in a new version"));
    assert_eq!([&compat["older"], &compat["path"]], ["summary.v1 as locked", "/stamp/produced_at"]);
    assert!([lint, compat].iter().all(|found| found["file"] == "contracts/types/stamp.v1.avsc" && found["line"] == 11));
}

#[test]
fn compat_compares_every_pair_of_versions_in_the_directions_asked() {
    let project = Project::new();
    // Each step is compatible both ways, and the first version with the last in neither.
    project.contract("case.v1", r#"{"name": "old", "type": "int"}"#);
    project.contract(
        "case.v2",
        r#"{"name": "old", "type": "int", "default": 0}, {"name": "new", "type": "int", "default": 0}"#,
    );
    project.contract("case.v3", "\n{\"name\": \"new\", \"type\": \"int\"}");
    let breaks = |more: &str, code| {
        let lines = project.run(&format!("schemas compat{more}")).lines(code);
        Value::from_iter(
            lines
                .iter()
                .map(|found| json!([found["older"], found["newer"], found["direction"], found["path"], found["line"]])),
        )
    };
    let backward = json!(["case.v1", "case.v3", "backward", "/new", 4]);
    let forward = json!(["case.v1", "case.v3", "forward", "/old", 1]);
    assert_eq!(
        [breaks("", 1), breaks(" --mode forward", 1), breaks(" --mode full", 1)],
        [json!([backward]), json!([forward]), json!([backward, forward])]
    );
    assert_eq!(breaks(" --mode full case.v2 case.v3", 0), json!([]));
    project.edit("contracts/case.v1.avsc", "\"imports\"", "\"retired\": true, \"imports\"");
    assert_eq!([breaks("", 0), breaks(" case", 1)], [json!([backward]), json!([backward])]);
    project.run("schemas compat caes").failed_with("did you mean `case`?");
}

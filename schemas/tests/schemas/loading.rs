//! Loading contract files, and the errors that it reports.

use dropgate_schemas::{Contracts, Lock};
use serde_json::json;

use crate::support::*;

fn errors(files: &[(&str, &str)]) -> Vec<String> {
    Contracts::from_files(files).unwrap_err().0.iter().map(ToString::to_string).collect()
}

/// The errors of the reference contracts after replacing `from` with `to` in each file.
fn errors_after(from: &str, to: &str) -> Vec<String> {
    let texts = Contracts::REFERENCE_FILES.map(|(path, text)| (path, text.replace(from, to)));
    errors(&texts.each_ref().map(|(path, text)| (*path, text.as_str())))
}

#[test]
fn a_fault_in_a_shared_type_is_reported_once_with_its_file_and_line() {
    assert_eq!(
        errors_after("this.attempt >=", "this.atempt >="),
        [
            "types/stamp.v1.avsc:16: rule `attempt_counts_from_one` of fleet.Stamp: there is no field `atempt`; did you mean `attempt`?"
        ]
    );
}

#[test]
fn a_mistake_that_would_silently_disable_a_check_does_not_load() {
    for (from, to, cause) in [
        (
            r#""rules": [{"name": "question_present""#,
            r#""rule": [{"name": "question_present""#,
            "did you mean `rules`?",
        ),
        (r#""sensitive": true"#, "“sensitive”: true", "not JSON: curly quotes"),
        (r#""sensitive": true"#, "\"sensitive\":\u{a0}true", "not JSON: a no-break space"),
        (r#""sensitive": true"#, r#""sensitve": true"#, "did you mean `sensitive`?"),
        (r#""sensitive": true"#, r#""sensitive": "true""#, "must be true or false"),
        (r#""size": 32"#, r#""size": 32, "sensitive": true"#, "belongs on a field"),
        (r#""name": "question","#, r#""name": "question", "rules": [],"#, "belongs on a record"),
        (r#""name": "Stamp","#, r#""name": "Stamp", "retired": true,"#, "belongs at the top of a contract's file"),
        (r#""reply": "research_return""#, r#""rules": []"#, "`rules` appears twice"),
        (r#""message": "a request needs a question""#, r#""message": "m", "mode": "wran""#, "unknown variant `wran`"),
        (r#""name": "not_from_the_future""#, r#""name": "attempt_counts_from_one""#, "two rules named"),
        (r#""reply": "research_return""#, r#""reply": "research_retrun""#, "did you mean `research_return`?"),
        (r#""name": "request_id""#, r#""name": "asked""#, "needs a field `request_id`"),
        (r#""name": "family_id""#, r#""name": "agent""#, "`agent` is also a field of the stamp"),
        (r#""imports": ["types/stamp.v1.avsc"],"#, "", "`fleet.Stamp` is not defined"),
        ("types/stamp.v1.avsc", "../stamp.v1.avsc", "must lie inside the contracts folder"),
    ] {
        let found = errors_after(from, to);
        assert!(found.iter().all(|error| error.contains(cause)), "{to}: {found:?}");
    }
}

#[test]
fn comments_are_skipped_and_lines_keep_their_numbers() {
    let text = |rule_name: &str| {
        let schema = schema(json!([{"name": "x", "type": "int", "doc": "a // b /* c"}]), &[]);
        format!("/* A licence,\r\n in \"two\" lines é. */\n// more\n{}", schema.to_string().replace("rules", rule_name))
    };
    let contracts = Contracts::from_files(&[("a.v1.avsc", &text("rules"))]).unwrap();
    assert_eq!(contracts.find("a").unwrap().schema.plain_avro()["fields"][0]["doc"], "a // b /* c");
    assert!(errors(&[("a.v1.avsc", &text("rule"))])[0].starts_with("a.v1.avsc:4: "));
    for stray in ["/* {}", "{} / ", "{/\"type\": \"int\"}"] {
        assert!(errors(&[("a.v1.avsc", stray)])[0].contains("not JSON"), "{stray}");
    }
}

#[test]
fn a_type_that_is_not_imported_is_looked_for_in_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("types")).unwrap();
    for (path, text) in Contracts::REFERENCE_FILES {
        let text = text.replace(r#""imports": ["types/stamp.v1.avsc"],"#, "");
        std::fs::write(folder.path().join(path), text).unwrap();
    }
    let error = Contracts::load(folder.path()).unwrap_err().to_string();
    assert!(error.contains(r#"add "types/stamp.v1.avsc" to `imports`"#), "{error}");
}

#[test]
fn lint_finds_one_rule_name_on_two_records() {
    let mut inner = schema(json!([]), &["true"]);
    inner["name"] = "Inner".into();
    inner.as_object_mut().unwrap().remove("stamped");
    let folder = tempfile::tempdir().unwrap();
    let outer = schema(json!([{"name": "x", "type": inner}]), &["true"]);
    std::fs::write(folder.path().join("a.v1.avsc"), outer.to_string()).unwrap();
    let faults = dropgate_schemas::lint(folder.path(), &Lock::read(folder.path()).unwrap()).unwrap();
    assert!(matches!(&faults[..], [only] if only.message.contains("each have a rule named `r0`")), "{faults:?}");
}

#[test]
fn all_errors_of_a_folder_come_in_one_run() {
    let good = schema(json!([]), &[]).to_string();
    let found = errors(&[
        ("a.v1.avsc", &good),
        ("b.v1.avsc", &good),
        ("c.avsc", &good),
        ("d.v1.avsc", "{\n\"type\": ,}"),
        ("e.v1.avsc", "\"int\""),
    ]);
    let causes = [
        "b.v1.avsc:1: has the same shape as a.v1",
        "c.avsc: a contract's file is named",
        "d.v1.avsc:2: not JSON",
        "e.v1.avsc: a contract must be a record",
    ];
    assert!(found.len() == 4 && found.iter().zip(causes).all(|(error, cause)| error.starts_with(cause)), "{found:?}");
}

#[test]
fn imports_nest_and_a_type_may_be_named_before_the_type_that_holds_it() {
    let inner = json!({"type": "enum", "name": "Inner", "namespace": "deep", "symbols": ["a"]}).to_string();
    let outer = json!({"type": "record", "name": "Outer", "namespace": "shared", "imports": ["types/inner.v1.avsc"], "fields": [
        {"name": "inner", "type": "deep.Inner"}, {"name": "own", "type": {"type": "fixed", "name": "Own", "size": 1}}]});
    let mut top = schema(
        json!([{"name": "own", "type": "shared.Own"}, {"name": "a", "type": "shared.Outer"}, {"name": "b", "type": "shared.Outer"}]),
        &[],
    );
    top["imports"] = json!(["types/outer.v1.avsc"]);
    let top = format!("\u{feff}{top:#}").replace('\n', "\r\n");
    let contracts = Contracts::from_files(&[
        ("top.v1.avsc", &top),
        ("types/outer.v1.avsc", &outer.to_string()),
        ("types/inner.v1.avsc", &inner),
    ])
    .unwrap();
    let pair = json!({"inner": "a", "own": "AQ=="});
    assert_eq!(
        encode(contracts.find("top").unwrap(), &json!({"own": "Ag==", "a": pair, "b": pair}).to_string()).unwrap(),
        [2, 0, 1, 0, 1]
    );
}

#[test]
fn a_bare_name_means_the_newest_live_version() {
    let version = |field: &str, retired: bool| {
        let mut schema = schema(json!([{"name": field, "type": "int"}]), &[]);
        schema["retired"] = retired.into();
        schema.to_string()
    };
    let contracts = Contracts::from_files(&[
        ("c.v2.avsc", &version("a", false)),
        ("c.v10.avsc", &version("b", false)),
        ("c.v11.avsc", &version("c", true)),
    ])
    .unwrap();
    assert_eq!(["c", "c.v2", "c.v11"].map(|name| contracts.find(name).unwrap().version), [10, 2, 11]);
}

#[test]
fn a_name_that_stands_for_no_live_contract_is_explained() {
    let mut retired = schema(json!([]), &[]);
    retired["retired"] = true.into();
    let contracts = Contracts::from_files(&[("order.v1.avsc", &retired.to_string())]).unwrap();
    for (name, message) in [
        ("order", "every version of the contract `order` is retired"),
        ("odrer", "there is no contract `odrer`; did you mean `order`?"),
        ("payment", "there is no contract `payment`; there are: order.v1"),
    ] {
        assert_eq!(contracts.find(name).unwrap_err().to_string(), message);
    }
}

fn lint_lines(text: &str) -> Vec<(usize, String)> {
    let project = Project::new(&[("case.v1.avsc", text)]);
    let faults = dropgate_schemas::lint(&project.0.path().join("in"), &Lock::default()).unwrap();
    faults.into_iter().map(|fault| (fault.line.unwrap(), fault.message)).collect()
}

fn assert_faults(text: &str, expected: &[(usize, &str)]) {
    let found = lint_lines(text);
    let agrees = |((line, message), (wanted, cause)): (&(usize, String), &(usize, &str))| {
        line == wanted && message.contains(cause)
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(agrees), "{found:#?}");
}

#[test]
fn lint_gives_every_fault_of_a_file_at_its_own_line_and_none_that_only_follows_from_another() {
    let text = r#"{"type": "record", "name": "Case", "fields": [
        {"name": "a", "type": "strng", "maxLength": 3, "default": "x"},
        {"name": "b", "type": ["null", "strng"]},
        {"name": "c", "type": "Adress"},
        {"name": "d", "type": "int", "sensitve": true},
        {"name": "e", "type": "int", "sensitve": true, "default": "one"},
        {"name": "f", "type": "int", "minimum": 1, "default": 0},
        {"name": "g", "type": ["null", "string"], "default": "null"},
        {"name": "h", "type": "long", "logicalType": "timestamp-millis", "pattern": "a"}],
      "rules": [
        {"name": "one", "check": "this.nope > 0", "message": "m"},
        {"name": "two", "check": "this.nope > 0", "message": "m"},
        {"name": "three", "check": "this.c.street != stamp.agent", "message": "m"}]}"#;
    assert_faults(
        text,
        &[
            (1, "needs a top-level record field `stamp`"),
            (2, "`strng` is not defined"),
            (3, "`strng` is not defined"),
            (4, "`Adress` is not defined"),
            (5, "did you mean `sensitive`"),
            (6, "did you mean `sensitive`"),
            (6, "the default of `e`"),
            (7, "the default of `f` needs to be at least 1"),
            (8, r#"is the text "null""#),
            (9, "`pattern` would be ignored"),
            (9, "`logicalType` does nothing on a field"),
            (11, "rule `one`"),
            (12, "rule `two`"),
        ],
    );
}

#[test]
fn each_part_that_is_not_avro_is_reported_at_its_line() {
    let text = r#"{"type": "record", "name": "Case", "stamped": false, "fields": [
        {"name": "fine", "type": ["null", "Case", {"type": "array", "items": "Case"}]},
        {"name": "first name", "type": "string"},
        {"name": "twice", "type": ["int", "int"]},
        {"name": "twice", "type": "int"},
        {"name": "untyped"},
        {"name": "form", "type":
            {"type": "enum", "name": "Form", "symbols": ["10-K"]}},
        {"name": "flag", "type": "bool"}]}"#;
    assert_faults(
        text,
        &[(3, "first name"), (4, "nion"), (5, "two fields named `twice`"), (6, "type"), (8, "10-K"), (9, "boolean")],
    );
}

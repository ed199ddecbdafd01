//! Programs that must not compile. They are built in the workspace, so that they share its compiled dependencies.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// Each error with its line, its label and its notes.
fn errors_of(example: &str) -> String {
    let built = Command::new(env!("CARGO"))
        .args(["build", "--workspace", "--locked", "--message-format=json", "--features=dropgate-type-tests/misuse"])
        .args(["--example", example])
        .output()
        .unwrap();
    assert!(!built.status.success(), "{example} compiles");
    let mut lines = Vec::new();
    for event in serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>() {
        let error = &event.unwrap()["message"];
        let primary = list(&error["spans"]).iter().find(|span| span["is_primary"] == true);
        let Some(span) = primary.filter(|_| error["level"] == "error") else { continue };
        lines.push(format!("line {}: {}\n", span["line_start"], error["message"].as_str().unwrap()));
        let notes = list(&error["children"]).iter().filter(|child| child["level"] == "note");
        let details = [&span["label"]].into_iter().chain(notes.map(|note| &note["message"]));
        lines.extend(details.filter_map(Value::as_str).map(|detail| format!("  {detail}\n")));
    }
    assert!(!lines.is_empty(), "{}", String::from_utf8_lossy(&built.stderr));
    lines.concat()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn misuse_fails_to_compile_with_the_diagnostic_that_explains_it() {
    for example in ["overlooked_refusal", "unhandled_cases", "wrong_types"] {
        let expected = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("misuse/{example}.errors"));
        let found = errors_of(example);
        assert!(found == std::fs::read_to_string(expected).unwrap(), "{example} gives:\n{found}");
    }
}

//! `dropgate check`, with no config, lock or broker.

use std::str::FromStr;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::{Codec, Schema, Writer};
use dropgate_testkit::{Ran, repository};
use serde_json::json;

use crate::support::*;

fn check(input: &[u8], arguments: &[&str]) -> Ran {
    Ran::of(dropgate(repository().join("schemas"), &["check", "--contract"]).args(arguments), input)
}

/// Each record as `source code`.
fn verdicts(input: &[u8], contract: &str) -> Vec<String> {
    let lines = check(input, &[contract, "--output", "json"]).lines(1);
    lines
        .iter()
        .map(|line| {
            format!("{} {}", line["source"].as_str().unwrap(), line["violations"][0]["code"].as_str().unwrap_or("ok"))
        })
        .collect()
}

#[test]
fn each_line_gets_its_verdict_whatever_its_neighbours() {
    let input = format!("\u{feff}{}\r\n{{\"stamp\": {{\r\n\r\n{}\r\n", classify("a", 0.5), classify("b", 2.0));
    assert_eq!(verdicts(input.as_bytes(), "step_drop"), ["stdin:1 ok", "stdin:2 malformed", "stdin:4 rule_failed"]);
}

#[test]
fn avro_containers_are_judged_in_every_common_codec() {
    let schema = Schema::parse_str(&step_drop_text()).unwrap();
    let reader = GenericDatumReader::builder(&schema).build().unwrap();
    for codec in ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"] {
        let mut writer = Writer::with_codec(&schema, Vec::new(), Codec::from_str(codec).unwrap()).unwrap();
        for confidence in [0.5, 2.0, 1.0] {
            writer
                .append_value(reader.read_value(&mut &datum("step_drop", &classify("a", confidence))[..]).unwrap())
                .unwrap();
        }
        let file = writer.into_inner().unwrap();
        assert_eq!(verdicts(&file, "step_drop"), ["stdin#1 ok", "stdin#2 rule_failed", "stdin#3 ok"], "{codec}");
        assert_eq!(verdicts(&file, "research_request")[0], "stdin#1 schema_not_admitted");
        check(&file[..file.len() - 20], &["step_drop"]).failed_with("container is damaged");
    }
}

#[test]
fn input_that_cannot_be_judged_gets_its_cause_and_exit_code_2() {
    check(b"{}", &["stepdrop"]).failed_with("did you mean `step_drop`?");
    check(b"", &["step_drop"]).failed_with("holds no record");
    check(b"\xff\xfe{\0}\0", &["step_drop"]).failed_with("UTF-16");
    check(b"", &["step_drop", "absent.json"]).failed_with("cannot read absent.json");
    check(b"{}", &["step_drop", "--contracts", "absent"]).failed_with("cannot read the contracts folder");
}

#[test]
fn a_retired_contract_passes_nothing() {
    let old = json!({"stamp": stamp(), "document_id": "d", "payload": {"kind": "carve", "members": []}});
    assert_eq!(verdicts(old.to_string().as_bytes(), "step_drop.v0"), ["stdin:1 schema_not_admitted"]);
}

#[test]
fn a_records_text_cannot_drive_the_terminal() {
    let mut drop = classify("a", 0.5);
    drop["\u{1b}[2J\nforged: ok"] = json!(1);
    let ran = check(drop.to_string().as_bytes(), &["step_drop"]);
    assert!(ran.stdout.lines().count() == 2 && ran.stdout.contains("\\u001b[2J\\u000aforged"), "{ran:?}");
}

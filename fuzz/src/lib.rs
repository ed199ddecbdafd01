//! The fuzz targets: properties that each parser must have for any input.

mod cases;
mod formats;
mod import;

use std::io::BufReader;

use apache_avro::reader::datum::GenericDatumReader;
use cases::{CASES, Case, RULE_DATUMS, RULES, with_rule};
use dropgate_schemas::{
    Code, Contract, Json, JsonRecords, Judge, Limits, SchemaId, Sensitive, Verdict, frame, strict, unframe,
};

pub struct Target {
    pub name: &'static str,
    /// The property, which panics if an input breaks it.
    pub check: fn(&[u8]),
    /// The inputs that fuzzing starts from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub static TARGETS: [Target; 6] = [
    Target { name: "walker", check: walker, seeds: || seeds(|case, text| case.encode(text)) },
    Target { name: "json", check: json, seeds: || seeds(|_, text| text.into()) },
    Target {
        name: "frame",
        check: framing,
        seeds: || vec![b"\x00\x00\x00\x00\x00\x05a".into(), b"\x01\x05\x00abcde".into()],
    },
    Target { name: "rules", check: rules, seeds: || RULES.map(Into::into).into() },
    Target { name: "formats", check: formats::check, seeds: formats::seeds },
    Target { name: "import", check: import::check, seeds: import::seeds },
];

/// Limits that are low enough for short inputs to reach.
const LIMITS: Limits = Limits { max_bytes: 1 << 16, max_depth: 24, max_items: 500, max_rule_steps: 20_000 };
const NOW: i64 = 1_790_000_000_000;

/// One input for each sample: the index of its case in one byte, and then the sample as `encode` gives it.
fn seeds(encode: fn(&Case, &str) -> Vec<u8>) -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (index, case) in (0..).zip(CASES.iter()) {
        for sample in &case.samples {
            seeds.push([vec![index], encode(case, sample)].concat());
        }
    }
    seeds
}

/// The case that the first byte selects, and the rest of the input.
fn split_case(input: &[u8]) -> Option<(&'static Case, &[u8])> {
    let (first, rest) = input.split_first()?;
    Some((&CASES[usize::from(*first) % CASES.len()], rest))
}

/// Asserts that lowered and interpreted rules agree, unless either runs out of steps, which they count differently.
fn assert_same_verdict(lowered: &Contract, interpreted: &Contract, datum: &[u8]) {
    let verdicts = [lowered, interpreted].map(|contract| Judge::new(LIMITS).judge(contract, datum, NOW));
    let ran_out = |verdict: &Verdict| verdict.violations.iter().any(|found| found.code == Code::LimitExceeded);
    assert!(verdicts[0] == verdicts[1] || verdicts.iter().any(ran_out), "{verdicts:?}");
}

/// Asserts that any JSON form of the datum parses. If the datum decodes, apache-avro must read all of it too, and its
/// JSON form must survive a round trip.
fn assert_consistent(case: &Case, datum: &[u8]) {
    assert_same_verdict(&case.contract, &case.interpreted, datum);
    let schema = &case.contract.schema;
    let mut judge = Judge::new(LIMITS);
    let masked = judge.to_json(schema, datum, Sensitive::Mask);
    let revealed = judge.to_json(schema, datum, Sensitive::Reveal);
    for text in [&masked, &revealed].into_iter().flatten() {
        Json::parse(text.as_bytes(), &Limits::CEILING).unwrap();
    }
    if judge.decode(schema, datum).is_err() {
        return;
    }

    let mut rest = datum;
    GenericDatumReader::builder(&case.avro).build().unwrap().read_value(&mut rest).unwrap();
    assert!(rest.is_empty());

    let text = revealed.unwrap();
    let json = Json::parse(text.as_bytes(), &Limits::CEILING).unwrap();
    let encoded = judge.encode(&case.contract, &json).unwrap();
    assert_eq!(judge.to_json(schema, &encoded, Sensitive::Reveal).unwrap(), text);
}

fn walker(input: &[u8]) {
    if let Some((case, datum)) = split_case(input) {
        assert_consistent(case, datum);
    }
}

/// The line and text of each record, when `text` is read through a buffer of this size.
fn split_records(text: &[u8], buffer_size: usize) -> Vec<(usize, Vec<u8>)> {
    let mut reader = JsonRecords::new(BufReader::with_capacity(buffer_size, text), &LIMITS);
    let mut records = Vec::new();
    while let Some((line, record)) = reader.next_record().unwrap() {
        records.push((line, record.to_vec()));
        assert!(records.len() <= text.len() + 1, "the reader makes no progress");
    }
    records
}

fn json(input: &[u8]) {
    let Some((case, text)) = split_case(input) else { return };
    let records = split_records(text, 1 << 16);
    // A byte-order mark, which starts with 0xef, is recognised only if it lies within one buffer.
    assert!(text.contains(&0xef) || records == split_records(text, 3));
    let mut judge = Judge::new(LIMITS);
    for json in records.iter().filter_map(|(_, record)| Json::parse(record, &LIMITS).ok()) {
        // Any verdict will do, as long as it does not panic.
        let _ = judge.judge_body(&case.contract, &json);
        let _ = strict::to_json_form(&case.contract, json.clone());
        let Ok(datum) = judge.encode(&case.contract, &json) else { continue };
        if let Err(violations) = judge.decode(&case.contract.schema, &datum) {
            assert!(violations.iter().all(|violation| violation.code == Code::LimitExceeded), "{violations:?}");
        }
        assert_consistent(case, &datum);
    }
}

/// The input is the number of schema-id headers, each header after its length, and then the record's value.
fn framing(input: &[u8]) {
    const NULL_HEADER: u8 = 255;
    let Some((count, mut value)) = input.split_first() else { return };
    let mut headers = Vec::new();
    for _ in 0..count % 4 {
        let Some(&length) = value.split_off_first() else { break };
        if length == NULL_HEADER {
            headers.push(None);
        } else {
            let Some(header) = value.split_off(..usize::from(length)) else { break };
            headers.push(Some(header));
        }
    }
    match unframe(value, headers.iter().copied()) {
        Err(violation) => assert_eq!(violation.code, Code::BadFrame),
        Ok((SchemaId::Id(id), datum)) if headers.is_empty() => assert_eq!(frame(id, datum), value),
        Ok((id, datum)) => {
            let expected = match id {
                SchemaId::Id(id) => frame(id, &[]),
                SchemaId::Guid(guid) => [&[1][..], guid.as_bytes()].concat(),
            };
            assert_eq!(datum, value);
            assert!(!headers.is_empty() && headers.iter().all(|header| *header == Some(&expected)));
        }
    }
}

fn rules(input: &[u8]) {
    let Ok(check) = str::from_utf8(input) else { return };
    let Some(lowered) = with_rule(check) else { return };
    let interpreted = with_rule(check).unwrap().interpreted();
    for datum in RULE_DATUMS.iter() {
        assert_same_verdict(&lowered, &interpreted, datum);
    }
}

#[test]
fn the_seeds_and_all_that_fuzzing_has_found_pass() {
    let found = Vec::from_iter(std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/found")).unwrap().flatten());
    for target in &TARGETS {
        for seed in (target.seeds)() {
            (target.check)(&seed);
        }
        for file in found.iter().filter(|file| file.file_name().to_string_lossy().starts_with(target.name)) {
            (target.check)(&std::fs::read(file.path()).unwrap());
        }
    }
    assert!(RULES.iter().all(|check| with_rule(check).is_some()));
}

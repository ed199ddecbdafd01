//! What must hold of each parser for any input.

mod cases;

use std::io::BufReader;

use apache_avro::reader::datum::GenericDatumReader;
use cases::{CASES, Case, RULE_DATUMS, RULES, with_rule};
use dropgate_schemas::{
    Code, Contract, Json, JsonRecords, Judge, Limits, SchemaId, Sensitive, Verdict, frame, unframe,
};

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub static TARGETS: [Target; 4] = [
    Target { name: "walker", check: walker, seeds: || seeds(|case, text| case.encode(text)) },
    Target { name: "json", check: json, seeds: || seeds(|_, text| text.into()) },
    Target {
        name: "frame",
        check: framing,
        seeds: || vec![b"\x00\x00\x00\x00\x00\x05a".into(), b"\x01\x05\x00abcde".into()],
    },
    Target { name: "rules", check: rules, seeds: || RULES.map(Into::into).into() },
];

/// Low, so that short inputs reach them.
const LIMITS: Limits = Limits { max_bytes: 1 << 16, max_depth: 24, max_items: 500, max_rule_steps: 20_000 };
const NOW: i64 = 1_790_000_000_000;

/// The first byte picks the contract.
fn seeds(input: fn(&Case, &str) -> Vec<u8>) -> Vec<Vec<u8>> {
    let of =
        |(at, case): (u8, &'static Case)| case.samples.iter().map(move |text| [vec![at], input(case, text)].concat());
    (0..).zip(CASES.iter()).flat_map(of).collect()
}

fn pick(input: &[u8]) -> Option<(&'static Case, &[u8])> {
    input.split_first().map(|(first, rest)| (&CASES[usize::from(*first) % CASES.len()], rest))
}

/// The two kinds of rule pay differently, so they may reach the limit of steps at different points.
fn assert_alike(lowered: &Contract, interpreted: &Contract, datum: &[u8]) {
    let verdicts = [lowered, interpreted].map(|contract| Judge::new(LIMITS).judge(contract, datum, NOW));
    let ran_out = |verdict: &Verdict| verdict.violations.iter().any(|found| found.code == Code::LimitExceeded);
    assert!(verdicts[0] == verdicts[1] || verdicts.iter().any(ran_out), "{verdicts:?}");
}

/// What the walk takes, apache-avro takes whole, and its JSON form reads back as itself.
fn assert_sound(case: &Case, datum: &[u8]) {
    let (schema, mut judge, mut rest) = (&case.contract.schema, Judge::new(LIMITS), datum);
    assert_alike(&case.contract, &case.interpreted, datum);
    let shown = [Sensitive::Mask, Sensitive::Reveal].map(|sensitive| judge.to_json(schema, datum, sensitive));
    let parsed =
        shown.each_ref().map(|text| text.as_ref().map(|text| Json::parse(text.as_bytes(), &Limits::CEILING).unwrap()));
    if judge.decode(schema, datum).is_ok() {
        GenericDatumReader::builder(&case.avro).build().unwrap().read_value(&mut rest).unwrap();
        assert!(rest.is_empty());
        let again = judge.encode(&case.contract, parsed[1].as_ref().unwrap()).unwrap();
        assert_eq!(judge.to_json(schema, &again, Sensitive::Reveal), shown[1]);
    }
}

fn walker(input: &[u8]) {
    pick(input).into_iter().for_each(|(case, datum)| assert_sound(case, datum));
}

fn json(input: &[u8]) {
    let Some((case, text)) = pick(input) else { return };
    let cut = |capacity| {
        let (mut records, mut all) = (JsonRecords::new(BufReader::with_capacity(capacity, text), &LIMITS), Vec::new());
        while let Some((line, record)) = records.next_record().unwrap() {
            all.push((line, record.to_vec()));
            assert!(all.len() <= text.len() + 1, "it gets no further");
        }
        all
    };
    let records = cut(1 << 16);
    // A byte-order mark is seen only whole.
    assert!(text.contains(&0xef) || records == cut(3));
    let mut judge = Judge::new(LIMITS);
    for json in records.iter().filter_map(|(_, record)| Json::parse(record, &LIMITS).ok()) {
        drop(judge.judge_body(&case.contract, &json));
        if let Ok(datum) = judge.encode(&case.contract, &json) {
            let faults = judge.decode(&case.contract.schema, &datum).err().unwrap_or_default();
            assert!(faults.iter().all(|found| found.code == Code::LimitExceeded), "{faults:?}");
            assert_sound(case, &datum);
        }
    }
}

/// The input is a number of headers, each of them behind its length or 255 for null, and the value.
fn framing(input: &[u8]) {
    let Some((count, mut value)) = input.split_first() else { return };
    let mut header = || {
        let length = *value.split_off_first()?;
        Some(if length == 255 { None } else { Some(value.split_off(..usize::from(length))?) })
    };
    let headers = Vec::from_iter((0..count % 4).map_while(|_| header()));
    match (unframe(value, headers.iter().copied()), &headers[..]) {
        (Err(violation), _) => assert_eq!(violation.code, Code::BadFrame),
        (Ok((SchemaId::Id(id), datum)), []) => assert_eq!(frame(id, datum), value),
        (Ok((id, datum)), _) => {
            let named = match id {
                SchemaId::Id(id) => frame(id, &[]),
                SchemaId::Guid(guid) => [&[1][..], guid.as_bytes()].concat(),
            };
            assert!(datum == value && !headers.is_empty() && headers.iter().all(|header| *header == Some(&named)));
        }
    }
}

fn rules(input: &[u8]) {
    let Some(check) = str::from_utf8(input).ok() else { return };
    let Some(lowered) = with_rule(check) else { return };
    let interpreted = with_rule(check).unwrap().interpreted();
    RULE_DATUMS.iter().for_each(|datum| assert_alike(&lowered, &interpreted, datum));
}

#[test]
fn the_seeds_and_all_that_fuzzing_has_found_pass() {
    let found = Vec::from_iter(std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/found")).unwrap().flatten());
    for target in &TARGETS {
        let own = found.iter().filter(|file| file.file_name().to_string_lossy().starts_with(target.name));
        own.map(|file| std::fs::read(file.path()).unwrap())
            .chain((target.seeds)())
            .for_each(|input| (target.check)(&input));
    }
    assert!(RULES.iter().all(|check| with_rule(check).is_some()));
}

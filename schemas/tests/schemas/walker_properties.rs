//! The walker and the JSON form, held to apache-avro on random schemas and data.

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use dropgate_schemas::{Judge, Sensitive};

use crate::random::Random;
use crate::support::*;

/// What apache-avro reads, provided that it uses every byte.
fn oracle(schema: &apache_avro::Schema, mut datum: &[u8]) -> Option<Avro> {
    let value = GenericDatumReader::builder(schema).build().unwrap().read_value(&mut datum).ok()?;
    datum.is_empty().then(|| comparable(value))
}

/// NaN is unequal to itself, and -0.0 equal to 0.0; their texts are not.
fn comparable(value: Avro) -> Avro {
    match value {
        Avro::Float(number) => Avro::String(format!("float {number:?}")),
        Avro::Double(number) => Avro::String(format!("double {number:?}")),
        Avro::Union(index, inner) => Avro::Union(index, comparable(*inner).into()),
        Avro::Array(items) => Avro::Array(items.into_iter().map(comparable).collect()),
        Avro::Map(entries) => Avro::Map(entries.into_iter().map(|(key, value)| (key, comparable(value))).collect()),
        Avro::Record(fields) => Avro::Record(fields.into_iter().map(|(key, value)| (key, comparable(value))).collect()),
        other => other,
    }
}

#[test]
fn legal_datums_pass_and_survive_the_json_form() {
    for seed in 0..400 {
        let mut random = Random::new(seed);
        let schema = random.contract();
        let (contract, avro) = (compile(&schema), apache_avro::Schema::parse(schema.clone()).unwrap());
        for _ in 0..8 {
            let datum = random.datum(&schema);
            assert_eq!(Judge::default().judge(&contract, &datum, NOW).violations, [], "seed {seed}");
            let text = shown(&contract, &datum, Sensitive::Reveal);
            let again =
                encode(&contract, &text).unwrap_or_else(|found| panic!("seed {seed}: {found:?}\n{schema}\n{text}"));
            assert_eq!(oracle(&avro, &again), Some(oracle(&avro, &datum).unwrap()), "seed {seed}\n{schema}\n{text}");
        }
    }
}

#[test]
fn damaged_datums_get_the_answer_of_apache_avro_or_a_stricter_one() {
    // What apache-avro does not check.
    const STRICTER: [&str; 8] =
        ["block size", "once", "needs an int", "needs a long", "UUID", "decimal", "midnight", "years"];
    // It would build millions of nulls on a count's say-so.
    apache_avro::util::max_allocation_bytes(1 << 20);
    let (mut passed, mut refused) = (0, 0);
    let mut judge = Judge::default();
    for seed in 1000..1300 {
        let mut random = Random::new(seed);
        let schema = random.contract();
        let (contract, avro) = (compile(&schema), apache_avro::Schema::parse(schema.clone()).unwrap());
        for _ in 0..30 {
            let mut datum = random.datum(&schema);
            let (at, byte) = (random.below(datum.len() + 1), random.pick(&[0, 1, 2, 3, 4, 0x7f, 0x80, 0xff]));
            match random.below(4) {
                0 => datum.truncate(at),
                1 => datum.insert(at, byte),
                _ => datum.get_mut(at).into_iter().for_each(|old| *old = byte),
            }
            match (judge.judge(&contract, &datum, NOW).violations.first(), oracle(&avro, &datum)) {
                (None, read) => {
                    passed += 1;
                    let again = encode(&contract, &shown(&contract, &datum, Sensitive::Reveal)).unwrap();
                    assert!(read.is_some(), "seed {seed}: passed what apache-avro refuses: {datum:02x?}\n{schema}");
                    assert_eq!(oracle(&avro, &again), read, "seed {seed}: {datum:02x?}\n{schema}");
                }
                (Some(_), None) => refused += 1,
                (Some(found), Some(_)) => {
                    assert!(STRICTER.iter().any(|known| found.message.contains(known)), "seed {seed}: {found}")
                }
            }
        }
    }
    assert!(passed > 1000 && refused > 1000, "{passed} passed, {refused} refused");
}

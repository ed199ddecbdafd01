//! The walk and the JSON form, compared with apache-avro on random schemas and datums.

use std::cell::Cell;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use dropgate_schemas::{Contract, Judge, Limits, Sensitive};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

use crate::strategies::datums::{Datum, datum};
use crate::strategies::{check, schemas};
use crate::support::*;

/// The value that apache-avro reads, provided that it uses every byte.
pub fn oracle(schema: &apache_avro::Schema, mut datum: &[u8]) -> Option<Avro> {
    let value = GenericDatumReader::builder(schema).build().unwrap().read_value(&mut datum).ok()?;
    datum.is_empty().then(|| comparable(value))
}

/// The value with its floats as text, because NaN is unequal to itself and -0.0 is equal to 0.0.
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

/// The datum after a round trip through the JSON form.
fn through_json(contract: &Contract, datum: &[u8]) -> Result<Vec<u8>, TestCaseError> {
    let text = to_json(contract, datum, Sensitive::Reveal);
    encode(contract, &text).map_err(|violations| TestCaseError::fail(format!("{text} is refused: {violations:?}")))
}

#[derive(Clone, Copy, Debug)]
enum Damage {
    Truncate,
    Insert(u8),
    Overwrite(u8),
}

/// A valid datum that is then damaged in one place.
fn damaged_datum(schema: &Value) -> impl Strategy<Value = Datum> + use<> {
    let byte = || select(&[0, 1, 2, 3, 4, 0x7f, 0x80, 0xff]);
    let damage = prop_oneof![
        1 => Just(Damage::Truncate),
        1 => byte().prop_map(Damage::Insert),
        2 => byte().prop_map(Damage::Overwrite),
    ];
    (datum(schema), any::<Index>(), damage).prop_map(|(Datum { mut bytes }, position, damage)| {
        let offset = position.index(bytes.len() + 1);
        match damage {
            Damage::Truncate => bytes.truncate(offset),
            Damage::Overwrite(byte) if offset < bytes.len() => bytes[offset] = byte,
            Damage::Insert(byte) | Damage::Overwrite(byte) => bytes.insert(offset, byte),
        }
        Datum { bytes }
    })
}

#[test]
fn legal_datums_pass_and_survive_the_json_form() {
    let cases = schemas::contract().prop_flat_map(|schema| (Just(schema.clone()), vec(datum(&schema.json), 1..=16)));
    check(420, cases, |(schema, datums)| {
        let contract = compile(&schema.json);
        let avro = apache_avro::Schema::parse(schema.json)?;
        for Datum { bytes } in datums {
            prop_assert_eq!(Judge::default().judge(&contract, &bytes, NOW).violations, []);
            let value = oracle(&avro, &bytes);
            prop_assert!(value.is_some(), "apache-avro refuses the datum");
            prop_assert_eq!(oracle(&avro, &through_json(&contract, &bytes)?), value);
        }
        Ok(())
    });
}

#[test]
fn damaged_datums_get_the_answer_of_apache_avro_or_a_stricter_one() {
    // Parts of the messages for the faults that apache-avro does not check.
    const STRICTER: [&str; 9] = [
        "block size",
        "once",
        "needs an int",
        "needs a long",
        "UUID",
        "decimal",
        "midnight",
        "years",
        "limits.max_items",
    ];
    // Otherwise a damaged count could make it build millions of nulls.
    apache_avro::util::max_allocation_bytes(1 << 20);
    // The judge must then refuse as many nulls too, or it would pass a datum that apache-avro has no room for.
    let limits = Limits { max_items: 10_000, ..Limits::default() };
    let cases =
        schemas::contract().prop_flat_map(|schema| (Just(schema.clone()), vec(damaged_datum(&schema.json), 1..=60)));
    let passed = Cell::new(0);
    let refused = Cell::new(0);
    check(360, cases, |(schema, datums)| {
        let contract = compile(&schema.json);
        let avro = apache_avro::Schema::parse(schema.json)?;
        let mut judge = Judge::new(limits);
        for Datum { bytes } in datums {
            match (judge.judge(&contract, &bytes, NOW).violations.first(), oracle(&avro, &bytes)) {
                (None, value) => {
                    passed.update(|count| count + 1);
                    prop_assert!(value.is_some(), "the judge passes what apache-avro refuses");
                    prop_assert_eq!(oracle(&avro, &through_json(&contract, &bytes)?), value);
                }
                (Some(_), None) => refused.update(|count| count + 1),
                (Some(violation), Some(_)) => {
                    let is_known = STRICTER.iter().any(|part| violation.message.contains(part));
                    prop_assert!(is_known, "only the judge refuses it: {}", violation);
                }
            }
        }
        Ok(())
    });
    assert!(passed.get() > 1000 && refused.get() > 1000, "{passed:?} passed, {refused:?} refused");
}

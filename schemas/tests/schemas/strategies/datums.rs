//! Strategies for the valid datums of a schema, from a writer that shares no code with the product.

use std::fmt;

use num_bigint::BigInt;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::Union;
use serde_json::Value;
use uuid::Uuid;

use super::schemas::base_type;
use crate::support::{avro_bytes, avro_long};

const TEXTS: &[&str] = &["", "a", "b", "ab", "NaN", "YWJj", "Straße 契約 🙂", "string", "a/b~\"\\\n"];
const BYTES: &[&[u8]] = &[b"", b"a", b"abc", b"\xff\x00"];
const FLOATS: &[f32] = &[0.0, -0.0, 1.0, 0.1, 7.038531e-26, f32::MAX, f32::NAN, f32::INFINITY];
const DOUBLES: &[f64] = &[0.0, 1.0, 2.0, -1.5, 0.1, 1e300, 5e-324, f64::NAN, f64::NEG_INFINITY];

/// More items than a lowered rule searches for free, so that it charges for the search or leaves it to the interpreter.
const MANY_ITEMS: usize = 20;

/// An Avro datum. A failing case prints it in hexadecimal.
#[derive(Clone)]
pub struct Datum {
    pub bytes: Vec<u8>,
}

impl fmt::Debug for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{}", hex::encode(&self.bytes))
    }
}

pub fn datum(schema: &Value) -> impl Strategy<Value = Datum> + use<> {
    value(schema).prop_map(|bytes| Datum { bytes })
}

fn value(schema: &Value) -> BoxedStrategy<Vec<u8>> {
    if let Some(branches) = schema.as_array() {
        let branch = |(index, branch)| value(branch).prop_map(move |bytes| [avro_long(index), bytes].concat());
        return Union::new((0..).zip(branches).map(branch)).boxed();
    }
    let long = |min, max| integer(min, max).prop_map(avro_long).boxed();
    match (base_type(schema), schema["logicalType"].as_str().unwrap_or("")) {
        ("null", _) => Just(Vec::new()).boxed(),
        ("boolean", _) => any::<bool>().prop_map(|value| vec![value.into()]).boxed(),
        (_, "date") => long(-719_162, 2_932_896),
        (_, "time-millis") => long(0, 86_399_999),
        (_, "time-micros") => long(0, 86_399_999_999),
        (_, "timestamp-millis") => long(-62_135_596_800_000, 253_402_300_799_999),
        (_, "local-timestamp-micros") => long(-62_135_596_800_000_000, 253_402_300_799_999_999),
        ("int", _) => long(i32::MIN.into(), i32::MAX.into()),
        ("long", _) => long(i64::MIN, i64::MAX),
        ("float", _) => select(FLOATS).prop_map(|number| number.to_le_bytes().to_vec()).boxed(),
        ("double", _) => select(DOUBLES).prop_map(|number| number.to_le_bytes().to_vec()).boxed(),
        ("string", "uuid") => any::<u128>().prop_map(|bits| avro_bytes(Uuid::from_u128(bits).to_string())).boxed(),
        ("string", _) => select(TEXTS).prop_map(avro_bytes).boxed(),
        ("bytes", "decimal") => {
            integer(i64::MIN, i64::MAX).prop_map(|number| avro_bytes(BigInt::from(number).to_signed_bytes_be())).boxed()
        }
        ("bytes", _) => select(BYTES).prop_map(avro_bytes).boxed(),
        ("fixed", "decimal") => {
            integer(-99_999_999, 99_999_999).prop_map(|number| (number as i32).to_be_bytes().to_vec()).boxed()
        }
        ("fixed", _) => vec(any::<u8>(), schema["size"].as_u64().unwrap() as usize).boxed(),
        ("enum", _) => (0..schema["symbols"].as_array().unwrap().len() as i64).prop_map(avro_long).boxed(),
        ("record", _) => {
            let fields = schema["fields"].as_array().unwrap();
            let values: Vec<_> = fields.iter().map(|field| value(&field["type"])).collect();
            values.prop_map(|values| values.concat()).boxed()
        }
        ("array", _) => blocks(items(&schema["items"])),
        ("map", _) => blocks(
            (0..TEXTS.len(), items(&schema["values"])).prop_map(|(first_key, values)| with_keys(first_key, values)),
        ),
        (other, _) => panic!("there is no strategy for the type `{other}`"),
    }
}

/// A number in a range. Most are small, so that comparisons in rules often find them equal, or at an end of the range.
fn integer(min: i64, max: i64) -> impl Strategy<Value = i64> {
    prop_oneof![
        7 => select(&[0, 0, 1, 1, 2, 3, -1]).prop_map(move |number: i64| number.max(min)),
        2 => select(vec![min, max]),
        2 => min..=max,
    ]
}

fn items(schema: &Value) -> impl Strategy<Value = Vec<Vec<u8>>> + use<> {
    let item = value(schema);
    prop_oneof![6 => vec(item.clone(), 0..=3), 1 => vec(item, MANY_ITEMS)]
}

/// Map entries with distinct keys: those of `TEXTS` from `first_key` on, and then numbered ones.
fn with_keys(first_key: usize, values: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let entry = |(index, value)| {
        let key = TEXTS.get(first_key + index).map_or(format!("k{index}"), |key: &&str| key.to_string());
        [avro_bytes(key), value].concat()
    };
    values.into_iter().enumerate().map(entry).collect()
}

/// The items in one block or in several. A block may declare its size, which a negative count announces.
fn blocks(items: impl Strategy<Value = Vec<Vec<u8>>> + 'static) -> BoxedStrategy<Vec<u8>> {
    let items_per_block = select(&[MANY_ITEMS, MANY_ITEMS, 2]);
    // The blocks take these flags in turn.
    let declares_size = vec(proptest::bool::weighted(0.25), 1..=3);
    let write = |(items, items_per_block, declares_size): (Vec<Vec<u8>>, usize, Vec<bool>)| {
        let mut out = Vec::new();
        for (block, declares_size) in items.chunks(items_per_block).zip(declares_size.into_iter().cycle()) {
            let count = block.len() as i64;
            if declares_size {
                out.extend(avro_long(-count));
                out.extend(avro_bytes(block.concat()));
            } else {
                out.extend(avro_long(count));
                out.extend(block.concat());
            }
        }
        out.push(0);
        out
    };
    (items, items_per_block, declares_size).prop_map(write).boxed()
}

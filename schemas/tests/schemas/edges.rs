//! The edges of the logical types and of the limits, in the binary form.

use dropgate_schemas::{Code, Judge, Limits, MAX_VIOLATIONS};
use num_bigint::BigInt;
use serde_json::json;

use crate::support::*;

#[test]
fn a_decimal_passes_exactly_up_to_its_precision_however_it_is_padded() {
    for precision in [1, 2, 3, 5, 19, 38, 77] {
        let contract = with_x(json!({"type": "bytes", "logicalType": "decimal", "precision": precision}), &[]);
        let limit = BigInt::from(10).pow(precision);
        for (value, passes) in
            [(&limit - 1, true), (limit.clone(), false), (&limit * 300, false), (&limit / 300, true), (1.into(), true)]
        {
            for (value, padding) in [(value.clone(), 0), (value.clone(), 3), (-&value, 0), (-value, 3)] {
                let sign = if value < BigInt::ZERO { 0xff } else { 0 };
                let datum = avro_bytes([vec![sign; padding], value.to_signed_bytes_be()].concat());
                assert_eq!(
                    Judge::default().judge(&contract, &datum, NOW).passed(),
                    passes,
                    "{value} in {precision} digits"
                );
            }
        }
    }
}

#[test]
fn times_pass_exactly_within_their_range() {
    for (base, name, first, last) in [
        ("int", "date", -719_162, 2_932_896),
        ("int", "time-millis", 0, 86_399_999),
        ("long", "time-micros", 0, 86_399_999_999),
        ("long", "timestamp-millis", -62_135_596_800_000, 253_402_300_799_999),
    ] {
        let contract = with_x(json!({"type": "array", "items": {"type": base, "logicalType": name}}), &[]);
        let datum = [4, first - 1, first, last, last + 1, 0].map(avro_long).concat();
        let found = Judge::default().judge(&contract, &datum, NOW).violations;
        assert_eq!(
            Vec::from_iter(found.iter().map(|one| (one.code, one.path.as_str()))),
            [(Code::InvalidValue, "/x/0"), (Code::InvalidValue, "/x/3")]
        );
    }
}

#[test]
fn each_limit_lets_through_exactly_what_it_names() {
    let contract = with_x(json!({"type": "array", "items": {"type": "array", "items": "int"}}), &[]);
    let datum = encode(&contract, r#"{"x": [[1, 2], [3]]}"#).unwrap();
    let exact = Limits { max_bytes: 9, max_depth: 3, max_items: 5, max_rule_steps: 1 };
    let code = |limits| Judge::new(limits).judge(&contract, &datum, NOW).violations.pop().map(|found| found.code);
    assert_eq!(code(exact), None);
    for limits in [Limits { max_bytes: 8, ..exact }, Limits { max_depth: 2, ..exact }, Limits { max_items: 4, ..exact }]
    {
        assert_eq!(code(limits), Some(Code::LimitExceeded), "{limits:?}");
    }
}

#[test]
fn unchecked_big_decimals_do_not_hide_a_later_invalid_value_from_a_reader() {
    let fields = json!([
        {"name": "amounts", "type": {"type": "array", "items": {"type": "bytes", "logicalType": "big-decimal"}}},
        {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
    ]);
    let contract = compile(&schema(fields, &[]));
    let broken_amounts =
        [avro_long(MAX_VIOLATIONS as i64), avro_bytes("").repeat(MAX_VIOLATIONS), avro_long(0)].concat();
    let datum = [broken_amounts, avro_bytes("not a UUID")].concat();

    let mut judge = Judge::default();
    let violations = judge.decode(&contract.schema, &datum).err().expect("the UUID is refused");
    assert_eq!(Vec::from_iter(violations.iter().map(|violation| &violation.path)), ["/id"]);
    assert!(judge.decode_leniently(&contract.schema, &datum).is_ok());
}

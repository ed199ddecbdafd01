//! Generated Rust, held to contracts that have every type and the most awkward names.
#![cfg(test)]

mod misuse;

use dropgate_schemas::binding::body_to_json;
use dropgate_schemas::typed::{self, Body, to_json};
use dropgate_schemas::{Code, Json, Judge};
use serde_json::{Value, json};

include!(concat!(env!("OUT_DIR"), "/contracts.rs"));

/// The datum that the door would make of it, as text that names every branch.
fn shown<T: Body>(body: &T) -> String {
    body_to_json(T::contract(), &to_json(body).unwrap()).unwrap()
}

fn round_trip<T: Body>(written: &Value) {
    let typed = T::parse(&written.to_string()).unwrap();
    let mut judge = Judge::default();
    let text = shown(&typed);
    let through_type = Json::parse(text.as_bytes(), &Default::default()).unwrap();
    let [wanted, got] = [written.into(), through_type].map(|json| judge.judge_body(T::contract(), &json).unwrap());
    assert_eq!(wanted, got, "{written}");
    // serde_json writes NaN as null.
    if !written.to_string().contains("NaN") {
        let text = serde_json::to_string(&typed).unwrap();
        assert_eq!(
            [shown(&T::parse(&text).unwrap()), shown(&serde_json::from_str::<T>(&text).unwrap())],
            [shown(&typed), shown(&typed)]
        );
    }
}

#[test]
fn every_value_and_branch_survives_its_generated_type() {
    for line in include_str!("../samples.jsonl").lines() {
        let sample: Value = serde_json::from_str(line).unwrap();
        match sample["contract"].as_str().unwrap() {
            "scalars.v1" => round_trip::<Scalars>(&sample["body"]),
            "unions.v1" => round_trip::<Unions>(&sample["body"]),
            "awkward-names.v1" => round_trip::<AwkwardNamesV1>(&sample["body"]),
            _ => round_trip::<AwkwardNames>(&sample["body"]),
        }
    }
}

#[test]
fn labels_json_values_and_a_named_tag_survive_their_generated_type() {
    let details = json!({"large": u64::MAX, "none": null, "text": "[]"});
    let event = json!({"note": {"string": [1.5]}, "type": "order.placed"});
    let written = json!({"form": "a \"b\" \\", "größe": null, "details": details, "event": event});
    round_trip::<Spellings>(&written);
    let typed = Spellings::parse(&written.to_string()).unwrap();
    assert_eq!(serde_json::to_value(&typed).unwrap(), written);
    assert!(matches!(typed.event, Some(SpellingsEvent::Placed(_))));
    assert_eq!(Spellings::new(), Spellings::parse(r#"{"form": "10-K", "größe": {"a": [1]}}"#).unwrap());
}

#[test]
fn the_defaults_in_code_are_the_contracts() {
    assert_eq!(Scalars::new(), Scalars::parse("{}").unwrap());
    assert_eq!(AwkwardNamesV1::new("t".into()), AwkwardNamesV1::parse(r#"{"type": "t"}"#).unwrap());
    let unions = Unions::new(UnionsTwins::Credit(Credit { amount: 1 }));
    assert_eq!(unions, Unions::parse(r#"{"twins": {"trial.Credit": {"amount": 1}}}"#).unwrap());
    assert_eq!(Scalars::new().price.0, "12.50");
    assert_eq!(Scalars::new().mood, Mood::Calm_);
}

#[test]
fn a_clock_is_cut_to_its_unit_and_a_decimal_never() {
    let at: typed::Timestamp = "1969-12-31T23:59:59.123456789Z".parse().unwrap();
    assert!(shown(&Scalars { at, ..Scalars::new() }).contains("1969-12-31T23:59:59.123Z"));
    let priced = to_json(&Scalars { price: typed::Decimal("0.125".into()), ..Scalars::new() }).unwrap();
    assert_eq!(body_to_json(Scalars::contract(), &priced).unwrap_err()[0].path, "/price");
}

#[test]
fn parse_takes_a_models_text_and_names_all_that_is_wrong() {
    let fenced = "Here you are:\r\n```json\r\n{\"text\": \"``` whose\"}\r\n```\r\nAnything else?";
    assert_eq!(Scalars::parse(fenced).unwrap().text, "``` whose");
    assert!(Scalars::parse(r#"{"text": "whose"}"#).is_ok(), "that rule needs the stamp, so it is the door's");
    let faults = |text: &str| {
        let violations = Scalars::parse(text).unwrap_err().violations;
        violations.into_iter().map(|found| (found.code, found.path)).collect::<Vec<_>>()
    };
    assert_eq!(faults(r#"{"date": 2026}"#), [(Code::InvalidValue, "/date".into())]);
    assert_eq!(Scalars::parse(r#"<think>{"text": "a"}?</think> So: {"text": "b"}."#).unwrap().text, "b");
    assert_eq!(faults(r#"{"small": 7}"#), [(Code::RuleFailed, "".into())]);
    assert_eq!(faults("```\n{}\n```\n```\n{}\n```"), [(Code::Malformed, "".into())], "two blocks are ambiguous");
    assert_eq!(
        faults(&json!({"flag": "yes", "txet": "", "stamp": {}}).to_string()),
        [
            (Code::InvalidValue, "/flag".into()),
            (Code::UnknownField, "/stamp".into()),
            (Code::UnknownField, "/txet".into())
        ]
    );
}

#[test]
fn an_answer_to_the_strict_schema_has_its_maps_as_arrays() {
    let answer = json!({"twins": {"trial.Credit": {"amount": 1}}, "nested": [{"key": "map", "value": []}]});
    let nested = Unions::parse_strict(&answer.to_string()).unwrap().nested.unwrap();
    assert_eq!(Vec::from_iter(nested.keys()), ["map"]);
    assert_eq!(Unions::parse(&answer.to_string()).unwrap_err().violations[0].path, "/nested");
}

//! CEL rules: their type check, their results and their step budget.

use dropgate_schemas::{Code, Contract, Judge, Limits, MAX_VIOLATIONS};
use serde_json::{Value, json};

use crate::support::*;

fn fields() -> Value {
    json!([
        {"name": "n", "type": "int"},
        {"name": "text", "type": "string"},
        {"name": "maybe", "type": ["null", {"type": "record", "name": "Inner", "fields": [{"name": "id", "type": ["null", "int"]}]}]},
        {"name": "list", "type": {"type": "array", "items": "int"}},
        {"name": "map", "type": {"type": "map", "values": "int"}},
        {"name": "status", "type": {"type": "enum", "name": "Status", "symbols": ["complete", "blocked"]}},
        {"name": "day", "type": {"type": "int", "logicalType": "date"}},
        {"name": "time", "type": {"type": "int", "logicalType": "time-millis"}},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}}
    ])
}

fn record() -> Value {
    json!({"n": 3, "text": "Straße", "maybe": null, "list": [1, 2, 3], "map": {"c": 3, "a": 1, "b": 2}, "status": "blocked",
           "day": "2026-01-31", "time": "14:30:00", "price": "99.99"})
}

#[test]
fn valid_cel_beyond_the_lowered_forms_loads_and_runs() {
    let true_rules = [
        "this.list.map(i, i * 2) == [2, 4, 6]",
        "this.list.filter(i, i > 1).size() == 2",
        "this.list.exists_one(i, i == 2)",
        "this.map.map(k, k) == ['a', 'b', 'c']",
        "{'a': 1, 'b': 2, 'c': 3} == this.map",
        "-this.n == -3",
        "uint(this.n) == 3u",
        "string(this.n) + 'x' == '3x'",
        "type(this.n) == int",
        "type(this.day) == google.protobuf.Timestamp",
        "dyn(this.n) != 'x'",
        "this.day.getFullYear() == 2026",
        "this.time == duration('14h30m')",
        "this.price <= 99.99 && this.price > 99",
        "this.text.matches('^S' + 't')",
        "matches(this.text, 'ß') && [1].size() == 1",
        "this.text.lowerAscii().startsWith('str')",
        "math.greatest(this.list) == 3",
        "sets.contains(this.list, [1])",
        "[1, 1.0, 'a', [2], [2]].distinct() == [1, 'a', [2]] && ['b', 1, 'b', 1, '1'].distinct() == ['b', 1, '1']",
        "this.text.replace('S', 'x'.replace('x', 's')).indexOf('t') == ['a', 'b'].join('').lastIndexOf('b')",
        "cel.bind(twice, this.n * 2, twice + twice == 12)",
        "this.map[?'z'].orValue(7) == 7",
        "!has(this.maybe) && !has(this.maybe.id) && [1] != []",
        "this['n'] == 3",
        "'n' in this",
        "this.maybe.id > 0 || true",
        "this.list.all(this, this > 0)",
        "this.list.all(stamp, [stamp] != [])",
        "[].all(x, x > 0)",
        "record.timestamp > this.day",
        "(this.list + [4]).all(i, i in [1, 2, 3, 4])",
        "this.n in this.list",
        "b'a' + b'b' == b'ab'",
        "this.list.map(i, {'v': i}).all(m, m.v > 0)",
        "this.maybe == null ? true : this.maybe.id == 1",
        "1 / 0 == 1 || true",
    ];
    for check in true_rules {
        assert_eq!(faults(&compile(&schema(fields(), &[check])), &record()), [""; 0], "{check}");
        assert_eq!(
            faults(&compile(&schema(fields(), &[&format!("!({check})")])), &record()),
            ["rule_failed "],
            "{check}"
        );
    }
}

#[test]
fn a_rule_that_can_never_work_is_refused_at_load_with_its_cause() {
    let deep = format!("{}1 > 0", "this.n + ".repeat(200));
    for (check, cause) in [
        ("this.txet != ''", "did you mean `text`?"),
        ("text != ''", "did you mean `this.text`?"),
        ("this.maybe.di > 0", "did you mean `id`?"),
        ("this.list.map(i, this.maybe).all(m, m.di > 0)", "did you mean `id`?"),
        ("record.timestmp > this.day", "did you mean `timestamp`?"),
        ("stamp.agent != ''", "`stamp` is not known"),
        ("this.n == '3'", "`==` does not apply to int and string"),
        ("this.n != null", "`!=` does not apply to int and null"),
        ("this.n + 1.5 > 0", "`+` does not apply to int and double"),
        ("this.day > 0", "`>` does not apply to timestamp and int"),
        ("this.list.all(i, i)", "does not apply to bool and int"),
        ("'a' in this.list", "`in` does not apply to string and list"),
        ("size(this.n) > 0", "`size` does not apply to int"),
        ("this.text.startswith('a')", "did you mean `startsWith`?"),
        ("this.status == 'compelte'", "did you mean `complete`?"),
        ("this.status in ['blocked', 'done']", "'done' is none of the enum's symbols"),
        ("this.text.matches('[a-')", "the pattern is not valid"),
        ("this.time < duration('5 minutes')", "'5 minutes' is not a duration"),
        ("this.n", "must give true or false"),
        ("this.n >", "is not valid CEL"),
        (&deep, "CEL"),
    ] {
        let error =
            Contract::from_text("case.v1.avsc", &schema(fields(), &[check]).to_string()).unwrap_err().to_string();
        assert!(error.contains(cause) || check == deep && error.contains("nested more than"), "{check}: {error}");
    }
}

#[test]
fn the_rules_of_the_reference_contracts_are_all_lowered() {
    assert_eq!(reference().iter().flat_map(|contract| contract.interpreted_rules()).count(), 0);
}

#[test]
fn an_error_in_a_rule_quotes_no_value() {
    let contract = with_x(json!("string"), &["int(this.x) > 0", "{'a': 1}[this.x] == 1", "'a'.matches(this.x)"]);
    let found = verdict(&contract, &json!({"x": "(hunter2"})).violations;
    assert!(
        found.len() == 3 && found.iter().all(|one| one.code == Code::RuleError && !one.message.contains("hunter2")),
        "{found:?}"
    );
}

#[test]
fn lowered_and_interpreted_rules_stop_at_the_same_budget() {
    for check in ["this.x.all(a, this.x.all(b, a + b >= 0))", "this.x.all(a, a in this.x)"] {
        let load = || with_x(json!({"type": "array", "items": "int"}), &[check, check]);
        for contract in [load(), load().interpreted()] {
            let mut judge = Judge::new(Limits { max_rule_steps: 10_000, ..Limits::default() });
            let mut codes = |items: i32| {
                let datum = encode(&contract, &json!({"x": Vec::from_iter(0..items)}).to_string()).unwrap();
                codes_of(&judge.judge(&contract, &datum, NOW).violations)
            };
            assert_eq!(codes(60), []);
            // Either rule alone would fit, but they share the record's budget.
            assert_eq!(codes(80), [Code::LimitExceeded]);
        }
    }
}

#[test]
fn scanning_one_long_text_for_each_item_is_past_the_budget() {
    let fields =
        json!([{"name": "text", "type": "string"}, {"name": "words", "type": {"type": "array", "items": "string"}}]);
    for check in [
        "this.words.all(w, !this.text.contains(w))",
        "this.words.all(w, !this.text.matches('b'))",
        "this.words.all(w, this.text + w != '')",
    ] {
        let load = || compile(&schema(fields.clone(), &[check]));
        for contract in [load(), load().interpreted()] {
            let datum =
                encode(&contract, &json!({"text": "a".repeat(256_000), "words": vec!["b"; 20]}).to_string()).unwrap();
            let codes = |max_rule_steps| {
                let mut judge = Judge::new(Limits { max_rule_steps, ..Limits::default() });
                codes_of(&judge.judge(&contract, &datum, NOW).violations)
            };
            assert_eq!(codes(22_000), [], "{check}");
            assert_eq!(codes(19_000), [Code::LimitExceeded], "{check}");
        }
    }
}

#[test]
fn a_warning_marks_a_record_but_never_refuses_it() {
    let mut schema = schema(json!([{"name": "x", "type": "int"}]), &["this.x > 0", "1 / this.x > 0", "this.x == 0"]);
    schema["rules"][0]["mode"] = json!("warn");
    schema["rules"][1]["mode"] = json!("warn");
    let verdict = verdict(&compile(&schema), &json!({"x": 0}));
    assert!(verdict.passed());
    assert_eq!(codes_of(&verdict.warnings), [Code::RuleFailed, Code::RuleError]);
}

#[test]
fn rules_run_on_every_instance_and_the_list_of_violations_is_capped() {
    let item = json!({"type": "record", "name": "Item", "fields": [{"name": "n", "type": "int"}],
                      "rules": [{"name": "positive", "check": "this.n > 0", "message": "m"}]});
    let contract = with_x(json!({"type": "map", "values": {"type": "array", "items": item}}), &[]);
    assert_eq!(
        faults(&contract, &json!({"x": {"a": [{"n": 1}], "b/~": [{"n": 1}, {"n": 0}]}})),
        ["rule_failed /x/b~1~0/1"]
    );
    assert_eq!(faults(&contract, &json!({"x": {"a": vec![json!({"n": 0}); 50]}})).len(), MAX_VIOLATIONS);
}

#[test]
fn a_float_is_the_number_that_was_written() {
    for (check, written, holds) in
        [("this.x <= 0.1", 0.1, true), ("this.x >= 0.7", 0.7, true), ("this.x <= 0.1", 0.100001, false)]
    {
        for contract in [with_x(json!("float"), &[check]), with_x(json!("float"), &[check]).interpreted()] {
            assert_eq!(verdict(&contract, &json!({"x": written})).passed(), holds, "{check}");
        }
    }
}

#[test]
fn no_function_takes_quadratic_time_within_the_budget() {
    let fields = json!([{"name": "text", "type": "string"}, {"name": "list", "type": {"type": "array", "items": "int"}},
        {"name": "reals", "type": {"type": "array", "items": "double"}}]);
    let numbers = Vec::from_iter(0..1000);
    let record = json!({"text": "a".repeat(4000), "list": numbers, "reals": numbers}).to_string();
    let codes = |check: &str| {
        let contract = compile(&schema(fields.clone(), &[check]));
        let datum = encode(&contract, &record).unwrap();
        let mut judge = Judge::new(Limits { max_rule_steps: 10_000, ..Limits::default() });
        codes_of(&judge.judge(&contract, &datum, NOW).violations)
    };
    for check in [
        "this.reals.distinct() != []",
        "sets.contains(this.list, this.list)",
        "sets.equivalent(this.list, this.list)",
        "sets.intersects(this.list, this.list)",
        "this.text.indexOf(this.text) == 0",
        "this.text.lastIndexOf(this.text) == 0",
        "this.text.replace('a', this.text) != ''",
        "this.list.map(i, 'x').join(this.text) != ''",
        "this.list.all(i, this.list.reverse() != [])",
        "this.list.all(i, this.list + [i] != [])",
    ] {
        assert_eq!(codes(check), [Code::LimitExceeded], "{check}");
    }
    for check in
        ["this.list.distinct() == this.list", "sets.contains(this.list, [1])", "this.list.all(i, -i < size(this.list))"]
    {
        assert_eq!(codes(check), [], "{check}");
    }
}

#[test]
fn a_long_text_that_a_rule_binds_for_each_item_costs_steps() {
    let rules = json!([{"name": "r", "check": "[stamp.text] != []", "message": "m"}]);
    let item = json!({"type": "record", "name": "Item", "fields": [], "rules": rules});
    let stamp = json!({"type": "record", "name": "Stamp", "fields": [{"name": "text", "type": "string"}]});
    let fields = json!([{"name": "stamp", "type": stamp}, {"name": "items", "type": {"type": "array", "items": item}}]);
    let contract = compile(&json!({"type": "record", "name": "Case", "fields": fields}));
    let datum =
        encode(&contract, &json!({"stamp": {"text": "a".repeat(256_000)}, "items": vec![json!({}); 20]}).to_string());
    let mut judge = Judge::new(Limits { max_rule_steps: 10_000, ..Limits::default() });
    assert_eq!(judge.judge(&contract, &datum.unwrap(), NOW).violations[0].code, Code::LimitExceeded);
}

#[test]
fn a_decimals_padding_is_stripped_before_rules_read_it() {
    let contract =
        with_x(json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}), &["this.x == 1.28"]);
    let datum = avro_bytes([&[0; 49][..], &[0x80]].concat());
    let mut judge = Judge::default();
    assert!(judge.judge(&contract, &datum, NOW).passed());
    let decoded = judge.decode(&contract.schema, &datum).unwrap();
    assert_eq!(decoded.bytes(decoded.field(0, 0)), [0, 0x80]);
}

fn with_cards(check: &str) -> dropgate_schemas::Contract {
    let card = json!({"type": "record", "name": "Card", "fields": [{"name": "score", "type": ["null", "double"]}]});
    let fields = json!([
        {"name": "low", "type": "int", "default": 2},
        {"name": "high", "type": ["null", "int"], "default": null},
        {"name": "best", "type": ["null", card], "default": null},
        {"name": "cards", "type": {"type": "array", "items": "Card"}, "default": []},
        {"name": "secret", "type": "Card", "default": {"score": null}, "sensitive": true},
        {"name": "scores", "type": {"type": "map", "values": "int"}, "default": {}}]);
    compile(&schema(fields, &[check]))
}

#[test]
fn a_broken_rule_points_at_the_fields_that_it_read() {
    let drop = json!({"high": 1, "best": {"score": 9.0}, "cards": [{"score": 9.0}], "scores": {"a": 1}});
    for (check, fields) in [
        ("this.low < this.high && this.low > 0", &["/low", "/high"][..]),
        ("this.best.score < 1.0", &["/best/score"]),
        ("this['best']['score'] < 1.0", &["/best/score"]),
        ("cel.bind(card, this.best, card.score < 1.0)", &["/best/score"]),
        ("this.cards.all(card, card.score < 1.0)", &["/cards"]),
        ("this.cards.all(this, this.score < 1.0)", &["/cards"]),
        ("this.scores.a > this.low", &["/scores", "/low"]),
        ("has(this.secret.score)", &["/secret"]),
        ("record.timestamp < timestamp('2000-01-01T00:00:00Z')", &[]),
    ] {
        let violation = &verdict(&with_cards(check), &drop).violations[0];
        assert_eq!((violation.code, &*violation.path), (Code::RuleFailed, ""), "{check}");
        assert_eq!(violation.fields, fields, "{check}");
    }
    let violation = &verdict(&with_cards("this.low < this.high"), &drop).violations[0];
    assert_eq!(violation.to_string(), "rule_failed (r0) at /low, /high: m");
}

#[test]
fn a_rule_that_meets_a_null_names_the_field() {
    for (check, cause) in [
        ("this.low < this.high", "`high` is null"),
        ("this.best.score < 1.0", "`best` is null"),
        ("has(this.best) || this.high > 0", "`high` is null"),
        ("this.cards.all(card, card.score < 1.0)", "`score` is null"),
        ("size(string(this.high + 1)) > 0", "`high` is null"),
    ] {
        let violation =
            &verdict(&with_cards(check), &json!({"cards": [{"score": 0.0}, {"score": null}]})).violations[0];
        assert_eq!(violation.message, format!("m (the rule could not be evaluated: {cause})"), "{check}");
    }
}

#[test]
fn a_loop_may_have_an_index_or_a_key_beside_its_value() {
    let drop = json!({"cards": [{"score": 0.0}, {"score": 1.0}], "scores": {"d": 4, "b": 2, "c": 3, "a": 1, "e": 5}});
    for (check, holds, is_lowered) in [
        ("this.cards.all(index, card, card.score == index)", true, true),
        ("this.cards.exists(index, card, index == 1 && card.score == 0.0)", false, true),
        ("this.scores.all(key, value, size(key) == 1 && value == this.scores[key])", true, true),
        ("this.scores.exists(key, value, key == 'b' && value == 3)", false, true),
        ("this.scores.all(key, value, this.cards.exists(card, card.score <= value))", true, true),
        ("this.scores.all(a, b, this.scores.exists(c, d, a == c && b == d))", true, false),
        ("this.scores.existsOne(key, value, value > 4)", true, false),
        ("this.scores.transformList(key, value, value) == [1, 2, 3, 4, 5]", true, false),
        ("this.scores.transformMap(key, value, value > 4, value * 2) == {'e': 10}", true, false),
        ("this.scores.transformMapEntry(key, value, {value: key})[2] == 'b'", true, false),
    ] {
        let contract = with_cards(check);
        assert_eq!(contract.interpreted_rules().count() == 0, is_lowered, "{check}");
        let expected = if holds { &[][..] } else { &[Code::RuleFailed] };
        assert_eq!(codes_of(&verdict(&contract, &drop).violations), expected, "{check}");
        assert_eq!(codes_of(&verdict(&contract.interpreted(), &drop).violations), expected, "{check}");
    }
    let fields = json!([{"name": "x", "type": {"type": "map", "values": "int"}}]);
    let mistyped = schema(fields, &["this.x.all(key, value, key > 0)"]).to_string();
    let error = dropgate_schemas::Contract::from_text("case.v1.avsc", &mistyped).unwrap_err().to_string();
    assert!(error.contains("does not apply to string and int"), "{error}");
}

//! Lowered rules, compared with the interpreter on random schemas, rules and datums.

use std::cell::RefCell;
use std::collections::BTreeMap;

use dropgate_schemas::{Code, Contract, Judge};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use crate::strategies::{check, datums, rules, schemas};
use crate::support::NOW;

#[test]
fn lowered_rules_agree_with_the_interpreter() {
    let cases = schemas::contract().prop_flat_map(|schema| {
        let rules = vec(rules::rule(&schema.json), 1..20);
        let datums = vec(datums::datum(&schema.json), 1..20);
        (Just(schema), rules, datums)
    });
    let outcomes = RefCell::new(BTreeMap::new());
    check(310, cases, |(mut schema, rules, datums)| {
        let mut judge = Judge::default();
        for rule in rules {
            schema.json["rules"] = json!([{"name": "r", "check": rule, "message": "m"}]);
            let load = || Contract::from_text("case.v1.avsc", &schema.json.to_string());
            // Some rules fail the type check, and some have no lowered form. The counts below show that enough remain.
            let Some(lowered) = load().ok().filter(|contract| contract.interpreted_rules().count() == 0) else {
                continue;
            };
            let interpreted = load()?.interpreted();
            for datum in &datums {
                let verdict = judge.judge(&lowered, &datum.bytes, NOW);
                prop_assert_eq!(&verdict, &judge.judge(&interpreted, &datum.bytes, NOW), "{}", rule);
                let outcome = verdict.violations.first().map(|violation| violation.code);
                *outcomes.borrow_mut().entry(outcome).or_insert(0) += 1;
            }
        }
        Ok(())
    });
    let outcomes = outcomes.into_inner();
    assert_eq!(Vec::from_iter(outcomes.keys().copied()), [None, Some(Code::RuleFailed), Some(Code::RuleError)]);
    assert!(outcomes.values().all(|count| *count > 1000), "{outcomes:?}");
}

//! Finds the rule that a violation is about. A violation has only the rule's name, which several records may use.

use jsonptr::Pointer;

use crate::avro::plan::{Node, NodeId, Plan, ROOT, Record};
use crate::{Contract, Stated, Violation};

/// A rule, with the record type that carries it.
#[derive(Clone, Copy, Debug)]
pub struct RuleOnRecord<'c> {
    pub record: &'c Record,
    pub rule: &'c Stated,
    node: NodeId,
}

impl Contract {
    /// The rule that gave a violation. Rules of one name are told apart by its path, its message and its fields.
    pub fn rule_of(&self, violation: &Violation) -> Option<RuleOnRecord<'_>> {
        let name = violation.rule.as_ref()?;
        let plan = &self.schema.plan;
        let all = plan
            .records()
            .flat_map(|(node, record)| self.rules.stated(node).map(move |rule| RuleOnRecord { record, rule, node }));
        let mut candidates = Vec::from_iter(all.filter(|candidate| candidate.rule.name == *name));
        if candidates.len() > 1 {
            let at_path = types_at(plan, &violation.path);
            narrow(&mut candidates, |candidate| at_path.contains(&candidate.node));
            narrow(&mut candidates, |candidate| violation.message == candidate.rule.message);
            // The message of a rule that could not be evaluated goes on with the cause.
            narrow(&mut candidates, |candidate| violation.message.starts_with(&candidate.rule.message));
            narrow(&mut candidates, |candidate| has_fields_read(candidate.record, violation));
        }
        candidates.first().copied()
    }
}

/// Keeps those that fit, unless none does.
fn narrow<T>(candidates: &mut Vec<T>, fits: impl Fn(&T) -> bool) {
    if candidates.iter().any(&fits) {
        candidates.retain(fits);
    }
}

/// The types that the value at a path can have.
fn types_at(plan: &Plan, path: &str) -> Vec<NodeId> {
    let Ok(path) = Pointer::parse(path) else { return Vec::new() };
    let mut types = vec![ROOT];
    for token in path.tokens() {
        let inside = types.iter().filter_map(|outer| match plan.node(*outer) {
            Node::Array(inner) | Node::Map(inner) => Some(inner),
            Node::Record(record) => Some(&record.fields[record.position(&token.decoded())?].node),
            _ => None,
        });
        types = inside.flat_map(|inner| plan.branches(inner)).copied().collect();
        types.sort_unstable();
        types.dedup();
    }
    types
}

fn has_fields_read(record: &Record, violation: &Violation) -> bool {
    let own = violation.fields.iter().filter_map(|field| field.strip_prefix(&violation.path)?.split('/').nth(1));
    own.into_iter().all(|name| record.position(name).is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{Contract, Json, Judge};

    #[test]
    fn rules_of_one_name_are_told_apart_by_path_and_by_the_fields_that_they_read() {
        let record = |name: &str, field: &str| {
            let rule = json!({"name": "positive", "check": format!("this.{field} > 0"), "message": "too small"});
            json!({"type": "record", "name": name, "fields": [{"name": field, "type": "int"}], "rules": [rule]})
        };
        let fields = json!([
            {"name": "lines", "type": {"type": "array", "items": record("Line", "count")}},
            {"name": "payment", "type": [record("Card", "digits"), record("Cash", "notes")]},
        ]);
        let schema = json!({"type": "record", "name": "Order", "stamped": false, "fields": fields});
        let contract = Contract::from_text("order.v1.avsc", &schema.to_string()).unwrap();
        let records_of_broken_rules = |order: Value| {
            let mut judge = Judge::default();
            let datum = judge.encode(&contract, &Json::from(&order)).unwrap();
            let violations = judge.judge(&contract, &datum, 0).violations;
            Vec::from_iter(violations.iter().map(|found| contract.rule_of(found).unwrap().record.name.clone()))
        };
        let order = json!({"lines": [{"count": 0}], "payment": {"Cash": {"notes": 0}}});
        assert_eq!(records_of_broken_rules(order), ["Line", "Cash"]);
        assert_eq!(records_of_broken_rules(json!({"lines": [], "payment": {"Card": {"digits": 0}}})), ["Card"]);
    }
}

//! A route's contracts, with their rules and counts.

use dropgate_gate::Counts;
use dropgate_schemas::Contract;
use serde_json::{Value, json};

use super::query::Query;
use crate::error::ApiError;
use crate::state::AppState;

pub(super) fn get(state: &AppState, query: &Query) -> Result<Value, ApiError> {
    let admin = query.admin(state)?;
    let counts = state.monitor.counts().remove(&admin.route().name).unwrap_or_default();
    let contracts = admin.project().contracts_of(admin.route());
    Ok(json!({
        "contracts": Value::from_iter(contracts.iter().map(|contract| describe(contract, &counts))),
        "hits": Vec::from_iter(&counts.hits),
    }))
}

fn describe(contract: &Contract, counts: &Counts) -> Value {
    let rules = contract.stated_rules().map(|(record, rule)| {
        json!({"record": record, "name": rule.name, "check": rule.check, "message": rule.message, "mode": rule.mode})
    });
    json!({
        "name": contract.name,
        "version": contract.version,
        "retired": contract.retired,
        "stamped": contract.stamp().is_some(),
        "reply": contract.reply,
        "doc": contract.schema.plain_avro()["doc"],
        "records": counts.records.get(&(contract.name.clone(), Some(contract.version))).copied().unwrap_or_default(),
        "rules": Value::from_iter(rules),
    })
}

use dropgate_schemas::{Contract, Stated};
use serde_json::{Value, json};

use super::{Answer, Query};
use crate::state::AppState;

pub(super) fn get(state: &AppState, query: &Query) -> Answer {
    let admin = query.admin(state)?;
    let counts = state.monitor.counts().remove(&admin.route.name).unwrap_or_default();
    let describe = |contract: &Contract| {
        let rule = |(record, rule): (&str, &Stated)| json!({"record": record, "name": rule.name, "check": rule.check, "message": rule.message, "mode": rule.mode});
        json!({
            "name": contract.name,
            "version": contract.version,
            "retired": contract.retired,
            "stamped": contract.stamp().is_some(),
            "reply": contract.reply,
            "doc": contract.schema.plain_avro()["doc"],
            "records": counts.records.get(&(contract.name.clone(), Some(contract.version))).copied().unwrap_or_default(),
            "rules": Value::from_iter(contract.stated_rules().map(rule)),
        })
    };
    Ok(json!({
        "contracts": Value::from_iter(admin.project.contracts_of(&admin.route).iter().map(|contract| describe(contract))),
        "hits": Vec::from_iter(&counts.hits),
    }))
}

use dropgate_schemas::{Contract, Stated};
use serde_json::{Value, json};

use super::{Answer, Query};
use crate::office::AppState;

pub(super) fn get(office: &AppState, query: &Query) -> Answer {
    let desk = query.desk(office)?;
    let counts = office.monitor.counts().remove(&desk.route.name).unwrap_or_default();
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
        "contracts": Value::from_iter(desk.project.contracts_of(&desk.route).iter().map(|contract| describe(contract))),
        "hits": Vec::from_iter(&counts.hits),
    }))
}

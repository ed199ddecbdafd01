//! Keeping what was added to a contract by hand when its schema is imported again.

use serde_json::Value;

use super::cleanup::definition;
use crate::Contract;

/// The start of the names of the rules that an import writes. The next import writes them anew.
pub(crate) const IMPORTED_RULE: &str = "imported:";

/// Copies the earlier contract's `reply`, rules and `sensitive` marks to the records and fields of the same names.
pub(super) fn inherit(earlier: &Contract, json: &mut Value) {
    if let Some(reply) = &earlier.reply {
        json["reply"] = reply.as_str().into();
    }
    for (_, record) in earlier.schema.plan.records() {
        let Some(written) = definition(json, "", &record.name) else { continue };
        for field in written.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten() {
            let aliases = field["aliases"].as_array().into_iter().flatten();
            let mut names = std::iter::once(&field["name"]).chain(aliases).filter_map(Value::as_str);
            if names.any(|name| record.position(name).is_some_and(|position| record.fields[position].sensitive)) {
                field["sensitive"] = true.into();
            }
        }
        let mut rules = written.get("rules").and_then(Value::as_array).cloned().unwrap_or_default();
        for rule in record.written_rules() {
            let is_imported = rule["name"].as_str().is_some_and(|name| name.starts_with(IMPORTED_RULE));
            if !is_imported && rules.iter().all(|own| own["name"] != rule["name"]) {
                rules.push(rule.clone());
            }
        }
        if !rules.is_empty() {
            written.insert("rules".into(), rules.into());
        }
    }
}

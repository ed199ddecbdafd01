//! Keeping what was added to a contract by hand when its schema is imported again.

use serde_json::{Map, Value, json};

use super::cleanup::definition;
use crate::Contract;
use crate::avro::imports::definitions;

/// The start of the names of the rules that an import writes. The next import writes them anew.
pub(crate) const IMPORTED_RULE: &str = "imported:";

/// Copies the earlier contract's `reply`, rules and `sensitive` marks to the records and fields of the same names.
///
/// `notes` gets a line for each that has no such place. The types in `imports` have their own.
pub(super) fn inherit(earlier: &Contract, json: &mut Value, imports: &[Value], notes: &mut Vec<String>) {
    if let Some(reply) = &earlier.reply {
        json["reply"] = reply.as_str().into();
    }
    let plan = &earlier.schema.plan;
    let imported = definitions(&imports.into()).unwrap_or_default();
    for (_, record) in plan.records().filter(|(_, record)| !imported.contains_key(&record.name)) {
        let mut written = definition(json, "", &record.name);
        for field in record.fields.iter().filter(|field| field.sensitive) {
            match written.as_deref_mut().and_then(|written| field_named(written, &field.name)) {
                Some(field) => field["sensitive"] = true.into(),
                None => notes.push(format!(
                    "the `sensitive` mark of `{}.{}` in {earlier}, since that field is gone",
                    record.name, field.name
                )),
            }
        }
        for rule in record.written_rules() {
            let Some(name) = rule["name"].as_str().filter(|name| !name.starts_with(IMPORTED_RULE)) else { continue };
            let rules =
                written.as_deref_mut().and_then(|written| written.entry("rules").or_insert(json!([])).as_array_mut());
            match rules {
                Some(rules) if rules.iter().any(|own| own["name"] == name) => {}
                Some(rules) => rules.push(rule.clone()),
                None => notes.push(format!("the rule `{name}` of {earlier}, since `{}` is gone", record.name)),
            }
        }
    }
}

/// The field that has this name, or has it as an alias.
fn field_named<'j>(record: &'j mut Map<String, Value>, name: &str) -> Option<&'j mut Value> {
    let has_alias =
        |field: &Value| field["aliases"].as_array().is_some_and(|aliases| aliases.iter().any(|alias| alias == name));
    record.get_mut("fields")?.as_array_mut()?.iter_mut().find(|field| field["name"] == name || has_alias(field))
}

//! Taking out of a registered schema what a contract may not have. Its shape never changes.

use serde_json::{Map, Value};

use super::attributes::is_like_constraint;
use super::ignored;
use crate::avro::edit;
use crate::avro::plan::Record;
use crate::{Json, Schema, json};

/// The schema as a contract's file, and a note for each attribute that was left out.
pub(super) fn clean_up(schema: &Schema) -> (Value, Vec<String>) {
    let mut json = schema.self_contained();
    let mut notes = Vec::new();
    // The plan has the records in the order in which the text defines them.
    let mut records = schema.plan.records().map(|(_, record)| record);
    // A type is visited right after its field, so a note names the place that was visited last.
    let mut place = String::new();
    edit(&mut json, &mut |object, is_field| {
        if let Some(name) = object.get("name").and_then(Value::as_str) {
            place = name.into();
        }
        if !is_field
            && object.get("type").is_some_and(|kind| kind == "record")
            && let Some(record) = records.next()
        {
            remove_unfit_defaults(schema, record, object, &mut notes);
        }
        let whole = Value::from(object.clone());
        let find_ignored = if is_field { ignored::on_field } else { ignored::on_type };
        for key in find_ignored(&Json::from(&whole)).into_iter().map(|found| found.key) {
            object.shift_remove(&key);
            notes.push(format!("`{key}` of `{place}`, which has no effect there"));
        }
        object.retain(|key, _| {
            let is_constraint = is_like_constraint(key);
            if is_constraint {
                notes.push(format!("`{key}` of `{place}`, which the topic's records may break"));
            }
            !is_constraint
        });
    });
    (json, notes)
}

fn remove_unfit_defaults(schema: &Schema, record: &Record, object: &mut Map<String, Value>, notes: &mut Vec<String>) {
    let written = object.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten();
    for (field, written) in record.fields.iter().zip(written.filter_map(Value::as_object_mut)) {
        if let Some(Err(needs)) = json::default_of(&schema.plan, field) {
            written.shift_remove("default");
            notes.push(format!("the default of `{}`, which {needs}", field.name));
        }
    }
}

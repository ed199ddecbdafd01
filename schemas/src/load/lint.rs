//! Lints for schemas that are valid Avro but are unlikely to do what their author meant. None can be silenced.

use std::path::Path;
use std::rc::Rc;

use jsonptr::Pointer;
use serde_json::Value;

use super::contracts::{Origin, contract_files, load_all};
use super::outline::{Outline, error_at, fields, text};
use super::source::{Folder, Source};
use super::{LoadError, LoadErrors, compile};
use crate::avro::plan::{Field, Meaning, Node, Plan, ROOT, STAMP, TAG};
use crate::suggest::nearest;
use crate::{Contract, Json, Lock, LockError, Schema};

/// Each logical type, with the types that it applies to.
const LOGICAL_TYPES: [(&str, &str); 13] = [
    ("decimal", "`bytes` or a large enough `fixed`, with a `precision` no less than its `scale`"),
    ("big-decimal", "`bytes`"),
    ("uuid", "`string`, or a `fixed` of 16"),
    ("date", "`int`"),
    ("time-millis", "`int`"),
    ("time-micros", "`long`"),
    ("timestamp-millis", "`long`"),
    ("timestamp-micros", "`long`"),
    ("timestamp-nanos", "`long`"),
    ("local-timestamp-millis", "`long`"),
    ("local-timestamp-micros", "`long`"),
    ("local-timestamp-nanos", "`long`"),
    ("duration", "a `fixed` of 12"),
];

/// Every fault of a contracts folder, those that stop it loading included. Fails if there is no such folder.
pub fn lint(path: &Path, lock: &Lock) -> Result<Vec<LoadError>, LoadErrors> {
    let folder = Folder::on_disk(path);
    let names = contract_files(path)?;
    let mut faults = match load_all(&folder, &names, Origin::User) {
        Ok(_) => Vec::new(),
        Err(LoadErrors(errors)) => errors,
    };
    for name in &names {
        let Ok(sources) = folder.with_imports(name) else { continue };
        for source in &sources {
            ignored_attributes(&Outline::of(source), &mut faults);
        }
        if let Ok(contract) = compile::contract(&folder, name) {
            let mut report =
                |record: &str, field: Option<&str>, message| faults.push(error_at(&sources, record, field, message));
            // The shape of a retired version can no longer be changed.
            if !contract.retired {
                tags_with_defaults(&contract.schema.plan, &mut report);
                misleading_stamp(&contract, &mut report);
            }
            faults.extend(changed_shape(&contract, &sources, lock));
        }
    }
    faults.sort();
    faults.dedup();
    Ok(faults)
}

fn ignored_attributes(outline: &Outline<'_>, faults: &mut Vec<LoadError>) {
    for schema in outline.types() {
        if schema.get("default").is_some() && text(schema, "type") != Some("enum") {
            let message = "this `default` is on a type, so neither readers nor generated code see it; move it to the field, beside its `name`";
            faults.push(outline.error(schema, "default", message.into()));
        }
        if let Some(message) = ineffective_logical_type(schema) {
            faults.push(outline.error(schema, "logicalType", message));
        }
        for field in fields(schema) {
            ignored_field_attributes(outline, field, faults);
        }
    }
}

fn ignored_field_attributes(outline: &Outline<'_>, field: &Json<'_>, faults: &mut Vec<LoadError>) {
    let Json::Object(entries) = field else { return };
    if let Some(logical) = text(field, "logicalType") {
        let base = text(field, "type").unwrap_or("…");
        let corrected = format!(r#""type": {{"type": "{base}", "logicalType": "{logical}"}}"#);
        let message = format!("`logicalType` does nothing on a field; put it in the type: {corrected}");
        faults.push(outline.error(field, "logicalType", message));
    }
    for (key, _) in entries {
        if key != "default" && nearest(key, ["default"]).is_some() {
            let message = format!("`{key}` is no default to readers or generated code; write `default`");
            faults.push(outline.error(field, key, message));
        }
    }
}

/// The message for a logical type that Avro would ignore, because it is misspelt or does not suit its base type.
fn ineffective_logical_type(schema: &Json<'_>) -> Option<String> {
    let written = text(schema, "logicalType")?;
    let meant = nearest(written, LOGICAL_TYPES.map(|(name, _)| name))?;
    if written != meant {
        // Other tools have logical types of their own, such as `timestamp-seconds`.
        let is_typo = strsim::osa_distance(&written.to_lowercase(), meant) <= 2;
        return is_typo.then(|| format!("the logical type `{written}` would be ignored; did you mean `{meant}`?"));
    }
    if takes_effect(schema) {
        return None;
    }
    let (_, base_types) = LOGICAL_TYPES.iter().find(|(name, _)| *name == meant)?;
    Some(format!("the logical type `{meant}` would be ignored here; put it on {base_types}"))
}

/// Whether the type still has its logical type when it is parsed by itself.
fn takes_effect(schema: &Json<'_>) -> bool {
    let mut alone = serde_json::Map::new();
    for key in ["type", "name", "size", "logicalType", "precision", "scale"] {
        let value = match schema.get(key) {
            Some(Json::String(text)) => Value::from(&**text),
            Some(Json::Int(number)) => Value::from(*number),
            _ => continue,
        };
        alone.insert(key.into(), value);
    }
    Schema::from_json(&alone.into(), &[]).is_ok_and(|parsed| match parsed.plan.node(ROOT) {
        Node::Binary(binary) => !matches!(binary.meaning, Meaning::Raw),
        node => matches!(node, Node::Uuid | Node::Temporal(_)),
    })
}

/// `report` takes a record's name, its field and the message.
fn tags_with_defaults(plan: &Plan, report: &mut impl FnMut(&str, Option<&str>, String)) {
    let has_default = |tag: &Field| {
        tag.default.is_some() || matches!(plan.node(tag.node), Node::Enum(symbols) if symbols.default.is_some())
    };
    for node in &plan.nodes {
        let Node::Union(branches) = node else { continue };
        if plan.not_null(branches).count() <= 1 {
            continue;
        }
        let tagged = branches.iter().filter(|id| !plan.tags(**id).is_empty()).filter_map(|id| plan.record(*id));
        for record in tagged {
            if record.fields.iter().any(|field| field.name == TAG && has_default(field)) {
                let message = format!(
                    "the tag of {} has a default, so a drop that names no `{TAG}`, or another, could pass as one; remove the `default`",
                    record.name
                );
                report(&record.name, Some(TAG), message);
            }
        }
    }
}

/// Reports a stamp that has a default, and the body's fields that are named almost like one of the stamp's.
fn misleading_stamp(contract: &Contract, report: &mut impl FnMut(&str, Option<&str>, String)) {
    let plan = &contract.schema.plan;
    let Some(stamp) = &contract.stamp else { return };
    let Some(stamp_record) = plan.record(stamp.node) else { return };
    let Some(root) = plan.record(ROOT) else { return };
    if root.fields[stamp.position].default.is_some() {
        let message = "`stamp` has a default, which would make it optional and which generated code leaves out; remove the `default`";
        report(&root.name, Some(STAMP), message.into());
    }
    let normalized = |name: &str| name.replace('_', "").to_lowercase();
    for (owner, name) in stamp.body_keys(plan) {
        if let Some(similar) = stamp_record.field_names().find(|other| normalized(other) == normalized(name)) {
            let message = format!(
                "the body's field `{name}` is named like the stamp's `{similar}`; rename it, or read the stamp's"
            );
            report(&owner.name, Some(name), message);
        }
    }
}

fn changed_shape(contract: &Contract, sources: &[Rc<Source>], lock: &Lock) -> Option<LoadError> {
    let error = lock.entry_if_any(contract).err()?;
    let LockError::ShapeChanged { record, path, .. } = &error else { return None };
    let field = Pointer::parse(path).ok().and_then(Pointer::last).map(|token| token.decoded().into_owned());
    Some(error_at(sources, record, field.as_deref(), error.to_string()))
}

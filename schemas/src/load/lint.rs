//! What is legal Avro, and still not what its author meant. There is no way to silence a finding.

use std::path::Path;
use std::rc::Rc;

use serde_json::Value;

use super::contracts::{contract_files, load_all};
use super::outline::{Outline, error_at, fields, text};
use super::source::{Folder, Source};
use super::{LoadError, LoadErrors, compile};
use crate::avro::plan::{Field, Meaning, Node, ROOT, STAMP, TAG};
use crate::suggest::nearest;
use crate::{Contract, Json, Lock, LockError, Schema};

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
    let (folder, names) = (Folder::on_disk(path), contract_files(path)?);
    let mut faults = load_all(&folder, &names, true).err().map_or(Vec::new(), |errors| errors.0);
    for name in &names {
        let Ok(sources) = folder.with_imports(name) else { continue };
        sources.iter().for_each(|source| ignored_attributes(&Outline::of(source), &mut faults));
        if let Ok(contract) = compile::contract(&folder, name) {
            let report =
                |record: &str, field: Option<&str>, message| faults.push(error_at(&sources, record, field, message));
            // A retired shape can no longer be mended.
            if !contract.retired {
                misleading_fields(&contract, report);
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
        faults.extend(ineffective_logical_type(schema).map(|message| outline.error(schema, "logicalType", message)));
        for field in fields(schema) {
            let Json::Object(entries) = field else { continue };
            if let Some(logical) = text(field, "logicalType") {
                let fixed = format!(
                    "\"type\": {{\"type\": \"{}\", \"logicalType\": \"{logical}\"}}",
                    text(field, "type").unwrap_or("…")
                );
                faults.push(outline.error(
                    field,
                    "logicalType",
                    format!("`logicalType` does nothing on a field; put it in the type: {fixed}"),
                ));
            }
            for (key, _) in entries.iter().filter(|(key, _)| key != "default" && nearest(key, ["default"]).is_some()) {
                faults.push(outline.error(
                    field,
                    key,
                    format!("`{key}` is no default to readers or generated code; write `default`"),
                ));
            }
        }
    }
}

/// Avro reads a logical type that it does not know, or that does not suit its type, as the plain type.
fn ineffective_logical_type(schema: &Json<'_>) -> Option<String> {
    let written = text(schema, "logicalType")?;
    let meant = nearest(written, LOGICAL_TYPES.map(|(name, _)| name))?;
    if written != meant {
        // Other tools have logical types of their own, such as `timestamp-seconds`.
        let is_slip = strsim::osa_distance(&written.to_lowercase(), meant) <= 2;
        return is_slip.then(|| format!("the logical type `{written}` would be ignored; did you mean `{meant}`?"));
    }
    let alone =
        ["type", "name", "size", "logicalType", "precision", "scale"].into_iter().filter_map(|key| {
            match schema.get(key)? {
                Json::String(text) => Some((key.to_owned(), Value::from(&**text))),
                Json::Int(number) => Some((key.to_owned(), Value::from(*number))),
                _ => None,
            }
        });
    let works = Schema::from_json(&alone.collect(), &[]).is_ok_and(|alone| match alone.plan.node(ROOT) {
        Node::Binary(binary) => !matches!(binary.meaning, Meaning::Raw),
        node => matches!(node, Node::Uuid | Node::Temporal(_)),
    });
    let (_, needs) = LOGICAL_TYPES.iter().find(|(name, _)| *name == meant)?;
    (!works).then(|| format!("the logical type `{meant}` would be ignored here; put it on {needs}"))
}

fn misleading_fields(contract: &Contract, mut report: impl FnMut(&str, Option<&str>, String)) {
    let plan = &contract.schema.plan;
    let unions =
        plan.nodes.iter().filter_map(|node| if let Node::Union(branches) = node { Some(branches) } else { None });
    let branches = unions.filter(|branches| plan.not_null(branches).count() > 1).flatten();
    for record in branches.filter(|id| !plan.tags(**id).is_empty()).filter_map(|id| plan.record(*id)) {
        let has_default = |tag: &Field| {
            tag.default.is_some() || matches!(plan.node(tag.node), Node::Enum(symbols) if symbols.default.is_some())
        };
        if record.fields.iter().any(|field| field.name == TAG && has_default(field)) {
            let message = format!(
                "the tag of {} has a default, so a drop that names no `{TAG}`, or another, could pass as one; remove the `default`",
                record.name
            );
            report(&record.name, Some(TAG), message);
        }
    }
    let (Some(stamp), Some((position, record)), Some(root)) = (&contract.stamp, contract.stamp(), plan.record(ROOT))
    else {
        return;
    };
    if root.fields[position].default.is_some() {
        let message = "`stamp` has a default, which would make it optional and which generated code leaves out; remove the `default`";
        report(&root.name, Some(STAMP), message.into());
    }
    let letters = |name: &str| name.replace('_', "").to_lowercase();
    for (owner, name) in stamp.body_keys(plan) {
        if let Some(twin) = record.field_names().find(|own| letters(own) == letters(name)) {
            report(
                &owner.name,
                Some(name),
                format!("the body's field `{name}` is named like the stamp's `{twin}`; rename it, or read the stamp's"),
            );
        }
    }
}

fn changed_shape(contract: &Contract, sources: &[Rc<Source>], lock: &Lock) -> Option<LoadError> {
    let error = lock.entry_if_any(contract).err()?;
    let LockError::ShapeChanged { record, path, .. } = &error else { return None };
    Some(error_at(sources, record, path.rsplit('/').next(), error.to_string()))
}

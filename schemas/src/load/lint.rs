//! Lints for schemas that are valid Avro but are unlikely to do what their author meant. None can be silenced.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use jsonptr::Pointer;

use super::contracts::{Origin, contract_files, load_all};
use super::ignored::{self, Ignored};
use super::outline::{Outline, error_at, fields};
use super::source::{Folder, Source};
use super::{LoadError, LoadErrors, compile};
use crate::avro::plan::{Field, Node, Plan, ROOT, STAMP};
use crate::{Contract, Lock, LockError};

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
                shared_rule_names(&contract, &mut report);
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
        let of_fields = fields(schema).iter().map(|field| (field, ignored::on_field(field)));
        for (object, found) in [(schema, ignored::on_type(schema))].into_iter().chain(of_fields) {
            faults.extend(found.into_iter().map(|Ignored { key, message }| outline.error(object, &key, message)));
        }
    }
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
        for (record, tag) in branches.iter().filter_map(|id| plan.record(*id).zip(plan.tag(*id))) {
            if has_default(tag) {
                let message = format!(
                    "the tag of {} has a default, so a drop that names no `{}`, or another, could pass as one; remove the `default`",
                    record.name, tag.name
                );
                report(&record.name, Some(&tag.name), message);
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

/// Letters, counts and filters know a rule by its contract and its name alone.
fn shared_rule_names(contract: &Contract, report: &mut impl FnMut(&str, Option<&str>, String)) {
    let mut first_records = HashMap::new();
    for (record, rule) in contract.stated_rules() {
        if let Some(other) = first_records.insert(&rule.name, record) {
            let message = format!(
                "{record} and {other} each have a rule named `{}`, so their counts would be mixed; rename one",
                rule.name
            );
            report(record, None, message);
        }
    }
}

fn changed_shape(contract: &Contract, sources: &[Rc<Source>], lock: &Lock) -> Option<LoadError> {
    let error = lock.entry_if_any(contract).err()?;
    let LockError::ShapeChanged { record, path, .. } = &error else { return None };
    let field = Pointer::parse(path).ok().and_then(Pointer::last).map(|token| token.decoded().into_owned());
    Some(error_at(sources, record, field.as_deref(), error.to_string()))
}

//! What a contract can load with, but its author is unlikely to have meant.

use std::collections::HashMap;

use crate::avro::plan::{Node, Plan, ROOT, STAMP};
use crate::fault::{Fault, Part};
use crate::json::with_decoded_default;
use crate::stamp::Stamp;

pub(super) fn pitfalls(plan: &Plan, stamp: Option<&Stamp>) -> Vec<Fault> {
    let mut faults = Vec::new();
    tags_with_defaults(plan, &mut faults);
    quoted_nulls(plan, &mut faults);
    shared_rule_names(plan, &mut faults);
    if let Some(stamp) = stamp {
        misleading_stamp(plan, stamp, &mut faults);
    }
    faults
}

fn tags_with_defaults(plan: &Plan, faults: &mut Vec<Fault>) {
    for node in &plan.nodes {
        let Node::Union(branches) = node else { continue };
        if plan.not_null(branches).count() <= 1 {
            continue;
        }
        for (record, tag) in branches.iter().filter_map(|id| plan.record(*id).zip(plan.tag(*id))) {
            let message = format!(
                "the tag of {} has a default, so a drop that names no `{}`, or another, could pass as one; remove the `default`",
                record.name, tag.name
            );
            if tag.default.is_some() {
                faults.push(Fault::new(&record.name, Part::Default(tag.name.clone()), &message));
            }
            if let Node::Enum(symbols) = plan.node(tag.node)
                && symbols.default.is_some()
            {
                faults.push(Fault::new(&symbols.name, Part::Attribute("default"), message));
            }
        }
    }
}

fn quoted_nulls(plan: &Plan, faults: &mut Vec<Fault>) {
    for (_, record) in plan.records() {
        for field in &record.fields {
            let is_quoted_null = with_decoded_default(plan, field, |default| {
                matches!(default.node(0), Node::String | Node::Binary(_))
                    && default.bytes(0).eq_ignore_ascii_case(b"null")
            });
            if is_quoted_null == Some(true) {
                let message = format!(
                    "the default of `{}` is the text \"null\"; for no value, write null without quotes, and put \"null\" first in its type",
                    field.name
                );
                faults.push(Fault::new(&record.name, Part::Default(field.name.clone()), message));
            }
        }
    }
}

/// Reports a stamp that has a default, and the body's fields that are named almost like one of the stamp's.
fn misleading_stamp(plan: &Plan, stamp: &Stamp, faults: &mut Vec<Fault>) {
    let Some((root, stamp_record)) = plan.record(ROOT).zip(plan.record(stamp.node)) else { return };
    if root.fields[stamp.position].default.is_some() {
        let message = "`stamp` has a default, which would make it optional and which generated code leaves out; remove the `default`";
        faults.push(Fault::new(&root.name, Part::Default(STAMP.into()), message));
    }
    let normalized = |name: &str| name.replace('_', "").to_lowercase();
    for (owner, name) in stamp.body_keys(plan) {
        if let Some(similar) =
            stamp_record.field_names().find(|other| *other != name && normalized(other) == normalized(name))
        {
            let message = format!(
                "the body's field `{name}` is named like the stamp's `{similar}`; rename it, or read the stamp's"
            );
            faults.push(Fault::new(&owner.name, Part::Field(name.into()), message));
        }
    }
}

/// Letters, counts and filters know a rule by its contract and its name alone.
fn shared_rule_names(plan: &Plan, faults: &mut Vec<Fault>) {
    let mut first_records = HashMap::new();
    for (_, record) in plan.records() {
        for (index, rule) in record.written_rules().iter().enumerate() {
            let Some(name) = rule["name"].as_str() else { continue };
            let first = *first_records.entry(name).or_insert(&record.name);
            if *first != record.name {
                let message = format!(
                    "{} and {first} each have a rule named `{name}`, so their counts would be mixed; rename one",
                    record.name
                );
                faults.push(Fault::new(&record.name, Part::Rule(index), message));
            }
        }
    }
}

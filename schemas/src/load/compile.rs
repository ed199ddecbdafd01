//! Compiling one contract from its file and the files that it imports.

use std::rc::Rc;

use serde_json::{Value, json};

use super::checks::Checks;
use super::outline::{Outline, error_for};
use super::source::{Folder, Source};
use super::{LoadError, attributes, syntax};
use crate::avro::plan::{Node, NodeId, Plan, ROOT, STAMP};
use crate::fault::{Fault, Part};
use crate::{Contract, Schema, SchemaError};

/// The most undefined types that one run reports.
const MAX_UNDEFINED: usize = 50;

pub(super) fn contract(folder: &Folder<'_>, file_name: &str) -> Result<Contract, Vec<LoadError>> {
    let mut errors = Vec::new();
    match as_far_as_possible(folder, file_name, &mut errors) {
        Some(contract) if errors.is_empty() => Ok(contract),
        _ => Err(errors),
    }
}

/// The contract without its faulty parts, each of which adds to `errors`. `None` if its schema does not parse.
pub(super) fn as_far_as_possible(
    folder: &Folder<'_>,
    file_name: &str,
    errors: &mut Vec<LoadError>,
) -> Option<Contract> {
    let Some((name, version)) = parse_file_name(file_name, ".avsc") else {
        let message = "a contract's file is named NAME.vN.avsc, such as step_drop.v1.avsc; `dropgate schemas import` takes any name";
        errors.push(folder.error_in(file_name, "", message.into()));
        return None;
    };
    let sources = folder.with_imports(file_name).map_err(|error| errors.push(error)).ok()?;
    for (index, source) in sources.iter().enumerate() {
        attributes::check(&Outline::of(source), index == 0, errors);
    }
    let file = &sources[0];
    let (mut schema, undefined) = parse_schema(folder, &sources, errors)?;
    let Some(root) = schema.plan.record(ROOT) else {
        errors.push(file.error("type", "a contract must be a record".into()));
        return None;
    };
    let mut faults = Vec::new();
    let Checks { stamp, rules, constraints, digester } = Checks::compile(&schema, root, &mut faults);
    let lacks_stamp = stamp.is_none() && file.json["stamped"] != false;
    faults.retain(|fault| !is_consequence(fault, &schema.plan, &undefined, lacks_stamp));
    errors.extend(faults.into_iter().map(|fault| error_for(&sources, fault)));
    for (id, node) in (0..).zip(&mut schema.plan.nodes) {
        if let Node::Record(record) = node {
            record.ruled |= !constraints.of_record(id).is_empty();
        }
    }
    Some(Contract {
        name: name.into(),
        version,
        retired: file.json["retired"] == true,
        reply: file.json["reply"].as_str().map(Into::into),
        files: sources.iter().map(|source| source.path.clone()).collect(),
        digester,
        constraints,
        schema,
        stamp,
        rules,
    })
}

/// The schema in the first of `sources`, with the types that it imports from the others.
///
/// An undefined type is an error, and gets a placeholder so that other faults show too. Their names come with the schema.
fn parse_schema(
    folder: &Folder<'_>,
    sources: &[Rc<Source>],
    errors: &mut Vec<LoadError>,
) -> Option<(Schema, Vec<String>)> {
    let mut imports: Vec<Value> = sources[1..].iter().map(|source| source.json.clone()).collect();
    let mut undefined = Vec::new();
    loop {
        match Schema::from_json(&sources[0].json, &imports) {
            Ok(schema) => return Some((schema, undefined)),
            Err(SchemaError::Undefined(name)) if undefined.len() < MAX_UNDEFINED && !undefined.contains(&name) => {
                let mut found = syntax::explain(sources, &SchemaError::Undefined(name.clone()));
                if let Some(file) = folder.file_that_defines(&name) {
                    for error in &mut found {
                        error.message =
                            format!(r#"the type `{name}` is defined in another file; add "{file}" to `imports`"#);
                    }
                }
                errors.extend(found);
                imports.push(json!({"type": "fixed", "name": name, "size": 0}));
                undefined.push(name);
            }
            Err(error) => {
                errors.extend(syntax::explain(sources, &error));
                return None;
            }
        }
    }
}

/// Whether a fault may only follow from an undefined type or a missing stamp, which has its own error.
fn is_consequence(fault: &Fault, plan: &Plan, undefined: &[String], lacks_stamp: bool) -> bool {
    let fields = plan.records().flat_map(|(_, record)| &record.fields);
    let mut untyped = fields.filter(|field| holds_any(plan, field.node, undefined)).map(|field| field.name.as_str());
    match &fault.part {
        Part::Field(name) | Part::Default(name) => untyped.any(|field| field == name),
        Part::Rule(index) => {
            let owner = plan.records().find(|(_, record)| record.name == fault.owner);
            let check = owner.and_then(|(_, record)| record.written_rules()[*index]["check"].as_str()).unwrap_or("");
            lacks_stamp && check.contains(STAMP) || untyped.any(|field| check.contains(field))
        }
        Part::Whole | Part::Attribute(_) => false,
    }
}

fn holds_any(plan: &Plan, id: NodeId, names: &[String]) -> bool {
    match plan.node(id) {
        Node::Record(_) => false,
        node @ Node::Binary(_) => names.iter().any(|name| name == node.branch_name()),
        node => node.children().iter().any(|child| holds_any(plan, child.node, names)),
    }
}

/// The contract and the version in `NAME.vN` followed by `suffix`.
pub(crate) fn parse_file_name<'n>(file_name: &'n str, suffix: &str) -> Option<(&'n str, u32)> {
    let (name, digits) = file_name.strip_suffix(suffix)?.rsplit_once(".v")?;
    let version: u32 = digits.parse().ok()?;
    let is_name = (1..=128).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    (is_name && version.to_string() == digits).then_some((name, version))
}

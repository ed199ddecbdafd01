//! Compiling one contract from its file and the files that it imports.

use std::rc::Rc;

use serde_json::Value;

use super::outline::error_at;
use super::source::{Folder, Source};
use super::{LoadError, attributes};
use crate::avro::plan::{Field, Node, Plan, ROOT, Record, short_name};
use crate::constraints::{Checker, Constraints};
use crate::digest::Digester;
use crate::rules::Rules;
use crate::stamp::Stamp;
use crate::{Contract, Schema, SchemaError, json};

pub(super) fn contract(folder: &Folder<'_>, file_name: &str) -> Result<Contract, Vec<LoadError>> {
    let Some((name, version)) = parse_file_name(file_name, ".avsc") else {
        let message = "a contract's file is named NAME.vN.avsc, such as step_drop.v1.avsc";
        return Err(vec![folder.error_in(file_name, "", message.into())]);
    };
    let sources = folder.with_imports(file_name).map_err(|error| vec![error])?;
    let file = &sources[0];
    let mut schema = parse_schema(folder, &sources)?;
    let plan = &schema.plan;
    let root = plan.record(ROOT).ok_or_else(|| vec![file.error("type", "a contract must be a record".into())])?;

    let stamp = if file.json["stamped"] == false {
        None
    } else {
        let compiled = Stamp::compile(plan, root);
        Some(compiled.map_err(|error| vec![error_at(&sources, error.record, error.field, error.message)])?)
    };
    let mut errors = invalid_defaults(plan, &sources);
    let mut report = |needles: &[&str], message| errors.push(error_at_first_of(&sources, needles, message));
    let rules = Rules::compile(plan, stamp.as_ref(), &mut report);
    let mut faults = Vec::new();
    let constraints = Constraints::compile(plan, &schema.json, &mut faults);
    for fault in faults {
        errors.push(error_at(
            &sources,
            fault.record,
            Some(fault.field),
            format!("`{}`: {}", fault.field, fault.message),
        ));
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    let digester = Digester::compile(plan, stamp.as_ref().map(|stamp| stamp.position));
    let errors = refused_defaults(plan, &constraints, &digester, &sources);
    if !errors.is_empty() {
        return Err(errors);
    }
    for (id, node) in (0..).zip(&mut schema.plan.nodes) {
        if let Node::Record(record) = node {
            record.ruled |= !constraints.of_record(id).is_empty();
        }
    }
    Ok(Contract {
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
fn parse_schema(folder: &Folder<'_>, sources: &[Rc<Source>]) -> Result<Schema, Vec<LoadError>> {
    let mut errors = Vec::new();
    for (index, source) in sources.iter().enumerate() {
        attributes::check(source, index == 0, &mut errors);
    }
    let imports: Vec<Value> = sources[1..].iter().map(|source| source.json.clone()).collect();
    match Schema::from_json(&sources[0].json, &imports) {
        Ok(schema) if errors.is_empty() => Ok(schema),
        Ok(_) => Err(errors),
        Err(error) => {
            let name = match &error {
                SchemaError::Undefined(name) | SchemaError::Redefined(name) => name.as_str(),
                _ => "name",
            };
            let mut message = error.to_string();
            if matches!(error, SchemaError::Undefined(_))
                && let Some(file) = folder.file_that_defines(name)
            {
                message = format!(r#"the type `{name}` is defined in another file; add "{file}" to `imports`"#);
            }
            errors.push(error_at_first_of(sources, &[name, short_name(name)], message));
            Err(errors)
        }
    }
}

fn invalid_defaults(plan: &Plan, sources: &[Rc<Source>]) -> Vec<LoadError> {
    let mut errors = Vec::new();
    for (_, record) in plan.records() {
        for field in &record.fields {
            if let Some(Err(needs)) = json::default_of(plan, field) {
                errors.push(default_error(sources, record, field, &needs));
            }
        }
    }
    errors
}

/// The defaults that their own fields' constraints refuse.
fn refused_defaults(
    plan: &Plan,
    constraints: &Constraints,
    digester: &Digester,
    sources: &[Rc<Source>],
) -> Vec<LoadError> {
    let mut errors = Vec::new();
    for (id, record) in plan.records() {
        for constrained in constraints.of_record(id) {
            let field = &record.fields[constrained.position];
            let mut violations = Vec::new();
            json::with_decoded_default(plan, field, |drop| {
                Checker { drop, digester, digests: &mut Vec::new(), violations: &mut violations }.check_value(
                    constrained,
                    0,
                    0,
                );
            });
            if let Some(first) = violations.first() {
                errors.push(default_error(sources, record, field, &first.message));
            }
        }
    }
    errors
}

fn default_error(sources: &[Rc<Source>], record: &Record, field: &Field, needs: &str) -> LoadError {
    let message = format!("the default of `{}` {needs}; change the default, or remove it", field.name);
    error_at(sources, &record.name, Some(&field.name), message)
}

/// An error at the first of `needles` that any of the files has, since the fault may lie in an imported type.
fn error_at_first_of(sources: &[Rc<Source>], needles: &[&str], message: String) -> LoadError {
    for needle in needles {
        if let Some(source) = sources.iter().find(|source| source.line_of(needle).is_some()) {
            return source.error(needle, message);
        }
    }
    sources[0].error("name", message)
}

/// The contract and the version in `NAME.vN` followed by `suffix`.
pub(crate) fn parse_file_name<'n>(file_name: &'n str, suffix: &str) -> Option<(&'n str, u32)> {
    let (name, digits) = file_name.strip_suffix(suffix)?.rsplit_once(".v")?;
    let version: u32 = digits.parse().ok()?;
    let is_name = (1..=128).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    (is_name && version.to_string() == digits).then_some((name, version))
}

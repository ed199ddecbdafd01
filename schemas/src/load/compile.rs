//! One contract's files, compiled.

use serde_json::Value;

use super::outline::error_at;
use super::source::Folder;
use super::{LoadError, attributes};
use crate::avro::plan::{ROOT, short_name};
use crate::rules::Rules;
use crate::stamp::{Misfit, Stamp};
use crate::{Contract, Schema, SchemaError, json};

pub(super) fn contract(folder: &Folder<'_>, file_name: &str) -> Result<Contract, Vec<LoadError>> {
    let (name, version) = parse_file_name(file_name, ".avsc").ok_or_else(|| {
        vec![folder.error_in(
            file_name,
            "",
            "a contract's file is named NAME.vN.avsc, such as step_drop.v1.avsc".into(),
        )]
    })?;
    let sources = folder.with_imports(file_name).map_err(|error| vec![error])?;
    let file = &sources[0];
    // The fault may lie in an imported type.
    let locate = |needles: &[&str], message: String| {
        let mut places = needles.iter().flat_map(|needle| sources.iter().map(move |source| (source, *needle)));
        let (source, needle) =
            places.find(|(source, needle)| source.line_of(needle).is_some()).unwrap_or((file, "name"));
        source.error(needle, message)
    };

    let mut errors = Vec::new();
    sources.iter().enumerate().for_each(|(at, source)| attributes::check(source, at == 0, &mut errors));
    let imports: Vec<Value> = sources[1..].iter().map(|source| source.json.clone()).collect();
    let schema = match Schema::from_json(&file.json, &imports) {
        Ok(schema) if errors.is_empty() => schema,
        Ok(_) => return Err(errors),
        Err(error) => {
            let name = match &error {
                SchemaError::Undefined(name) | SchemaError::Redefined(name) => name.as_str(),
                _ => "name",
            };
            errors.push(locate(&[name, short_name(name)], error.to_string()));
            return Err(errors);
        }
    };
    let plan = &schema.plan;
    let root = plan.record(ROOT).ok_or_else(|| vec![file.error("type", "a contract must be a record".into())])?;

    let stamp = match file.json["stamped"].as_bool().unwrap_or(true).then(|| Stamp::compile(plan, root)).transpose() {
        Ok(stamp) => stamp,
        Err(Misfit { record, field, message }) => return Err(vec![error_at(&sources, record, field, message)]),
    };
    for (record, field) in plan.records().flat_map(|(_, record)| record.fields.iter().map(move |field| (record, field)))
    {
        if let Some(Err(needs)) = json::default_of(plan, field) {
            let message = format!("the default of `{}` {needs}; change the default, or remove it", field.name);
            errors.push(error_at(&sources, &record.name, Some(&field.name), message));
        }
    }
    let rules = Rules::compile(plan, stamp.as_ref(), &mut |needles, message| errors.push(locate(needles, message)));
    if !errors.is_empty() {
        return Err(errors);
    }
    let (retired, reply) = (file.json["retired"] == true, file.json["reply"].as_str().map(Into::into));
    let files = sources.iter().map(|source| source.path.clone()).collect();
    Ok(Contract { name: name.into(), files, version, retired, reply, schema, stamp, rules })
}

/// The contract and the version in `NAME.vN` followed by `suffix`.
pub(crate) fn parse_file_name<'n>(file_name: &'n str, suffix: &str) -> Option<(&'n str, u32)> {
    let (name, digits) = file_name.strip_suffix(suffix)?.rsplit_once(".v")?;
    let version: u32 = digits.parse().ok()?;
    let is_name = (1..=128).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    (is_name && version.to_string() == digits).then_some((name, version))
}

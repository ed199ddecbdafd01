//! Numbers, strings and listed values, with their limits.

use serde_json::{Value, json};

use super::branch::{Branch, Condition, Kind, Labels, VALUE};
use super::converter::{Converter, Place};
use super::documents::Described;
use crate::constraints::{KEYWORDS, UNSUPPORTED_KEYWORDS};
use crate::rules::compile_pattern;

/// The formats of a string that are logical types, each with that and its base type.
const LOGICAL_FORMATS: [(&str, &str, &str); 4] = [
    ("date", "date", "int"),
    ("date-time", "timestamp-micros", "long"),
    ("date-time-local", "local-timestamp-micros", "long"),
    ("time-local", "time-micros", "long"),
];

const STRING_LIMITS: [&str; 3] = ["minLength", "maxLength", "pattern"];

pub(super) fn scalar(converter: &mut Converter<'_>, schema: &Described, place: &Place, name: &str) -> Branch {
    let format = schema.get("format").and_then(Value::as_str);
    match name {
        "null" => Branch::null(),
        "boolean" => Branch::plain(Kind::Bool, "boolean"),
        "integer" => number(
            converter,
            schema,
            place,
            Branch::plain(Kind::Int, if format == Some("int32") { "int" } else { "long" }),
        ),
        "number" => number(converter, schema, place, Branch::plain(Kind::Double, "double")),
        _ => string(converter, schema, place, format),
    }
}

fn number(converter: &mut Converter<'_>, schema: &Described, place: &Place, mut branch: Branch) -> Branch {
    for (inclusive, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        copy_limits(schema, &[inclusive, exclusive], &mut branch.avro);
        // Draft 4 has a flag that makes the limit exclusive.
        if schema.get(exclusive) == Some(&Value::Bool(true))
            && let Some(limit) = branch.avro.as_object_mut().and_then(|object| object.shift_remove(inclusive))
        {
            branch.avro[exclusive] = limit;
        }
    }
    for step in schema.all("multipleOf") {
        match step.as_i64().filter(|step| *step > 0 && branch.kind == Kind::Int) {
            Some(step) => {
                let needs = format!("needs to be a multiple of {step}");
                branch.conditions.push(Condition::new("multipleOf", format!("{VALUE} % {step} == 0"), needs));
            }
            None => converter.note(place, "`multipleOf`", "which is carried only for whole numbers"),
        }
    }
    branch
}

/// Copies the strictest of each of these limits.
pub(super) fn copy_limits(schema: &Described, keywords: &[&str], avro: &mut Value) {
    for keyword in keywords {
        let limits = schema.all(keyword).filter_map(|limit| Some((limit.as_f64()?, limit)));
        let order = |left: &(f64, _), right: &(f64, _)| left.0.total_cmp(&right.0);
        let strictest =
            if keyword.to_lowercase().contains("min") { limits.max_by(order) } else { limits.min_by(order) };
        if let Some((number, limit)) = strictest {
            let is_count = !keyword.ends_with("imum");
            avro[keyword] = if is_count { (number as u64).into() } else { limit.clone() };
        }
    }
}

fn string(converter: &mut Converter<'_>, schema: &Described, place: &Place, format: Option<&str>) -> Branch {
    let size = |keyword| schema.get(keyword).and_then(Value::as_u64);
    let is_base64 =
        matches!(format, Some("base64" | "byte")) || schema.get("contentEncoding").is_some_and(|name| name == "base64");
    let logical = LOGICAL_FORMATS.iter().find(|(name, ..)| Some(*name) == format);
    let formatted = match (logical, format, size("precision").zip(size("scale"))) {
        (Some((_, logical, base)), ..) => Branch::new(Kind::Formatted, json!({"type": base, "logicalType": logical})),
        (_, Some("decimal"), Some((precision, scale))) => {
            let avro = json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale});
            number(converter, schema, place, Branch::new(Kind::Formatted, avro))
        }
        _ if is_base64 => Branch::plain(Kind::Formatted, "bytes"),
        _ => return text(converter, schema, place, format),
    };
    for keyword in STRING_LIMITS.into_iter().filter(|keyword| schema.has(keyword)) {
        converter.note(place, &format!("`{keyword}`"), "since the value is no string in Avro");
    }
    formatted
}

fn text(converter: &mut Converter<'_>, schema: &Described, place: &Place, format: Option<&str>) -> Branch {
    let mut branch = Branch::plain(Kind::String, "string");
    match format {
        Some(name) if name.starts_with("uuid") => {
            branch.avro["logicalType"] = "uuid".into();
            if let Some(version) = name.strip_prefix("uuid").filter(|version| version.parse::<u8>().is_ok()) {
                branch.avro["pattern"] = format!("^.{{14}}{version}").into();
            }
        }
        Some("password") => branch.is_secret = true,
        Some("binary") | None => {}
        Some(name) => converter.note(place, &format!("the format `{name}`"), "so any string passes"),
    }
    copy_limits(schema, &["minLength", "maxLength"], &mut branch.avro);
    for pattern in usable_patterns(converter, schema, place) {
        if branch.avro.get("pattern").is_none() {
            branch.avro["pattern"] = pattern.into();
        } else {
            branch.conditions.push(matches(&pattern));
        }
    }
    branch
}

fn usable_patterns(converter: &mut Converter<'_>, schema: &Described, place: &Place) -> Vec<String> {
    schema
        .all("pattern")
        .filter_map(Value::as_str)
        .filter_map(|pattern| usable_pattern(converter, pattern, place))
        .collect()
}

/// The pattern in RE2's syntax, which writes `\u00e9` as `\x{00e9}`. `None`, with a note, if RE2 has no such pattern.
pub(super) fn usable_pattern(converter: &mut Converter<'_>, pattern: &str, place: &Place) -> Option<String> {
    let escapes = regex::Regex::new(r"\\u([0-9a-fA-F]{4})|\\.").expect("the pattern is valid");
    let pattern = escapes.replace_all(pattern, |found: &regex::Captures<'_>| match found.get(1) {
        Some(digits) => format!(r"\x{{{}}}", digits.as_str()),
        None => found[0].to_owned(),
    });
    let compiled = compile_pattern(&pattern)
        .inspect_err(|cause| converter.note(place, "the pattern", &format!("which is not valid RE2: {cause}")));
    compiled.is_ok().then(|| pattern.into())
}

fn matches(pattern: &str) -> Condition {
    let check = format!("{VALUE}.matches({})", Value::from(pattern));
    Condition::new("pattern", check, format!("needs to match the pattern `{pattern}`"))
}

/// The constraints in an Avro type as conditions, for a place that cannot have constraints. They leave the type.
pub(super) fn take_conditions(branch: &mut Branch) -> Vec<Condition> {
    let mut conditions = std::mem::take(&mut branch.conditions);
    let Some(avro) = branch.avro.as_object_mut() else { return conditions };
    for (name, keyword) in KEYWORDS {
        let operator = match name {
            "minimum" | "minLength" | "minItems" => ">=",
            "maximum" | "maxLength" | "maxItems" => "<=",
            "exclusiveMinimum" => ">",
            "exclusiveMaximum" => "<",
            _ => "",
        };
        let Some(limit) = avro.shift_remove(name) else { continue };
        let check = match &limit {
            Value::String(pattern) => matches(pattern).check,
            Value::Bool(_) => format!("size({VALUE}.distinct()) == size({VALUE})"),
            _ if name.ends_with("imum") => format!("{VALUE} {operator} {limit}"),
            _ => format!("size({VALUE}) {operator} {limit}"),
        };
        conditions.push(Condition::new(name, check, keyword.needs(&limit)));
    }
    conditions
}

/// The branches for the values of `enum` or `const`. `types` are the schema's own, if it states any.
pub(super) fn listed(
    converter: &mut Converter<'_>,
    schema: &Described,
    place: &Place,
    values: Vec<Value>,
    types: Option<&[&str]>,
) -> Vec<Branch> {
    let of_kind = |kinds: &[Kind]| Vec::from_iter(values.iter().filter(|value| kinds.contains(&Kind::of(value))));
    let is_allowed = |name| types.is_none_or(|types| types.contains(&name));
    if !of_kind(&[Kind::List, Kind::Map]).is_empty() {
        converter.note(place, "the listed values", "which have arrays or objects among them, so it takes any JSON");
        return vec![Branch::any()];
    }
    let mut branches = Vec::new();
    if values.contains(&Value::Null) && is_allowed("null") {
        branches.push(Branch::null());
    }
    let labels = Vec::from_iter(values.iter().filter_map(Value::as_str).map(String::from));
    if !labels.is_empty() && is_allowed("string") {
        let definition = schema.definition();
        let doc = definition.as_ref().and_then(|(_, own)| own.get("description")?.as_str()).map(Into::into);
        let preferred_name = definition.map_or(place.type_name.clone(), |(name, _)| name);
        branches.push(Branch {
            labels: Some(Labels { preferred_name, doc, labels }),
            ..Branch::new(Kind::String, Value::Null)
        });
    }
    let number = if of_kind(&[Kind::Double]).is_empty() {
        Branch::plain(Kind::Int, "long")
    } else {
        Branch::plain(Kind::Double, "double")
    };
    for (mut branch, values) in
        [(number, of_kind(&[Kind::Int, Kind::Double])), (Branch::plain(Kind::Bool, "boolean"), of_kind(&[Kind::Bool]))]
    {
        if !values.is_empty() {
            let list = Vec::from_iter(values.iter().map(ToString::to_string)).join(", ");
            branch.conditions.push(Condition::new(
                "enum",
                format!("{VALUE} in [{list}]"),
                format!("needs to be one of: {list}"),
            ));
            branches.push(branch);
        }
    }
    branches
}

/// Notes the limits of a schema that states no type, and so becomes a JSON value.
pub(super) fn note_untyped_limits(converter: &mut Converter<'_>, schema: &Described, place: &Place) {
    let keywords = KEYWORDS.iter().map(|(name, _)| *name).chain(UNSUPPORTED_KEYWORDS).chain(["required", "format"]);
    for keyword in keywords.filter(|keyword| schema.has(keyword)) {
        converter.note(place, &format!("`{keyword}`"), "which has no `type`, so it takes any JSON");
    }
}

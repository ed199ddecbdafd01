//! A schema reduced to its types, which is all that apache-avro is given.
//!
//! That parser refuses much that Java's and the registries' take, such as a hyphen in a namespace or `"doc": null`, and
//! it drops the attributes of primitive types. So names are escaped for it, and attributes are read from the text.

use serde_json::{Map, Value};

const ESCAPE: &str = "__escaped_";

/// The characters that a namespace may have beside those of a name. Each is safe in generated code.
const NAMESPACE_PUNCTUATION: [char; 3] = ['-', '$', '@'];

const TYPE_KEYS: [&str; 5] = ["type", "size", "precision", "scale", "logicalType"];

/// The types of `schema`, with escaped names. What is not valid stays, for the parser to report.
pub(crate) fn bare(schema: &Value) -> Value {
    match schema {
        Value::String(name) => escape_full_name(name).into(),
        Value::Array(branches) => branches.iter().map(bare).collect(),
        Value::Object(object) => object.iter().filter_map(bare_entry).collect::<Map<_, _>>().into(),
        _ => schema.clone(),
    }
}

fn bare_entry((key, value): (&String, &Value)) -> Option<(String, Value)> {
    let value = match (key.as_str(), value) {
        ("type", _) if value == "error" => "record".into(),
        ("type" | "items" | "values" | "name", _) => bare(value),
        ("namespace", Value::String(namespace)) => escape_namespace(namespace).into(),
        ("fields", Value::Array(fields)) => fields.iter().map(bare_field).collect(),
        ("symbols" | "aliases", Value::Array(names)) => names.iter().map(bare).collect(),
        ("default", Value::String(_)) => bare(value),
        ("logicalType", _) if !value.is_string() => return None,
        (key, _) if TYPE_KEYS.contains(&key) || matches!(key, "fields" | "symbols") => value.clone(),
        _ => return None,
    };
    Some((key.clone(), value))
}

fn bare_field(field: &Value) -> Value {
    let Value::Object(field) = field else { return field.clone() };
    let kept = field.iter().filter(|(key, _)| matches!(key.as_str(), "name" | "type"));
    kept.map(|(key, value)| (key, bare(value))).collect()
}

fn escape_full_name(name: &str) -> String {
    match name.rsplit_once('.') {
        Some((namespace, name)) => format!("{}.{}", escape_namespace(namespace), escape_name(name)),
        None => escape_name(name),
    }
}

fn escape_namespace(namespace: &str) -> String {
    let is_allowed = |letter: char| is_name_letter(letter) || NAMESPACE_PUNCTUATION.contains(&letter);
    let parts = namespace.split('.').map(|part| escape_if(part.chars().all(is_allowed), part));
    parts.collect::<Vec<_>>().join(".")
}

/// Java takes the letters of any script.
fn escape_name(name: &str) -> String {
    let starts_well = !name.starts_with(|first: char| first.is_ascii_digit());
    escape_if(starts_well && name.chars().all(is_name_letter), name)
}

fn is_name_letter(letter: char) -> bool {
    letter.is_alphabetic() || letter.is_ascii_digit() || letter == '_'
}

fn escape_if(is_allowed: bool, part: &str) -> String {
    let is_plain = part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !part.starts_with(|first: char| first.is_ascii_digit())
        && !part.starts_with(ESCAPE);
    if is_allowed && !is_plain { format!("{ESCAPE}{}", hex::encode(part)) } else { part.into() }
}

/// A name, or a message with names in it, as the schema has them.
pub(super) fn unescape(text: &str) -> String {
    let mut pieces = text.split(ESCAPE);
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (digits, rest) = piece.split_at(piece.bytes().take_while(u8::is_ascii_hexdigit).count());
        plain += &String::from_utf8_lossy(&hex::decode(digits).unwrap_or_default());
        plain += rest;
    }
    plain
}

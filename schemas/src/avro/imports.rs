//! Making a schema self-contained, by defining each imported type where it is first named.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::SchemaError;

/// Named types, by full name, each with an explicit namespace.
pub(crate) type Definitions = HashMap<String, Map<String, Value>>;

pub(crate) const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

/// The limit on nesting. Types that name one another can nest far deeper than their text, and every later pass recurses.
const MAX_DEPTH: usize = 100;

/// A copy of `schema` that defines the types which it takes from `imports`.
pub(crate) fn inline(schema: &Value, imports: &[Value]) -> Result<Value, SchemaError> {
    let mut schema = schema.clone();
    let mut definitions = Definitions::new();
    for document in imports.iter().chain([&schema]) {
        collect(&mut document.clone(), "", &mut definitions)?;
    }
    expand(&mut schema, "", &|name| definitions.get(name), &mut HashSet::new(), 0)?;
    Ok(schema)
}

/// The definition of a type, by its full name.
pub(crate) type Find<'d> = dyn Fn(&str) -> Option<&'d Map<String, Value>> + 'd;

/// A copy of `schema` that defines the types which `find` has.
pub(crate) fn inline_with(schema: &Value, find: &Find<'_>) -> Result<Value, SchemaError> {
    let mut schema = schema.clone();
    expand(&mut schema, "", find, &mut HashSet::new(), 0)?;
    Ok(schema)
}

/// The named types in `schema`.
pub(crate) fn definitions(schema: &Value) -> Result<Definitions, SchemaError> {
    let mut definitions = Definitions::new();
    collect(&mut schema.clone(), "", &mut definitions)?;
    Ok(definitions)
}

/// Adds the named types in `schema` to `definitions`. `enclosing` is the namespace around it.
fn collect(schema: &mut Value, enclosing: &str, definitions: &mut Definitions) -> Result<(), SchemaError> {
    let name = defined_name(schema, enclosing);
    let namespace = name.as_deref().map_or(enclosing, namespace_of);
    if let Some(name) = &name
        && let Some(object) = schema.as_object()
    {
        let mut definition = object.clone();
        definition.insert("namespace".into(), namespace.into());
        if definitions.insert(name.clone(), definition.clone()).is_some_and(|earlier| earlier != definition) {
            return Err(SchemaError::Redefined(name.clone()));
        }
    }
    children(schema).into_iter().try_for_each(|child| collect(child, namespace, definitions))
}

/// Replaces the first mention of each named type with its definition, and every later definition with its name.
fn expand(
    schema: &mut Value,
    enclosing: &str,
    find: &Find<'_>,
    written: &mut HashSet<String>,
    depth: usize,
) -> Result<(), SchemaError> {
    if depth > MAX_DEPTH {
        return Err(SchemaError::TooDeep(MAX_DEPTH));
    }
    if let Some(mention) = schema.as_str().filter(|mention| !PRIMITIVES.contains(mention)) {
        let mut name = full_name(mention, enclosing);
        // Java also looks among the types that have no namespace.
        if find(&name).is_none() && find(mention).is_some() {
            name = mention.into();
            *schema = reference(&name, enclosing);
        }
        if let Some(definition) = find(&name).filter(|_| !written.contains(&name)) {
            *schema = definition.clone().into();
        }
    }
    let name = defined_name(schema, enclosing);
    if let Some(name) = &name
        && !written.insert(name.clone())
    {
        *schema = reference(name, enclosing);
    }
    let namespace = name.as_deref().map_or(enclosing, namespace_of);
    children(schema).into_iter().try_for_each(|child| expand(child, namespace, find, written, depth + 1))
}

/// The mention of a type inside the namespace `enclosing`. A leading dot says that it has no namespace.
fn reference(name: &str, enclosing: &str) -> Value {
    if name.contains('.') || enclosing.is_empty() { name.into() } else { format!(".{name}").into() }
}

/// The schemas directly inside `schema`.
pub(crate) fn children(schema: &mut Value) -> Vec<&mut Value> {
    let mut found = Vec::new();
    match schema {
        Value::Array(branches) => found.extend(branches),
        Value::Object(object) => {
            for (key, value) in object {
                match (key.as_str(), value) {
                    ("fields", Value::Array(fields)) => {
                        found.extend(fields.iter_mut().filter_map(|field| field.get_mut("type")));
                    }
                    ("items" | "values", inner) => found.push(inner),
                    ("type", inner)
                        if !matches!(inner.as_str(), Some("record" | "error" | "enum" | "fixed" | "array" | "map")) =>
                    {
                        found.push(inner);
                    }
                    _ => {}
                }
            }
        }
        _ => {}
    }
    found
}

/// The full name of the type that `schema` defines, if it is a record, an enum or a fixed.
pub(crate) fn defined_name(schema: &Value, enclosing: &str) -> Option<String> {
    if !matches!(schema["type"].as_str()?, "record" | "error" | "enum" | "fixed") {
        return None;
    }
    Some(full_name(schema["name"].as_str()?, schema["namespace"].as_str().unwrap_or(enclosing)))
}

pub(crate) fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.strip_prefix('.').unwrap_or(name).into()
    } else {
        format!("{namespace}.{name}")
    }
}

pub(crate) fn namespace_of(full_name: &str) -> &str {
    full_name.rsplit_once('.').map_or("", |(namespace, _)| namespace)
}

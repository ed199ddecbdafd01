//! Finding the line on which a file defines a type or a field.

use std::rc::Rc;

use jsonptr::Pointer;

use super::LoadError;
use super::source::Source;
use crate::avro::plan::short_name;
use crate::fault::{Fault, Part};
use crate::{Json, Limits};

/// A file's JSON, whose keys borrow from its text, so that a key's address gives its line.
pub(crate) struct Outline<'s> {
    source: &'s Source,
    json: Json<'s>,
}

impl<'s> Outline<'s> {
    pub fn of(source: &'s Source) -> Self {
        Self { source, json: Json::parse(source.text.as_bytes(), &Limits::default()).unwrap_or(Json::Null) }
    }

    pub fn root(&self) -> &Json<'s> {
        &self.json
    }

    /// Each type that is written as an object, in the order of the text.
    pub fn types(&self) -> Vec<&Json<'s>> {
        self.schemas().into_iter().filter(|schema| matches!(schema, Json::Object(_))).collect()
    }

    /// Each type that is only named.
    pub fn mentions(&self) -> Vec<&str> {
        self.schemas().into_iter().filter_map(as_text).collect()
    }

    fn schemas(&self) -> Vec<&Json<'s>> {
        let mut found = Vec::new();
        let mut pending = vec![&self.json];
        while let Some(schema) = pending.pop() {
            found.push(schema);
            if let Json::Array(branches) = schema {
                pending.extend(branches.iter().rev());
            }
            pending.extend(fields(schema).iter().rev().filter_map(|field| field.get("type")));
            pending.extend(["type", "items", "values"].into_iter().filter_map(|key| schema.get(key)));
        }
        found
    }

    /// An error on the line of `key` in `object`, or of its first key if it has no such key.
    pub fn error(&self, object: &Json<'_>, key: &str, message: String) -> LoadError {
        let entries = if let Json::Object(entries) = object { &entries[..] } else { &[] };
        let found = entries.iter().find(|(name, _)| name == key).or(entries.first());
        self.error_at_text(found.map_or("", |(name, _)| name), message)
    }

    /// An error on the line of the last key in `pointer`.
    pub fn error_at_pointer(&self, pointer: &Pointer, message: String) -> LoadError {
        let mut value = &self.json;
        let mut last_key = (value, String::new());
        for token in pointer.tokens().map(|token| token.decoded().into_owned()) {
            let inner = match value {
                Json::Array(items) => token.parse().ok().and_then(|index: usize| items.get(index)),
                _ => value.get(&token).inspect(|_| last_key = (value, token.clone())),
            };
            let Some(inner) = inner else { break };
            value = inner;
        }
        self.error(last_key.0, &last_key.1, message)
    }

    /// An error on the line of `found`, which is one of the tree's keys or strings.
    pub fn error_at_text(&self, found: &str, message: String) -> LoadError {
        let text = &self.source.text;
        let offset = found.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        // A string with an escape in it is a copy, which lies outside the text.
        let line = (offset < text.len()).then(|| self.source.line_at(offset));
        LoadError { file: self.source.path.clone(), line, message }
    }
}

fn as_text<'j>(json: &'j Json<'_>) -> Option<&'j str> {
    if let Json::String(text) = json { Some(text) } else { None }
}

pub(super) fn fields<'j, 's>(schema: &'j Json<'s>) -> &'j [Json<'s>] {
    if let Some(Json::Array(fields)) = schema.get("fields") { fields } else { &[] }
}

pub(super) fn text<'j>(object: &'j Json<'_>, key: &str) -> Option<&'j str> {
    as_text(object.get(key)?)
}

/// An error at a named type's field, or at the type if it has no such field.
pub(super) fn error_at(sources: &[Rc<Source>], name: &str, field: Option<&str>, message: String) -> LoadError {
    error_for(sources, Fault::new(name, field.map_or(Part::Whole, |field| Part::Field(field.into())), message))
}

/// The error for a fault, in whichever of `sources` defines its type.
pub(super) fn error_for(sources: &[Rc<Source>], Fault { owner, part, message }: Fault) -> LoadError {
    for outline in sources.iter().map(|source| Outline::of(source)) {
        let has_name = |schema: &&Json<'_>| text(schema, "name").map(short_name) == Some(short_name(&owner));
        let Some(schema) = outline.types().into_iter().find(has_name) else { continue };
        let field = |name: &str| fields(schema).iter().find(|field| text(field, "name") == Some(name));
        return match (&part, schema.get("rules")) {
            (Part::Field(name) | Part::Default(name), _) if let Some(field) = field(name) => {
                outline.error(field, "name", message)
            }
            (Part::Rule(index), Some(Json::Array(rules))) if let Some(rule) = rules.get(*index) => {
                outline.error(rule, "check", message)
            }
            (Part::Attribute(key), _) => outline.error(schema, key, message),
            _ => outline.error(schema, "name", message),
        };
    }
    sources[0].error("name", message)
}

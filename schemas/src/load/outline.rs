//! Finding the line on which a file defines a type or a field.

use std::rc::Rc;

use super::LoadError;
use super::source::Source;
use crate::avro::plan::short_name;
use crate::{Json, Limits};

/// A file's JSON, whose keys borrow from its text, so that a key's address gives its line.
pub(super) struct Outline<'s> {
    source: &'s Source,
    json: Json<'s>,
}

impl<'s> Outline<'s> {
    pub fn of(source: &'s Source) -> Self {
        Self { source, json: Json::parse(source.text.as_bytes(), &Limits::default()).unwrap_or(Json::Null) }
    }

    /// Each type that is written as an object.
    pub fn types(&self) -> Vec<&Json<'s>> {
        let mut types = Vec::new();
        let mut pending = vec![&self.json];
        while let Some(schema) = pending.pop() {
            match schema {
                Json::Array(branches) => pending.extend(branches),
                Json::Object(_) => {
                    types.push(schema);
                    pending.extend(["type", "items", "values"].into_iter().filter_map(|key| schema.get(key)));
                    pending.extend(fields(schema).iter().filter_map(|field| field.get("type")));
                }
                _ => {}
            }
        }
        types
    }

    /// An error on the line of `key` in `object`.
    pub fn error(&self, object: &Json<'_>, key: &str, message: String) -> LoadError {
        LoadError { file: self.source.path.clone(), line: self.line_of_key(object, key), message }
    }

    fn line_of_key(&self, object: &Json<'_>, key: &str) -> Option<usize> {
        let Json::Object(entries) = object else { return None };
        let (found, _) = entries.iter().find(|(name, _)| name == key)?;
        let text = &self.source.text;
        let offset = found.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        // A key with an escape in it is a copy, which lies outside the text.
        (offset < text.len()).then(|| self.source.line_at(offset))
    }
}

pub(super) fn fields<'j, 's>(schema: &'j Json<'s>) -> &'j [Json<'s>] {
    if let Some(Json::Array(fields)) = schema.get("fields") { fields } else { &[] }
}

pub(super) fn text<'j>(object: &'j Json<'_>, key: &str) -> Option<&'j str> {
    if let Some(Json::String(text)) = object.get(key) { Some(text) } else { None }
}

/// An error at a named type's field, or at the type if it has no such field, in whichever of `sources` defines it.
pub(super) fn error_at(sources: &[Rc<Source>], name: &str, field: Option<&str>, message: String) -> LoadError {
    for outline in sources.iter().map(|source| Outline::of(source)) {
        let has_name = |schema: &&Json<'_>| text(schema, "name").map(short_name) == Some(short_name(name));
        if let Some(schema) = outline.types().into_iter().find(has_name) {
            let field = fields(schema).iter().find(|candidate| text(candidate, "name") == field);
            return outline.error(field.unwrap_or(schema), "name", message);
        }
    }
    sources[0].error("name", message)
}

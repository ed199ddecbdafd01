//! Converting a JSON Schema to an Avro record with constraints and rules, so that the same JSON passes both.
//!
//! Whatever the record cannot say is noted.

mod branch;
mod collections;
mod converter;
mod defaults;
mod documents;
mod names;
mod records;
mod scalars;
mod types;
mod unions;

use std::rc::Rc;

use serde_json::Value;

use self::converter::{Converter, Place};
use self::documents::Described;
pub(super) use self::documents::Documents;
use crate::LoadError;
use crate::load::Source;

/// The most alternatives that a document may have at its top.
const MAX_ALTERNATIVES: usize = 1000;

pub(super) struct Converted {
    /// The contract's record, without a stamp.
    pub record: Value,
    /// What it does not carry.
    pub notes: Vec<String>,
}

/// The record for a schema of an object, or one for each object of a union. There is none for any other schema.
pub(super) fn convert(
    documents: &Documents,
    source: &Rc<Source>,
    is_stamped: bool,
) -> Result<Vec<Converted>, Vec<LoadError>> {
    let alternatives = outermost_alternatives(documents, source).map_err(|error| vec![error])?;
    let (objects, others): (Vec<_>, Vec<_>) = alternatives.into_iter().partition(|one| one.has("properties"));
    let file_name = source.path.file_name().unwrap_or_default().to_string_lossy();
    let place = Place::root(file_name.split('.').next().unwrap_or_default());
    let records = objects.iter().enumerate().map(|(index, object)| {
        let mut converter = Converter::new(documents, types::convert);
        // Alternatives of one name would be taken for versions of one contract.
        let unnamed =
            if objects.len() > 1 { Place::field(&place.type_name, &(index + 1).to_string()) } else { place.clone() };
        let name = records::root(&mut converter, object, &unnamed, is_stamped);
        if !others.is_empty() {
            converter.note(&place, "some alternatives", "which are not objects with `properties`");
        }
        unions::name_tags(&mut converter);
        if !converter.errors.is_empty() {
            return Err(converter.errors);
        }
        let record =
            defaults::finish(&mut converter, &name).map_err(|error| vec![source.error("", error.to_string())])?;
        Ok(Converted { record, notes: converter.notes })
    });
    records.collect()
}

/// The document's schema, or each of its alternatives if it is a union.
fn outermost_alternatives(documents: &Documents, source: &Rc<Source>) -> Result<Vec<Described>, LoadError> {
    let mut found = Vec::new();
    let mut pending = vec![documents.root(source)?];
    for _ in 0..MAX_ALTERNATIVES {
        let Some(schema) = pending.pop() else { return Ok(found) };
        match documents.alternatives(&schema)?.filter(|_| !schema.has("properties")) {
            Some(alternatives) => pending.extend(alternatives.into_iter().rev()),
            None => found.push(schema),
        }
    }
    Err(source.error("", format!("it is a union of more than {MAX_ALTERNATIVES} alternatives, or holds itself")))
}

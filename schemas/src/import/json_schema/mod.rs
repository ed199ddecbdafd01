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
pub(super) use self::documents::Documents;
use crate::LoadError;
use crate::load::Source;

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
    let root = documents.root(source).map_err(|error| vec![error])?;
    let mut objects = vec![root.clone()];
    if !root.has("properties") {
        objects = documents.alternatives(&root).map_err(|error| vec![error])?.unwrap_or_default();
    }
    let file_name = source.path.file_name().unwrap_or_default().to_string_lossy();
    let place = Place::root(file_name.split('.').next().unwrap_or_default());
    let records = objects.iter().filter(|object| object.has("properties")).map(|object| {
        let mut converter = Converter::new(documents, types::convert);
        let name = records::root(&mut converter, object, &place, is_stamped);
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

//! The state of one schema's conversion.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::branch::Branch;
use super::documents::{Described, Documents, Part};
use super::names::{type_name, unused};
use crate::LoadError;

/// The limits on one schema. References and unions can multiply a short text.
const MAX_DEPTH: usize = 100;
const MAX_SCHEMAS: usize = 50_000;

/// Keywords that a contract has no counterpart of.
const UNCARRIED: [&str; 9] = [
    "not",
    "if",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "contains",
    "unevaluatedItems",
    "$dynamicRef",
    "$recursiveRef",
];

/// The conversion of one schema, which calls [`Converter::branches`] for those inside it.
type Convert = fn(&mut Converter<'_>, &Described, &Place) -> Vec<Branch>;

/// The field that a schema describes.
#[derive(Clone)]
pub(super) struct Place {
    /// `Record.field`, for notes.
    pub label: String,
    /// The name for a record or an enum here that has none of its own.
    pub type_name: String,
}

impl Place {
    pub fn root(name: &str) -> Self {
        Self { label: type_name(name), type_name: type_name(name) }
    }

    pub fn field(record: &str, field: &str) -> Self {
        Self { label: format!("{record}.{field}"), type_name: type_name(&format!("{record} {field}")) }
    }
}

/// A default in the JSON form. It can be written as Avro's only once all types are known.
pub(super) struct PendingDefault {
    pub record: String,
    pub field: String,
    pub value: Value,
}

pub(super) struct Converter<'d> {
    pub documents: &'d Documents,
    /// The records and enums, by name.
    pub definitions: IndexMap<String, Map<String, Value>>,
    /// The names of the records and enums, by a text that tells them from all others.
    pub known: HashMap<String, String>,
    /// The records of each union that has several.
    pub unions: Vec<(Place, Vec<String>)>,
    pub defaults: Vec<PendingDefault>,
    pub notes: Vec<String>,
    pub errors: Vec<LoadError>,
    /// The schemas that are being converted since the innermost record, to find a recursion that has none.
    pub open: Vec<String>,
    convert: Convert,
    taken_names: HashSet<String>,
    depth: usize,
    schemas: usize,
}

impl<'d> Converter<'d> {
    pub fn new(documents: &'d Documents, convert: Convert) -> Self {
        Self {
            documents,
            convert,
            definitions: IndexMap::new(),
            known: HashMap::new(),
            unions: Vec::new(),
            defaults: Vec::new(),
            notes: Vec::new(),
            errors: Vec::new(),
            open: Vec::new(),
            taken_names: HashSet::new(),
            depth: 0,
            schemas: 0,
        }
    }

    /// Notes that the contract lacks `what` at `place`, and why or with which result.
    pub fn note(&mut self, place: &Place, what: &str, why: &str) {
        let note = format!("{what} of `{}`, {why}", place.label);
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// A fault is kept for later, and the schema then counts as empty.
    pub fn describe(&mut self, parts: impl IntoIterator<Item = Part>) -> Described {
        self.documents.describe(parts).unwrap_or_else(|error| {
            self.errors.push(error);
            Described::default()
        })
    }

    pub fn take_name(&mut self, preferred: &str) -> String {
        unused(type_name(preferred), "", &mut self.taken_names)
    }

    pub fn note_uncarried(&mut self, schema: &Described, place: &Place) {
        for keyword in UNCARRIED.into_iter().filter(|keyword| schema.has(keyword)) {
            self.note(place, &format!("`{keyword}`"), "which needs a rule");
        }
    }

    /// The branches of a schema inside the current one.
    pub fn branches(&mut self, schema: &Described, place: &Place) -> Vec<Branch> {
        let Some(innermost) = schema.0.last() else { return vec![Branch::any()] };
        let identity = Vec::from_iter(schema.0.iter().map(Part::address)).join(" ");
        if self.open.contains(&identity) {
            self.note(place, "the type", "which holds itself outside any object, so it takes any JSON there");
            return vec![Branch::any()];
        }
        self.schemas += schema.0.len();
        if self.depth == MAX_DEPTH || self.schemas > MAX_SCHEMAS {
            if self.errors.is_empty() {
                let message = format!(
                    "it nests more than {MAX_DEPTH} deep, or has more than {MAX_SCHEMAS} schemas with its references written out"
                );
                self.errors.push(innermost.error("", message));
            }
            self.schemas = MAX_SCHEMAS;
            return vec![Branch::any()];
        }
        self.depth += 1;
        self.open.push(identity);
        let branches = (self.convert)(self, schema, place);
        self.open.pop();
        self.depth -= 1;
        branches
    }
}

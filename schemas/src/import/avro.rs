//! Avro files that name one another's types without saying where those are.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use serde_json::{Map, Value};

use crate::avro::bare::bare;
use crate::avro::imports::{self, PRIMITIVES, children, defined_name, full_name, namespace_of};
use crate::avro::plan::short_name;
use crate::load::{Source, explain};
use crate::{LoadError, Schema, SchemaError};

/// One file's definition of a named type.
struct Definition {
    source: Rc<Source>,
    json: Map<String, Value>,
    /// False if it stands inside another type.
    is_top: bool,
}

/// The named types of all the Avro files of an import.
pub(super) struct AvroFiles {
    definitions: HashMap<String, Vec<Definition>>,
}

impl AvroFiles {
    pub fn new<'s>(sources: impl Iterator<Item = &'s Rc<Source>>) -> Self {
        let mut definitions = HashMap::<_, Vec<_>>::new();
        for source in sources {
            let tops = top_types(&source.json);
            let top_names = Vec::from_iter(tops.iter().filter_map(|top| defined_name(top, "")));
            // A file that defines a name twice is reported when its own turn comes.
            for (name, json) in imports::definitions(&tops.into()).unwrap_or_default() {
                let is_top = top_names.contains(&name);
                definitions.entry(name).or_default().push(Definition { source: source.clone(), json, is_top });
            }
        }
        Self { definitions }
    }

    /// Each type at the top of a file, with all that it names.
    pub fn schemas(&self, source: &Rc<Source>) -> Vec<Result<Schema, Vec<LoadError>>> {
        let tops = top_types(&source.json);
        if let Err(error) = imports::definitions(&tops.clone().into()) {
            return vec![Err(explain(std::slice::from_ref(source), &error))];
        }
        tops.iter().filter(|top| **top != "null").map(|top| self.schema(top, source)).collect()
    }

    fn schema(&self, top: &Value, source: &Rc<Source>) -> Result<Schema, Vec<LoadError>> {
        let used = RefCell::new(vec![source.clone()]);
        let conflicts = RefCell::new(Vec::new());
        let find = |name: &str| {
            let (nearest, rival) = self.nearest(name, &source.path)?;
            if let Some(rival) = rival {
                let [first, second] = [nearest, rival].map(|definition| definition.source.path.display());
                let message = format!(
                    "`{name}` has one definition in {first} and another in {second}; import only the one that this file means"
                );
                conflicts
                    .borrow_mut()
                    .push(source.error(if source.line_of(name).is_some() { name } else { short_name(name) }, message));
            }
            let mut used = used.borrow_mut();
            if !used.iter().any(|known| Rc::ptr_eq(known, &nearest.source)) {
                used.push(nearest.source.clone());
            }
            Some(&nearest.json)
        };
        let parsed = imports::inline_with(top, &find).and_then(|json| Schema::from_json(&json, &[]));
        let mut conflicts = conflicts.take();
        conflicts.dedup();
        if !conflicts.is_empty() {
            return Err(conflicts);
        }
        parsed.map_err(|error| {
            let mut errors = explain(&used.borrow(), &error);
            if let SchemaError::Undefined(name) = &error {
                for found in &mut errors {
                    found.message = self.undefined(name);
                }
            }
            errors
        })
    }

    /// The definition that a file at `path` means, and another that it could mean as well.
    ///
    /// Its own comes first, then one in the nearest folder, and there one at the top of a file.
    fn nearest(&self, name: &str, path: &Path) -> Option<(&Definition, Option<&Definition>)> {
        let closeness = |definition: &&Definition| {
            let shared =
                definition.source.path.components().zip(path.components()).take_while(|(left, right)| left == right);
            (shared.count(), definition.is_top)
        };
        let all = self.definitions.get(name)?;
        let best = all.iter().map(|definition| closeness(&definition)).max()?;
        let mut nearest = all.iter().filter(|definition| closeness(definition) == best);
        let first = nearest.next()?;
        Some((first, nearest.find(|other| types_of(&other.json, name) != types_of(&first.json, name))))
    }

    fn undefined(&self, name: &str) -> String {
        let namesakes = self.definitions.iter().filter(|(other, _)| short_name(other) == short_name(name));
        match namesakes.min_by_key(|(other, _)| *other) {
            Some((other, found)) => {
                format!(
                    "no file defines `{name}`, but {} defines `{other}`; write its full name",
                    found[0].source.path.display()
                )
            }
            None => format!("no file defines `{name}`; correct the name, or import the folder that has it too"),
        }
    }
}

/// The types of a file: its one type, the branches of its union, or a protocol's types.
fn top_types(json: &Value) -> Vec<Value> {
    match json {
        Value::Array(branches) => branches.clone(),
        Value::Object(protocol) if protocol.contains_key("protocol") => {
            let mut types = json["types"].as_array().cloned().unwrap_or_default();
            for definition in types.iter_mut().filter_map(Value::as_object_mut) {
                if let Some(namespace) = protocol.get("namespace") {
                    definition.entry("namespace").or_insert(namespace.clone());
                }
            }
            types
        }
        _ => vec![json.clone()],
    }
}

/// A definition without its attributes, and with the full name of each named type in it, for comparing.
fn types_of(definition: &Map<String, Value>, name: &str) -> Value {
    fn name_inner_types(schema: &mut Value, namespace: &str) {
        for child in children(schema) {
            match (defined_name(child, namespace), child.as_str()) {
                (Some(name), _) => *child = name.into(),
                (_, Some(name)) if !PRIMITIVES.contains(&name) => *child = full_name(name, namespace).into(),
                _ => name_inner_types(child, namespace),
            }
        }
    }
    let mut json = Value::from(definition.clone());
    name_inner_types(&mut json, namespace_of(name));
    json["name"] = name.into();
    json["namespace"] = Value::Null;
    bare(&json)
}

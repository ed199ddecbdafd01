//! A parsed, self-contained schema: a contract's, or the one that a record was written with.

use std::panic::catch_unwind;
use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value};

use super::bare::{bare, unescape};
use super::plan::{Plan, ROOT, short_name};
use super::{SchemaError, imports, shape};
use crate::constraints::is_keyword;

/// Dropgate's own attributes at the top of a file.
const FILE_ATTRIBUTES: [&str; 4] = ["imports", "reply", "stamped", "retired"];
/// Dropgate's own attributes on records and fields.
const TYPE_ATTRIBUTES: [&str; 3] = ["rules", "shared_with_body", "sensitive"];
/// Dropgate's own attributes on one kind of type, each after that kind. Other tools use their names elsewhere.
const FORM_ATTRIBUTES: [(&str, &str); 3] = [("string", "json"), ("enum", "labels"), ("record", "discriminator")];

/// A parsed Avro schema that defines all the types that it uses.
#[derive(Debug)]
pub struct Schema {
    pub(crate) json: Value,
    pub(crate) plan: Plan,
    shape: String,
    branches: OnceLock<Vec<Arc<Self>>>,
}

impl Schema {
    /// Parses `text`, whose named types may be defined in `references`.
    pub fn parse(text: &str, references: &[String]) -> Result<Self, SchemaError> {
        let references: Vec<Value> =
            references.iter().map(|text| serde_json::from_str(text)).collect::<Result<_, _>>()?;
        Self::from_json(&serde_json::from_str(text)?, &references)
    }

    pub(crate) fn from_json(json: &Value, imports: &[Value]) -> Result<Self, SchemaError> {
        let json = imports::inline(json, imports)?;
        let types = bare(&json);
        // The parser panics on some odd attributes, and a registered schema is untrusted input.
        let parsed = catch_unwind(|| apache_avro::Schema::parse(types))
            .map_err(|_| SchemaError::Avro("the parser gave up on it".into()))?
            .map_err(|error| match error.into_details() {
                apache_avro::error::Details::ParsePrimitive(name) => SchemaError::Undefined(unescape(&name)),
                details => SchemaError::Avro(unescape(&details.to_string())),
            })?;
        let plan = Plan::compile(&parsed, &json)?;
        Ok(Self { shape: shape::canonical(&plan, ROOT), plan, json, branches: OnceLock::new() })
    }

    /// The schema of each branch, if the root is a union, as it is for a topic with several types of event.
    ///
    /// Such a datum is the branch's index and then a datum of that branch; see [`split_branch`](crate::split_branch).
    pub fn branches(&self) -> Option<&[Arc<Self>]> {
        let written = self.json.as_array()?;
        let parse = |branch| Self::from_json(branch, std::slice::from_ref(&self.json)).map(Arc::new);
        // A branch that names an earlier one's types may be too deep once it defines them. No branch is then known.
        Some(self.branches.get_or_init(|| written.iter().map(parse).collect::<Result<_, _>>().unwrap_or_default()))
    }

    /// The full name of the root type.
    pub fn name(&self) -> &str {
        self.plan.node(ROOT).branch_name()
    }

    /// Whether the two roots have one name, or one has the other's name as an alias.
    pub fn is_called_like(&self, written: &Self) -> bool {
        self.name() == written.name() || self.has_alias(written.name()) || written.has_alias(self.name())
    }

    fn has_alias(&self, name: &str) -> bool {
        self.plan.record(ROOT).is_some_and(|root| root.aliases.iter().any(|alias| alias == short_name(name)))
    }

    /// A text that is equal for two schemas exactly when their names, order, types and logical types are.
    pub fn shape(&self) -> &str {
        &self.shape
    }

    /// The schema for a registry: self-contained, and without Dropgate's attributes, which may change within a version.
    pub fn plain_avro(&self) -> Value {
        let mut json =
            self.without(|key| FILE_ATTRIBUTES.contains(&key) || TYPE_ATTRIBUTES.contains(&key) || is_keyword(key));
        edit(&mut json, &mut |object, is_field| {
            for (kind, attribute) in FORM_ATTRIBUTES {
                if !is_field && object.get("type").is_some_and(|own| own == kind) {
                    object.shift_remove(attribute);
                }
            }
        });
        json
    }

    /// The schema with its rules, as one file that imports nothing.
    pub(crate) fn self_contained(&self) -> Value {
        let mut json = self.without(|key| FILE_ATTRIBUTES.contains(&key));
        if self.json["stamped"] == false {
            json["stamped"] = false.into();
        }
        json
    }

    fn without(&self, is_left_out: impl Fn(&str) -> bool) -> Value {
        let mut json = self.json.clone();
        edit(&mut json, &mut |object, _| object.retain(|key, _| !is_left_out(key)));
        json
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }
}

/// Calls `change` for each type that is written as an object, and for each field, in the order of the text. The flag is
/// true for a field.
pub(crate) fn edit(schema: &mut Value, change: &mut impl FnMut(&mut Map<String, Value>, bool)) {
    if let Some(object) = schema.as_object_mut() {
        change(object, false);
    }
    if let Some(Value::Array(fields)) = schema.get_mut("fields") {
        for field in fields.iter_mut().filter_map(Value::as_object_mut) {
            change(field, true);
            if let Some(field_type) = field.get_mut("type") {
                edit(field_type, change);
            }
        }
        return;
    }
    for child in imports::children(schema) {
        edit(child, change);
    }
}

//! A parsed, self-contained schema: a contract's, or the one that a record was written with.

use std::panic::catch_unwind;

use serde_json::Value;

use super::plan::{Plan, ROOT};
use super::{imports, shape};

/// The attributes that only Dropgate reads, on records and on fields.
pub(crate) const CONTRACT_ATTRIBUTES: [&str; 7] =
    ["imports", "rules", "shared_with_body", "reply", "stamped", "retired", "sensitive"];

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("not JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the type `{0}` has two different definitions")]
    Redefined(String),
    #[error("the type `{0}` is not defined; define it, or import the file that does")]
    Undefined(String),
    #[error("its types are nested more than {0} deep")]
    TooDeep(usize),
    #[error("not a valid Avro schema: {0}")]
    Avro(String),
}

#[derive(Debug)]
pub struct Schema {
    json: Value,
    pub(crate) plan: Plan,
    shape: String,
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
        // The parser panics on some odd attributes, and a registered schema is outside input.
        let parsed = catch_unwind(|| apache_avro::Schema::parse(json.clone()))
            .map_err(|_| SchemaError::Avro("the parser gave up on it".into()))?
            .map_err(|error| match error.into_details() {
                apache_avro::error::Details::ParsePrimitive(name) => SchemaError::Undefined(name),
                details => SchemaError::Avro(details.to_string()),
            })?;
        let plan = Plan::compile(&parsed).map_err(SchemaError::Undefined)?;
        Ok(Self { shape: shape::canonical(&plan), plan, json })
    }

    /// The full name of the root type.
    pub fn name(&self) -> &str {
        self.plan.node(ROOT).branch_name()
    }

    /// Equal for two schemas exactly when their names, order, types and logical types are.
    pub fn shape(&self) -> &str {
        &self.shape
    }

    /// The schema as registries get it: self-contained, and without what may change in place.
    pub fn plain_avro(&self) -> Value {
        let mut json = self.json.clone();
        strip(&mut json);
        json
    }
}

fn strip(schema: &mut Value) {
    let remove = |from: &mut Value| {
        if let Some(object) = from.as_object_mut() {
            object.retain(|key, _| !CONTRACT_ATTRIBUTES.contains(&key.as_str()));
        }
    };
    remove(schema);
    schema.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten().for_each(remove);
    imports::children(schema).into_iter().for_each(strip);
}

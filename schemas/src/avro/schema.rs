//! A parsed, self-contained schema: a contract's, or the one that a record was written with.

use std::panic::catch_unwind;

use serde_json::{Map, Value};

use super::plan::{HIDDEN_DEFAULT, Plan, ROOT, Record, short_name};
use super::{SchemaError, imports, shape};

/// The attributes that only Dropgate reads: at the top of a file, and on records and fields.
const FILE_ATTRIBUTES: [&str; 4] = ["imports", "reply", "stamped", "retired"];
const TYPE_ATTRIBUTES: [&str; 3] = ["rules", "shared_with_body", "sensitive"];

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
        let mut hidden = json.clone();
        edit(&mut hidden, &mut |object, is_field| {
            let default = is_field.then(|| object.shift_remove("default")).flatten();
            object.shift_remove(HIDDEN_DEFAULT);
            object.extend(default.map(|default| (HIDDEN_DEFAULT.into(), default)));
        });
        // The parser panics on some odd attributes, and a registered schema is outside input.
        let parsed = catch_unwind(|| apache_avro::Schema::parse(hidden))
            .map_err(|_| SchemaError::Avro("the parser gave up on it".into()))?
            .map_err(|error| match error.into_details() {
                apache_avro::error::Details::ParsePrimitive(name) => SchemaError::Undefined(name),
                details => SchemaError::Avro(details.to_string()),
            })?;
        let plan = Plan::compile(&parsed).map_err(SchemaError::Undefined)?;
        Ok(Self { shape: shape::canonical(&plan, ROOT), plan, json })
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
        self.plan.record(ROOT).is_some_and(|root: &Record| root.aliases.iter().any(|alias| alias == short_name(name)))
    }

    /// Equal for two schemas exactly when their names, order, types and logical types are.
    pub fn shape(&self) -> &str {
        &self.shape
    }

    /// The schema as registries get it: self-contained, and without what may change in place.
    pub fn plain_avro(&self) -> Value {
        self.without(&[&FILE_ATTRIBUTES[..], &TYPE_ATTRIBUTES].concat())
    }

    /// The schema with its rules, as one file that imports nothing.
    pub(crate) fn self_contained(&self) -> Value {
        let mut json = self.without(&FILE_ATTRIBUTES);
        if self.json["stamped"] == false {
            json["stamped"] = false.into();
        }
        json
    }

    fn without(&self, attributes: &[&str]) -> Value {
        let mut json = self.json.clone();
        edit(&mut json, &mut |object, _| object.retain(|key, _| !attributes.contains(&key.as_str())));
        json
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }
}

/// Gives `change` each type that is written as an object, and each field, saying which it is.
fn edit(schema: &mut Value, change: &mut impl FnMut(&mut Map<String, Value>, bool)) {
    schema.as_object_mut().into_iter().for_each(|object| change(object, false));
    let fields = schema.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten();
    fields.filter_map(Value::as_object_mut).for_each(|field| change(field, true));
    imports::children(schema).into_iter().for_each(|child| edit(child, change));
}

//! The JSON Schema of the strict form.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{KEY, Provider, VALUE};
use crate::Contract;
use crate::Sensitive;
use crate::avro::plan::{Field, Node, NodeId, Plan, ROOT};
use crate::codegen::schema_parts::{Keywords, described, document, hint, object, scalar, shared_records, with_doc};
use crate::json::{needs_wrapper, with_decoded_default, write_value};

/// The schema of a contract's body for a provider's strict mode.
///
/// A constraint whose keyword the provider does not take is still in its record's description, as the rules are.
pub fn schema(contract: &Contract, provider: Provider) -> Value {
    let plan = &contract.schema.plan;
    let mut writer = Writer { contract, plan, provider, shared: shared_records(plan), definitions: Map::new() };
    let root = writer.record(ROOT, contract.body_fields());
    document(contract, root, writer.definitions)
}

struct Writer<'a> {
    contract: &'a Contract,
    plan: &'a Plan,
    provider: Provider,
    shared: HashSet<NodeId>,
    /// A definition is null while it is being written.
    definitions: Map<String, Value>,
}

impl Writer<'_> {
    fn record<'f>(&mut self, id: NodeId, fields: impl Iterator<Item = (usize, &'f Field)>) -> Value {
        let mut properties = Map::new();
        for (position, field) in fields {
            let schema = self.schema(field.node, Keywords::of_field(self.contract, id, position));
            let prose = Vec::from_iter(field.doc.clone().into_iter().chain(self.default_hint(field)));
            properties.insert(field.name.clone(), described(schema, &prose.join("\n\n")));
        }
        with_doc(self.object(properties), self.contract, id)
    }

    /// The model must write the field anyway. A default with parts may look different in the strict form.
    fn default_hint(&self, field: &Field) -> Option<String> {
        let mut text = Vec::new();
        with_decoded_default(self.plan, field, |value| match value.node(0) {
            Node::Json => text = json!(value.text(0)).to_string().into(),
            _ => write_value(value, value.cell(0).node, 0, Sensitive::Reveal, &mut text),
        })?;
        let has_parts = matches!(text.first(), Some(b'[' | b'{'));
        (!has_parts).then(|| format!("The default is {}.", String::from_utf8_lossy(&text)))
    }

    fn schema(&mut self, id: NodeId, keywords: Keywords<'_>) -> Value {
        let node = self.plan.node(id);
        let mut schema = match node {
            Node::Array(item) => json!({"type": "array", "items": self.schema(*item, keywords)}),
            Node::Map(value) => {
                let entry = [(KEY.into(), json!({"type": "string"})), (VALUE.into(), self.schema(*value, keywords))];
                json!({"type": "array", "items": self.object(Map::from_iter(entry)), "description": "Each key appears once."})
            }
            Node::Union(branches) => {
                json!({"anyOf": Vec::from_iter(branches.iter().map(|branch| self.branch(branches, *branch, keywords)))})
            }
            Node::Json => json!({"type": "string", "description": "The JSON text of any value, such as {\"a\": [1]}."}),
            Node::Record(record) if self.is_being_written(id) => {
                let prose = format!("The JSON text of an object with the schema of the enclosing `{}`.", record.name);
                json!({"type": "string", "description": prose})
            }
            Node::Record(record) if self.shared.contains(&id) => {
                if !self.definitions.contains_key(&record.name) {
                    self.definitions.insert(record.name.clone(), Value::Null);
                    self.definitions[&record.name] = self.record(id, record.fields.iter().enumerate());
                }
                json!({"$ref": format!("#/$defs/{}", record.name)})
            }
            Node::Record(record) => self.record(id, record.fields.iter().enumerate()),
            _ => scalar(self.contract, id),
        };
        // Not every provider takes the format.
        if schema.get("format").is_some() {
            schema["description"] = hint(node).into();
        }
        for (name, value) in keywords.on(self.plan, id) {
            schema[name] = value;
        }
        self.without_foreign_keywords(schema)
    }

    fn branch(&mut self, branches: &[NodeId], branch: NodeId, keywords: Keywords<'_>) -> Value {
        let has_rivals = self.plan.not_null(branches).count() > 1;
        let is_wrapped = has_rivals && (self.is_being_written(branch) || needs_wrapper(self.plan, branches, branch));
        let plain = self.schema(branch, keywords);
        if !is_wrapped {
            return plain;
        }
        self.object(Map::from_iter([(self.plan.node(branch).branch_name().into(), plain)]))
    }

    fn is_being_written(&self, id: NodeId) -> bool {
        self.plan.record(id).is_some_and(|record| self.definitions.get(&record.name) == Some(&Value::Null))
    }

    fn object(&self, properties: Map<String, Value>) -> Value {
        let required = Vec::from_iter(properties.keys().cloned());
        self.without_foreign_keywords(object(properties, required))
    }

    fn without_foreign_keywords(&self, mut schema: Value) -> Value {
        if let Value::Object(keywords) = &mut schema {
            keywords.retain(|keyword, value| self.provider.takes(keyword, value));
        }
        schema
    }
}

//! A contract's body as a JSON Schema of the JSON form.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::defaults::default_in_json_form;
use super::schema_parts::{Keywords, described, document, object, scalar, shared_records, with_doc, with_key};
use crate::Contract;
use crate::avro::plan::{Field, Node, NodeId, Plan, ROOT};
use crate::json::{Wrapping, wrapping};

/// The JSON Schema of a contract's body.
///
/// `location` is where the schema will be placed in its document, such as `#`. If `stamp` is true, the schema also
/// allows a stamp.
pub fn json_schema(contract: &Contract, location: &str, stamp: bool) -> Value {
    let plan = &contract.schema.plan;
    let mut writer = Writer { contract, plan, location, shared: shared_records(plan), definitions: Map::new() };
    let mut root = writer.record(ROOT, contract.body_fields());
    if stamp && let Some(stamp) = &contract.stamp {
        root["properties"]["stamp"] = writer.schema(stamp.node, Keywords::default());
    }
    document(contract, root, writer.definitions)
}

struct Writer<'a> {
    contract: &'a Contract,
    plan: &'a Plan,
    location: &'a str,
    shared: HashSet<NodeId>,
    definitions: Map<String, Value>,
}

impl Writer<'_> {
    fn record<'f>(&mut self, id: NodeId, fields: impl Iterator<Item = (usize, &'f Field)>) -> Value {
        let mut properties = Map::new();
        let mut required = Vec::new();
        for (position, field) in fields {
            let schema = self.schema(field.node, Keywords::of_field(self.contract, id, position));
            let mut schema = described(schema, field.doc.as_deref().unwrap_or_default());
            match default_in_json_form(self.plan, field) {
                Some(default) => schema = with_key(schema, "default", default),
                None => required.push(field.name.clone()),
            }
            properties.insert(field.name.clone(), schema);
        }
        with_doc(object(properties, required), self.contract, id)
    }

    fn schema(&mut self, id: NodeId, keywords: Keywords<'_>) -> Value {
        let node = self.plan.node(id);
        let mut schema = match node {
            Node::Array(item) => json!({"type": "array", "items": self.schema(*item, keywords)}),
            Node::Map(value) => json!({"type": "object", "additionalProperties": self.schema(*value, keywords)}),
            Node::Union(branches) => {
                let forms = branches.iter().flat_map(|branch| self.branch(branches, *branch, keywords));
                json!({"anyOf": Vec::from_iter(forms)})
            }
            Node::Record(record) if self.shared.contains(&id) => {
                if !self.definitions.contains_key(&record.name) {
                    self.definitions.insert(record.name.clone(), Value::Null);
                    self.definitions[&record.name] = self.record(id, record.fields.iter().enumerate());
                }
                json!({"$ref": format!("{}/$defs/{}", self.location, record.name)})
            }
            Node::Record(record) => self.record(id, record.fields.iter().enumerate()),
            _ => scalar(self.contract, id),
        };
        for (name, value) in keywords.on(self.plan, id) {
            schema[name] = value;
        }
        if matches!(node, Node::Float | Node::Double)
            && let words @ [_, ..] = &keywords.non_finite(self.plan, id)[..]
        {
            return json!({"anyOf": [schema, {"type": "string", "enum": words}]});
        }
        schema
    }

    /// The forms that a value of this branch may have.
    fn branch(&mut self, branches: &[NodeId], branch: NodeId, keywords: Keywords<'_>) -> Vec<Value> {
        let name = self.plan.node(branch).branch_name();
        let plain = self.schema(branch, keywords);
        let wrapped = |plain| object(Map::from_iter([(name.into(), plain)]), vec![name.into()]);
        match wrapping(self.plan, branches, branch) {
            Wrapping::Never => vec![plain],
            Wrapping::Sometimes => vec![plain.clone(), wrapped(plain)],
            Wrapping::Always => vec![wrapped(plain)],
        }
    }
}

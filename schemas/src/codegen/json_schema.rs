//! A contract's body as a JSON Schema, which a model can be given as a tool's parameters.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::defaults::default_in_json_form;
use super::text::description;
use crate::Contract;
use crate::avro::logical::Temporal;
use crate::avro::plan::{Field, Meaning, Node, NodeId, Plan, ROOT};
use crate::json::{Dialect, needs, needs_wrapper};

/// The JSON Schema of a contract's body.
///
/// `location` is where the schema will be placed in its document, such as `#`. If `stamp` is true, the schema also
/// allows a stamp.
pub fn json_schema(contract: &Contract, location: &str, stamp: bool) -> Value {
    let plan = &contract.schema.plan;
    let mut uses = HashMap::from([(ROOT, 1)]);
    for child in plan.nodes.iter().flat_map(Node::children) {
        *uses.entry(child.node).or_default() += 1;
    }
    let mut writer = Writer { contract, plan, location, uses, definitions: Map::new() };
    let mut schema = json!({"title": contract.name});
    merge(&mut schema, writer.record(ROOT, contract.body_fields().map(|(_, field)| field)));
    if stamp && let Some(stamp) = &contract.stamp {
        schema["properties"]["stamp"] = writer.schema(stamp.node);
    }
    if !writer.definitions.is_empty() {
        schema["$defs"] = writer.definitions.into();
    }
    schema
}

struct Writer<'a> {
    contract: &'a Contract,
    plan: &'a Plan,
    location: &'a str,
    /// The number of places in which each type is used.
    uses: HashMap<NodeId, usize>,
    definitions: Map<String, Value>,
}

/// Adds the keys of `more`. Descriptions are joined.
fn merge(schema: &mut Value, more: Value) {
    for (key, value) in more.as_object().into_iter().flatten().filter(|(_, value)| *value != "") {
        schema[key] = match (schema.get(key), value) {
            (Some(Value::String(earlier)), Value::String(more)) if key == "description" => {
                format!("{more}\n\n{earlier}").into()
            }
            _ => value.clone(),
        };
    }
}

impl Writer<'_> {
    fn record<'f>(&mut self, id: NodeId, fields: impl Iterator<Item = &'f Field>) -> Value {
        let mut properties = Map::new();
        let mut required = Vec::new();
        for field in fields {
            let mut schema = self.schema(field.node);
            merge(&mut schema, json!({"description": field.doc.as_deref().unwrap_or_default()}));
            match default_in_json_form(self.plan, field) {
                Some(default) => schema["default"] = default,
                None => required.push(&field.name),
            }
            // OpenAI refuses a reference that has siblings.
            if let Some(keys) = schema.as_object_mut().filter(|keys| keys.len() > 1)
                && let Some(reference) = keys.shift_remove("$ref")
            {
                keys.insert("anyOf".into(), json!([{"$ref": reference}]));
            }
            properties.insert(field.name.clone(), schema);
        }
        let mut schema = json!({"type": "object"});
        let description = description(self.contract, id);
        merge(
            &mut schema,
            json!({"description": description, "properties": properties, "required": required, "additionalProperties": false}),
        );
        schema
    }

    fn schema(&mut self, id: NodeId) -> Value {
        let mut schema = self.unconstrained(id);
        // A decimal is a string here, so only its record's description has its range.
        if !matches!(self.plan.node(id), Node::Binary(_)) {
            for constraint in self.contract.constraints.all().filter(|constraint| constraint.node == id) {
                schema[constraint.name] = constraint.stated.clone();
            }
        }
        schema
    }

    fn unconstrained(&mut self, id: NodeId) -> Value {
        let node = self.plan.node(id);
        let hint = || format!("This {}.", needs(node, Dialect::Form));
        match node {
            Node::Null | Node::Boolean | Node::String => json!({"type": node.branch_name()}),
            Node::Int => json!({"type": "integer", "minimum": i32::MIN, "maximum": i32::MAX}),
            Node::Json => json!({}),
            Node::Long => json!({"type": "integer"}),
            Node::Float | Node::Double => json!({"type": "number"}),
            Node::Uuid => json!({"type": "string", "format": "uuid"}),
            Node::Temporal(Temporal::Date) => json!({"type": "string", "format": "date"}),
            Node::Temporal(Temporal::Timestamp { local: false, .. }) => {
                json!({"type": "string", "format": "date-time", "description": hint()})
            }
            // JSON Schema's formats for these two demand an offset.
            Node::Temporal(_) => json!({"type": "string", "description": hint()}),
            Node::Binary(binary) => match binary.meaning {
                Meaning::Uuid => json!({"type": "string", "format": "uuid"}),
                Meaning::Decimal(_) => {
                    json!({"type": "string", "pattern": "^-?[0-9]+(\\.[0-9]+)?$", "description": hint()})
                }
                _ => json!({"type": "string", "contentEncoding": "base64", "description": hint()}),
            },
            Node::Enum(symbols) => {
                let mut schema = json!({"type": "string", "enum": symbols.symbols});
                merge(&mut schema, json!({"description": description(self.contract, id)}));
                schema
            }
            Node::Array(item) => json!({"type": "array", "items": self.schema(*item)}),
            Node::Map(value) => json!({"type": "object", "additionalProperties": self.schema(*value)}),
            Node::Union(branches) => {
                json!({"anyOf": branches.iter().flat_map(|branch| self.branch(branches, *branch)).collect::<Vec<_>>()})
            }
            // Not every model takes references, so only a record that is used again gets one.
            Node::Record(record) if self.uses[&id] == 1 => self.record(id, record.fields.iter()),
            Node::Record(record) => {
                if !self.definitions.contains_key(&record.name) {
                    self.definitions.insert(record.name.clone(), Value::Null);
                    self.definitions[&record.name] = self.record(id, record.fields.iter());
                }
                json!({"$ref": format!("{}/$defs/{}", self.location, record.name)})
            }
        }
    }

    /// The forms that a value of this branch may have.
    fn branch(&mut self, branches: &[NodeId], branch: NodeId) -> Vec<Value> {
        let name = self.plan.node(branch).branch_name();
        let schema = self.schema(branch);
        if !needs_wrapper(self.plan, branches, branch) {
            return vec![schema];
        }
        let wrapped =
            json!({"type": "object", "properties": {name: schema}, "required": [name], "additionalProperties": false});
        if self.plan.not_null(branches).count() == 1 { vec![schema, wrapped] } else { vec![wrapped] }
    }
}

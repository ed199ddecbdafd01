//! The parts of a JSON Schema that the JSON form, the strict form and generated classes have in common.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::text::description;
use crate::Contract;
use crate::avro::logical::Temporal;
use crate::avro::plan::{Meaning, Node, NodeId, Plan, ROOT};
use crate::constraints::Constraint;
use crate::json::{Dialect, needs};

/// The constraints that one field states, on its own value or on those inside it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Keywords<'a>(&'a [Constraint]);

impl<'a> Keywords<'a> {
    pub fn of_field(contract: &'a Contract, record: NodeId, position: usize) -> Self {
        let field = contract.constraints.of_record(record).iter().find(|field| field.position == position);
        Self(field.map_or(&[], |field| &field.constraints))
    }

    /// Those on one type. A decimal is a string in JSON, so only its record's description has its range.
    pub fn on(self, plan: &Plan, id: NodeId) -> Map<String, Value> {
        let own = self.0.iter().filter(|constraint| constraint.node == id && !matches!(plan.node(id), Node::Binary(_)));
        own.map(|constraint| (constraint.name.into(), constraint.stated.clone())).collect()
    }

    /// The strings that stand for numbers which JSON lacks, as far as a float's or a double's bounds allow them.
    pub fn non_finite(self, plan: &Plan, id: NodeId) -> Vec<&'static str> {
        let keywords = self.on(plan, id);
        let has_floor = keywords.contains_key("minimum") || keywords.contains_key("exclusiveMinimum");
        let has_ceiling = keywords.contains_key("maximum") || keywords.contains_key("exclusiveMaximum");
        match (has_floor, has_ceiling) {
            (false, false) => vec!["NaN", "Infinity", "-Infinity"],
            (true, false) => vec!["Infinity"],
            (false, true) => vec!["-Infinity"],
            (true, true) => Vec::new(),
        }
    }
}

/// The records that are used in several places. Not every model takes references, so only these get one.
pub(crate) fn shared_records(plan: &Plan) -> HashSet<NodeId> {
    let mut seen = HashSet::from([ROOT]);
    let uses = plan.nodes.iter().flat_map(Node::children).map(|child| child.node);
    uses.filter(|id| plan.record(*id).is_some() && !seen.insert(*id)).collect()
}

/// The sentence that says how a value of this type is written.
pub(crate) fn hint(node: &Node) -> String {
    format!("This {}.", needs(node, Dialect::Form))
}

/// The schema of a type that holds no other.
pub(crate) fn scalar(contract: &Contract, id: NodeId) -> Value {
    let node = contract.schema.plan.node(id);
    match node {
        Node::Int => json!({"type": "integer", "minimum": i32::MIN, "maximum": i32::MAX}),
        Node::Json => json!({}),
        Node::Long => json!({"type": "integer"}),
        Node::Float | Node::Double => json!({"type": "number"}),
        Node::Uuid => json!({"type": "string", "format": "uuid"}),
        Node::Temporal(Temporal::Date) => json!({"type": "string", "format": "date"}),
        Node::Temporal(Temporal::Timestamp { local: false, .. }) => {
            json!({"type": "string", "format": "date-time", "description": hint(node)})
        }
        // JSON Schema's formats for these two demand an offset.
        Node::Temporal(_) => json!({"type": "string", "description": hint(node)}),
        Node::Binary(binary) => match binary.meaning {
            Meaning::Uuid => json!({"type": "string", "format": "uuid"}),
            Meaning::Decimal(_) => {
                json!({"type": "string", "pattern": "^-?[0-9]+(\\.[0-9]+)?$", "description": hint(node)})
            }
            _ => json!({"type": "string", "contentEncoding": "base64", "description": hint(node)}),
        },
        Node::Enum(symbols) => with_doc(json!({"type": "string", "enum": symbols.labels}), contract, id),
        _ => json!({"type": node.branch_name()}),
    }
}

/// An object with these properties and no other.
pub(crate) fn object(properties: Map<String, Value>, required: Vec<String>) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// Adds a named type's doc and rules.
pub(crate) fn with_doc(schema: Value, contract: &Contract, id: NodeId) -> Value {
    described(schema, &description(contract, id))
}

/// Puts `prose` before the schema's own description.
pub(crate) fn described(schema: Value, prose: &str) -> Value {
    match schema["description"].as_str() {
        _ if prose.is_empty() => schema,
        Some(own) => {
            let both = format!("{prose}\n\n{own}");
            with_key(schema, "description", both.into())
        }
        None => with_key(schema, "description", prose.into()),
    }
}

/// OpenAI and Gemini refuse a reference that has siblings, so that moves into an `anyOf`.
pub(crate) fn with_key(schema: Value, key: &str, value: Value) -> Value {
    let mut schema = if schema.get("$ref").is_some() { json!({"anyOf": [schema]}) } else { schema };
    schema[key] = value;
    schema
}

/// The root's schema with its title first, and its definitions last.
pub(crate) fn document(contract: &Contract, root: Value, definitions: Map<String, Value>) -> Value {
    let mut keys = Map::from_iter([("title".into(), contract.name.as_str().into())]);
    if let Value::Object(root) = root {
        keys.extend(root);
    }
    if !definitions.is_empty() {
        keys.insert("$defs".into(), definitions.into());
    }
    keys.into()
}

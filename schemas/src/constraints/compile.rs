//! Finding the constraints in a schema's JSON. The Avro parser drops the attributes of primitive types.

use serde_json::Value;

use super::keyword::KEYWORDS;
use super::{Constraint, Constraints, FieldConstraints};
use crate::avro::plan::{Node, NodeId, Plan, ROOT, Record};
use crate::fault::{Fault, Part};

impl Constraints {
    /// `json` is the text of `plan`. A keyword whose value has the wrong type is left to the check of attributes.
    pub fn compile(plan: &Plan, json: &Value, faults: &mut Vec<Fault>) -> Self {
        let by_record = plan.nodes.iter().map(|_| Vec::new()).collect();
        let mut compiler = Compiler { plan, by_record, faults };
        compiler.add_type(json, ROOT, 0, &mut Found::default());
        let has_any = compiler.by_record.iter().any(|fields| !fields.is_empty());
        Self { by_record: if has_any { compiler.by_record } else { Vec::new() } }
    }
}

/// What one field states.
#[derive(Default)]
struct Found {
    constraints: Vec<Constraint>,
    faults: Vec<String>,
}

struct Compiler<'p, 'f> {
    plan: &'p Plan,
    by_record: Vec<Vec<FieldConstraints>>,
    faults: &'f mut Vec<Fault>,
}

impl<'p> Compiler<'p, '_> {
    /// A type that is only named has no `fields`, so each record is visited once.
    fn add_type(&mut self, json: &Value, id: NodeId, depth: usize, found: &mut Found) {
        self.add_keywords(json, id, depth, found);
        match (self.plan.node(id), json) {
            (_, Value::Object(_)) if !json["type"].is_string() => self.add_type(&json["type"], id, depth, found),
            (Node::Union(branches), Value::Array(written)) => {
                for (branch, json) in branches.iter().zip(written) {
                    self.add_type(json, *branch, depth, found);
                }
            }
            (Node::Array(item), _) => self.add_type(&json["items"], *item, depth + 1, found),
            (Node::Map(value), _) => self.add_type(&json["values"], *value, depth + 1, found),
            (Node::Record(record), _) if let Some(fields) = json["fields"].as_array() => {
                self.add_record(id, record, fields);
            }
            _ => {}
        }
    }

    fn add_record(&mut self, id: NodeId, record: &'p Record, written: &[Value]) {
        for (position, (field, json)) in record.fields.iter().zip(written).enumerate() {
            let mut found = Found::default();
            self.add_keywords(json, field.node, 0, &mut found);
            self.add_type(&json["type"], field.node, 0, &mut found);
            let Found { constraints, faults } = found;
            let fault = |message| {
                Fault::new(&record.name, Part::Field(field.name.clone()), format!("`{}`: {message}", field.name))
            };
            self.faults.extend(faults.into_iter().map(fault));
            if let Some(max_depth) = constraints.iter().map(|constraint| constraint.depth).max() {
                self.by_record[id as usize].push(FieldConstraints { position, max_depth, constraints });
            }
        }
    }

    /// A keyword on a union applies to each branch of a type that it suits.
    fn add_keywords(&self, json: &Value, id: NodeId, depth: usize, found: &mut Found) {
        for (name, keyword) in KEYWORDS {
            let (_, is_valid) = keyword.values();
            let Some(stated) = json.get(name).filter(|stated| is_valid(stated) && **stated != false) else { continue };
            let constraint_on = |&node: &NodeId| {
                let test = keyword.test_for(self.plan.node(node), stated).transpose()?;
                Some(test.map(|test| Constraint {
                    node,
                    depth,
                    name,
                    stated: stated.clone(),
                    needs: keyword.needs(stated),
                    test,
                }))
            };
            match self.plan.branches(&id).iter().filter_map(constraint_on).collect::<Result<Vec<_>, _>>() {
                Ok(none) if none.is_empty() => found.faults.push(format!(
                    "`{name}` would be ignored, since it applies only to {}; move it to such a type, or write a rule",
                    keyword.types()
                )),
                Ok(constraints) => found.constraints.extend(constraints),
                Err(cause) => found.faults.push(format!("`{name}` is not valid RE2: {cause}")),
            }
        }
    }
}

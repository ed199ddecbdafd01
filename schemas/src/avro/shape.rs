//! A schema's shape, which is its identity, and the first difference between two shapes.
//!
//! Avro's own canonical form is not used: it drops logical types, so a decimal's scale could change unnoticed.

use std::collections::HashSet;

use super::plan::{Meaning, Node, NodeId, Plan, ROOT};
use crate::path::{Step, pointer};

pub(crate) fn canonical(plan: &Plan, id: NodeId) -> String {
    let mut shape = String::new();
    write(plan, id, &mut HashSet::new(), &mut shape);
    shape
}

fn write(plan: &Plan, id: NodeId, written: &mut HashSet<NodeId>, out: &mut String) {
    let node = plan.node(id);
    if !written.insert(id) {
        out.push_str(node.branch_name());
        return;
    }
    out.push_str(&describe(node));
    for child in node.children() {
        out.push_str(&format!("({}:", child.field.unwrap_or("")));
        write(plan, child.node, written, out);
        out.push(')');
    }
}

/// A description of a type that leaves out the types inside it.
pub(crate) fn describe(node: &Node) -> String {
    match node {
        Node::Uuid => "uuid".into(),
        Node::Temporal(temporal) => temporal.name(),
        Node::Enum(symbols) => format!("enum {} [{}]", symbols.name, symbols.symbols.join(", ")),
        Node::Record(record) => format!("record {}", record.name),
        Node::Binary(binary) => {
            let storage =
                binary.fixed.as_ref().map_or("bytes".into(), |fixed| format!("fixed {} [{}]", fixed.name, fixed.size));
            match &binary.meaning {
                Meaning::Raw => storage,
                Meaning::Uuid => format!("uuid in {storage}"),
                Meaning::Decimal(decimal) => format!("decimal({},{}) in {storage}", decimal.precision, decimal.scale),
                Meaning::BigDecimal => format!("big-decimal in {storage}"),
                Meaning::Opaque(name) => format!("{name} in {storage}"),
            }
        }
        _ => node.branch_name().into(),
    }
}

/// The first place where a schema differs from a contract.
pub(crate) struct Difference {
    pub path: String,
    /// The written schema's innermost record on that path.
    pub record: String,
    pub message: String,
    /// How many types agreed before it.
    pub agreed: usize,
}

pub(crate) fn first_difference(contract: &Plan, written: &Plan) -> Option<Difference> {
    let mut comparison = Comparison { contract, written, agreed: HashSet::new(), path: Vec::new(), record: "" };
    let message = comparison.compare(ROOT, ROOT).err()?;
    Some(Difference {
        path: pointer(comparison.path),
        record: comparison.record.into(),
        message,
        agreed: comparison.agreed.len(),
    })
}

struct Comparison<'a> {
    contract: &'a Plan,
    written: &'a Plan,
    agreed: HashSet<(NodeId, NodeId)>,
    path: Vec<Step<'a>>,
    record: &'a str,
}

impl Comparison<'_> {
    /// Fails with the message for the first difference, and leaves `path` and `record` pointing at it.
    fn compare(&mut self, wanted_id: NodeId, found_id: NodeId) -> Result<(), String> {
        let wanted = self.contract.node(wanted_id);
        let found = self.written.node(found_id);
        if describe(wanted) != describe(found) {
            return Err(format!("needs {}, not {}", describe(wanted), describe(found)));
        }
        if !self.agreed.insert((wanted_id, found_id)) {
            return Ok(());
        }
        let wanted = wanted.children();
        let found = found.children();
        for position in 0..wanted.len().max(found.len()) {
            let depth = self.path.len();
            if let Some(record) = self.written.record(found_id) {
                self.record = &record.name;
            }
            let wanted_field = wanted.get(position).and_then(|child| child.field);
            let found_field = found.get(position).and_then(|child| child.field);
            if let Some(wanted_child) = wanted.get(position)
                && let Some(found_child) = found.get(position)
                && wanted_field == found_field
            {
                if let Some(name) = wanted_field {
                    self.path.push(Step::Key(name));
                }
                self.compare(wanted_child.node, found_child.node)?;
                self.path.truncate(depth);
            } else if let Some(extra) = found_field
                && wanted.iter().all(|child| child.field != found_field)
            {
                self.path.push(Step::Key(extra));
                return Err(match wanted_field {
                    Some(name) => format!("has no field `{extra}`, and needs `{name}` in its place"),
                    None => format!("has no field `{extra}`"),
                });
            } else if let Some(name) = wanted_field {
                self.path.push(Step::Key(name));
                return Err(format!("needs `{name}` as field {}", position + 1));
            } else {
                return Err(format!("needs a union of {} branches, not {}", wanted.len(), found.len()));
            }
        }
        Ok(())
    }
}

//! A schema's identity, and where two schemas part.
//!
//! Avro's own canonical form will not do: it drops logical types, so a decimal's scale could change unseen.

use std::collections::HashSet;

use super::plan::{Meaning, Node, NodeId, Plan, ROOT};
use crate::violation::{Step, pointer};

pub(crate) fn canonical(plan: &Plan, id: NodeId) -> String {
    let mut shape = String::new();
    write(plan, id, &mut HashSet::new(), &mut shape);
    shape
}

fn write(plan: &Plan, id: NodeId, written: &mut HashSet<NodeId>, out: &mut String) {
    let node = plan.node(id);
    if !written.insert(id) {
        return out.push_str(node.branch_name());
    }
    out.push_str(&describe(node));
    for (field, child) in node.children() {
        out.push_str(&format!("({}:", field.unwrap_or_default()));
        write(plan, child, written, out);
        out.push(')');
    }
}

/// A type without the types inside it.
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
    fn compare(&mut self, wanted_id: NodeId, found_id: NodeId) -> Result<(), String> {
        let (wanted, found) = (self.contract.node(wanted_id), self.written.node(found_id));
        if describe(wanted) != describe(found) {
            return Err(format!("needs {}, not {}", describe(wanted), describe(found)));
        }
        if !self.agreed.insert((wanted_id, found_id)) {
            return Ok(());
        }
        let (wanted, found) = (wanted.children(), found.children());
        for position in 0..wanted.len().max(found.len()) {
            let depth = self.path.len();
            self.record = self.written.record(found_id).map_or(self.record, |record| &record.name);
            match (wanted.get(position), found.get(position)) {
                (Some((name, wanted)), Some((found_name, found))) if name == found_name => {
                    self.path.extend(name.map(Step::Key));
                    self.compare(*wanted, *found)?;
                }
                (_, Some((Some(extra), _))) if wanted.iter().all(|(name, _)| name != &Some(*extra)) => {
                    self.path.push(Step::Key(extra));
                    let instead = wanted
                        .get(position)
                        .and_then(|(name, _)| *name)
                        .map(|name| format!(", and needs `{name}` in its place"));
                    return Err(format!("has no field `{extra}`{}", instead.unwrap_or_default()));
                }
                (Some((Some(name), _)), _) => {
                    self.path.push(Step::Key(name));
                    return Err(format!("needs `{name}` as field {}", position + 1));
                }
                _ => return Err(format!("needs a union of {} branches, not {}", wanted.len(), found.len())),
            }
            self.path.truncate(depth);
        }
        Ok(())
    }
}

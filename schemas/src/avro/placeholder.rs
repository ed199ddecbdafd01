//! Placeholder values, for a body that has no stamp yet, and for a blank record.

use super::plan::{Meaning, Node, NodeId, Plan};
use super::wire::{put_long, put_sized};

/// Appends a valid, meaningless value of type `id`. If the type cannot end within `depth`, the bytes do not decode.
pub(crate) fn placeholder(plan: &Plan, id: NodeId, depth: usize, out: &mut Vec<u8>) {
    match plan.node(id) {
        Node::Null => {}
        Node::Int | Node::Long => put_long(out, 1),
        Node::Float => out.extend([0; 4]),
        Node::Double => out.extend([0; 8]),
        Node::String => put_sized(out, b"text"),
        Node::Uuid => put_sized(out, uuid::Uuid::nil().to_string().as_bytes()),
        Node::Json => put_sized(out, b"{}"),
        Node::Binary(binary) => match &binary.fixed {
            Some(fixed) => out.resize(out.len() + fixed.size, 0),
            None if matches!(binary.meaning, Meaning::BigDecimal) => put_sized(out, &[2, 0, 0]),
            None => put_sized(out, &[0]),
        },
        Node::Union(branches) if !branches.is_empty() => {
            let index = branches.iter().position(|branch| plan.record(*branch).is_none()).unwrap_or(0);
            put_long(out, index as i64);
            placeholder(plan, branches[index], depth, out);
        }
        Node::Record(record) if depth > 0 => {
            for field in &record.fields {
                placeholder(plan, field.node, depth - 1, out);
            }
        }
        _ => out.push(0),
    }
}

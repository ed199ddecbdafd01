//! Matching the types, branches, fields and symbols of a writer schema with those of a reader schema.

use crate::avro::plan::{Binary, Enum, Field, Meaning, Node, NodeId, Plan, Record, short_name};
use crate::avro::shape::describe;

/// A branch of the reader's type. A type that is not a union is its own only branch.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub index: usize,
    pub node: NodeId,
}

/// The branch of `wanted` that reads values of `written`, without regard to the types inside them.
pub(super) fn target_branch(written: &Node, plan: &Plan, wanted: NodeId) -> Result<Target, String> {
    let branches = plan.branches(&wanted);
    let targets = branches.iter().enumerate().map(|(index, &node)| Target { index, node });
    let mut readable = targets.filter(|target| is_readable(written, plan.node(target.node)));
    let same = readable.clone().find(|target| plan.node(target.node).branch_name() == written.branch_name());
    same.or_else(|| readable.next()).ok_or_else(|| {
        let wanted: Vec<String> = branches.iter().map(|id| describe(plan.node(*id))).collect();
        format!("{} cannot be read as {}", describe(written), wanted.join(" or "))
    })
}

fn is_readable(written: &Node, wanted: &Node) -> bool {
    let is_raw = |binary: &Binary| binary.fixed.is_none() && matches!(binary.meaning, Meaning::Raw);
    match (written, wanted) {
        (Node::Int, Node::Long)
        | (Node::Int | Node::Long, Node::Float | Node::Double)
        | (Node::Float, Node::Double)
        | (Node::Uuid | Node::String | Node::Json, Node::String | Node::Json) => true,
        (Node::String | Node::Json, Node::Binary(binary)) | (Node::Binary(binary), Node::String | Node::Json) => {
            is_raw(binary)
        }
        (Node::Temporal(written), Node::Temporal(wanted)) => written == wanted,
        (Node::Binary(written), Node::Binary(wanted)) => is_binary_readable(written, wanted),
        (Node::Enum(written), Node::Enum(wanted)) => names_match(&written.name, &wanted.name, &wanted.aliases),
        (Node::Record(written), Node::Record(wanted)) => names_match(&written.name, &wanted.name, &wanted.aliases),
        _ => std::mem::discriminant(written) == std::mem::discriminant(wanted),
    }
}

fn is_binary_readable(written: &Binary, wanted: &Binary) -> bool {
    let is_stored_alike = match (&written.fixed, &wanted.fixed) {
        (Some(from), Some(to)) => from.size == to.size && names_match(&from.name, &to.name, &to.aliases),
        (from, to) => from.is_none() && to.is_none(),
    };
    let means_the_same = match (&written.meaning, &wanted.meaning) {
        (Meaning::Decimal(from), Meaning::Decimal(to)) => from.scale == to.scale && from.precision <= to.precision,
        (Meaning::Opaque(from), Meaning::Opaque(to)) => from == to,
        (from, to) => std::mem::discriminant(from) == std::mem::discriminant(to),
    };
    is_stored_alike && means_the_same
}

/// Whether the wanted name or one of its aliases is the written name. Avro compares names without their namespaces.
fn names_match(written: &str, wanted: &str, aliases: &[String]) -> bool {
    short_name(written) == short_name(wanted) || aliases.iter().any(|alias| alias == short_name(written))
}

/// The position of the written field that fills `field`, which is at `position` in its own record.
pub(super) fn source_field(written: &Record, field: &Field, position: usize) -> Option<usize> {
    // Most fields keep their position, so a wide record seldom needs the search.
    if written.fields.get(position).is_some_and(|there| there.name == field.name) {
        return Some(position);
    }
    std::iter::once(&field.name).chain(&field.aliases).find_map(|name| written.position(name))
}

/// The index of the wanted symbol that stands for `symbol`.
pub(super) fn target_symbol(wanted: &Enum, symbol: &str) -> Option<usize> {
    let index = |symbol: &str| wanted.symbols.iter().position(|candidate| candidate == symbol);
    index(symbol).or_else(|| index(wanted.default.as_deref()?))
}

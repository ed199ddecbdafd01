//! Which written type, branch, field and symbol stands for which wanted one.

use crate::avro::plan::{Binary, Enum, Field, Meaning, Node, NodeId, Plan, Record, short_name};
use crate::avro::shape::describe;

/// The wanted type or branch that takes values of `written`, whatever they hold, with its index among the branches.
pub(super) fn target(written: &Node, plan: &Plan, wanted: NodeId) -> Result<(usize, NodeId), String> {
    let branches = plan.branches(&wanted);
    let mut readable = branches.iter().copied().enumerate().filter(|(_, id)| is_readable(written, plan.node(*id)));
    let same = readable.clone().find(|(_, id)| plan.node(*id).branch_name() == written.branch_name());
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
        | (Node::Uuid, Node::String) => true,
        (Node::String, Node::Binary(binary)) | (Node::Binary(binary), Node::String) => is_raw(binary),
        (Node::Temporal(written), Node::Temporal(wanted)) => written == wanted,
        (Node::Binary(written), Node::Binary(wanted)) => is_binary_readable(written, wanted),
        (Node::Enum(written), Node::Enum(wanted)) => is_called(&written.name, &wanted.name, &wanted.aliases),
        (Node::Record(written), Node::Record(wanted)) => is_called(&written.name, &wanted.name, &wanted.aliases),
        _ => std::mem::discriminant(written) == std::mem::discriminant(wanted),
    }
}

fn is_binary_readable(written: &Binary, wanted: &Binary) -> bool {
    let is_stored_alike = match (&written.fixed, &wanted.fixed) {
        (Some(from), Some(to)) => from.size == to.size && is_called(&from.name, &to.name, &to.aliases),
        (from, to) => from.is_none() && to.is_none(),
    };
    is_stored_alike
        && match (&written.meaning, &wanted.meaning) {
            (Meaning::Decimal(from), Meaning::Decimal(to)) => from.scale == to.scale && from.precision <= to.precision,
            (Meaning::Opaque(from), Meaning::Opaque(to)) => from == to,
            (from, to) => std::mem::discriminant(from) == std::mem::discriminant(to),
        }
}

/// Avro compares names without their namespaces.
fn is_called(written: &str, wanted: &str, aliases: &[String]) -> bool {
    short_name(written) == short_name(wanted) || aliases.iter().any(|alias| alias == short_name(written))
}

/// The position of the written field that fills `field`, which is at `position` in its own record.
pub(super) fn source(written: &Record, field: &Field, position: usize) -> Option<usize> {
    // Most fields keep their place, which spares a wide record the search.
    let in_place = written.fields.get(position).is_some_and(|there| there.name == field.name);
    (in_place.then_some(position))
        .or_else(|| std::iter::once(&field.name).chain(&field.aliases).find_map(|name| written.position(name)))
}

/// The index of the wanted symbol that stands for `symbol`.
pub(super) fn symbol(wanted: &Enum, symbol: &str) -> Option<usize> {
    let index = |symbol: &str| wanted.symbols.iter().position(|own| own == symbol);
    index(symbol).or_else(|| index(wanted.default.as_deref()?))
}

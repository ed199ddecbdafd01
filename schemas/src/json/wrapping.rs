//! Which branches of a union a writer of the JSON form must wrap, to be understood whatever their values.

use crate::avro::plan::{Meaning, Node, NodeId, Plan};

pub(crate) fn needs_wrapper(plan: &Plan, branches: &[NodeId], branch: NodeId) -> bool {
    let others = || plan.not_null(branches).filter(|other| *other != branch);
    let is_branch_name = |name: &str| branches.iter().any(|other| plan.node(*other).branch_name() == name);
    match plan.node(branch) {
        // One entry whose key is a branch's name would read as a wrapper.
        Node::Map(value) => {
            let can_fit = |id: &NodeId| matches!(plan.node(*id), Node::Null | Node::Map(_) | Node::Record(_));
            others().next().is_some() || plan.branches(value).iter().any(can_fit)
        }
        Node::Record(record) => {
            let is_alike = |other| matches!(plan.node(other), Node::Record(_) | Node::Map(_));
            !plan.has_own_tags(branch, branches) && (others().any(is_alike) || record.field_names().any(is_branch_name))
        }
        node => others().map(|other| sorts(plan.node(other))).any(|(number, string)| {
            let own = sorts(node);
            own.0 && number || own.1 && string
        }),
    }
}

/// Whether the JSON form reads a number as this type, and whether a string.
fn sorts(node: &Node) -> (bool, bool) {
    match node {
        Node::Int | Node::Long | Node::Float | Node::Double => (true, false),
        Node::Temporal(_) => (true, true),
        Node::Binary(binary) => (matches!(binary.meaning, Meaning::Decimal(_)), true),
        Node::String | Node::Uuid | Node::Enum(_) => (false, true),
        _ => (false, false),
    }
}

//! The branches of a union that need a wrapper in the JSON form.

use crate::avro::plan::{Meaning, Node, NodeId, Plan};

/// Whether some value of `branch` could be read as another branch, unless it is written as `{"BRANCH": value}`.
pub(crate) fn needs_wrapper(plan: &Plan, branches: &[NodeId], branch: NodeId) -> bool {
    let others = || plan.not_null(branches).filter(|other| *other != branch);
    let is_branch_name = |name: &str| branches.iter().any(|other| plan.node(*other).branch_name() == name);
    match plan.node(branch) {
        // One entry whose key is a branch's name would read as a wrapper.
        Node::Map(value) => {
            let can_fit =
                |id: &NodeId| matches!(plan.node(*id), Node::Null | Node::Json | Node::Map(_) | Node::Record(_));
            others().next().is_some() || plan.branches(value).iter().any(can_fit)
        }
        Node::Record(record) => {
            let is_alike = |other| matches!(plan.node(other), Node::Record(_) | Node::Map(_));
            !plan.has_own_tags(branch, branches) && (others().any(is_alike) || record.field_names().any(is_branch_name))
        }
        node => others().map(|other| plan.node(other)).any(|other| {
            (reads_numbers(node) && reads_numbers(other)) || (reads_strings(node) && reads_strings(other))
        }),
    }
}

fn reads_numbers(node: &Node) -> bool {
    match node {
        Node::Int | Node::Long | Node::Float | Node::Double | Node::Temporal(_) => true,
        Node::Binary(binary) => matches!(binary.meaning, Meaning::Decimal(_)),
        _ => false,
    }
}

fn reads_strings(node: &Node) -> bool {
    matches!(node, Node::String | Node::Uuid | Node::Enum(_) | Node::Temporal(_) | Node::Binary(_))
}

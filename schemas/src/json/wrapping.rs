//! The branches of a union that need a wrapper in the JSON form.

use std::mem::discriminant;

use crate::avro::plan::{Field, Meaning, Node, NodeId, Plan};

/// How the JSON form writes the values of one branch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wrapping {
    Never,
    /// Only the values that would be read as something else have the wrapper.
    Sometimes,
    Always,
}

pub(crate) fn wrapping(plan: &Plan, branches: &[NodeId], branch: NodeId) -> Wrapping {
    if !needs_wrapper(plan, branches, branch) {
        Wrapping::Never
    } else if branches.iter().any(|&other| other != branch && takes_all_of(plan, other, branch)) {
        Wrapping::Always
    } else {
        Wrapping::Sometimes
    }
}

/// Whether every value of `branch` is surely one of `other` too, and as usual a one.
fn takes_all_of(plan: &Plan, other: NodeId, branch: NodeId) -> bool {
    match (plan.node(other), plan.node(branch)) {
        (Node::Long, Node::Int) | (Node::Double, Node::Float) => true,
        (Node::String, node) => reads_strings(node),
        (Node::Record(other), Node::Record(record)) => {
            let has_twin = |field: &Field| {
                other.position(&field.name).is_some_and(|at| is_same_type(plan, other.fields[at].node, field.node))
            };
            let is_satisfied = |field: &Field| field.default.is_some() || record.position(&field.name).is_some();
            record.fields.iter().all(has_twin) && other.fields.iter().all(is_satisfied)
        }
        _ => false,
    }
}

/// It may miss two equal logical types.
fn is_same_type(plan: &Plan, one: NodeId, other: NodeId) -> bool {
    match (plan.node(one), plan.node(other)) {
        (Node::Array(one), Node::Array(other)) | (Node::Map(one), Node::Map(other)) => is_same_type(plan, *one, *other),
        (Node::Union(ones), Node::Union(others)) => {
            ones.len() == others.len() && ones.iter().zip(others).all(|(one, other)| is_same_type(plan, *one, *other))
        }
        (Node::Record(_) | Node::Enum(_) | Node::Binary(_) | Node::Temporal(_), _) => one == other,
        (one, other) => discriminant(one) == discriminant(other),
    }
}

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

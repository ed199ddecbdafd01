//! Choosing the branch of a union that a JSON value stands for.

use super::Json;
use super::scalar::{self, Dialect};
use crate::Code;
use crate::avro::plan::{Node, NodeId, Plan};
use crate::avro::shape::describe;
use crate::path::Step;
use crate::suggest::listed;

pub(super) type Choice<'a> = Result<Branch<'a>, NoBranch>;

/// The branch that a value stands for.
#[derive(Clone, Copy)]
pub(super) struct Branch<'a> {
    pub index: usize,
    /// The value without any wrapper. It may still have faults.
    pub value: &'a Json<'a>,
}

/// Why no branch could be chosen.
#[derive(Clone, Copy)]
pub(super) enum NoBranch {
    TagMissing,
    TagUnknown,
    NoneFits,
    SeveralFit,
}

impl NoBranch {
    pub fn code(self) -> Code {
        match self {
            Self::TagMissing => Code::MissingField,
            Self::TagUnknown | Self::NoneFits | Self::SeveralFit => Code::InvalidValue,
        }
    }

    /// The step from the union's value to the fault, if that lies inside it.
    pub fn step<'p>(self, plan: &'p Plan, branches: &[NodeId]) -> Option<Step<'p>> {
        match self {
            Self::TagMissing | Self::TagUnknown => plan.tag_name(branches).map(Step::Key),
            Self::NoneFits | Self::SeveralFit => None,
        }
    }

    pub fn message(self, plan: &Plan, branches: &[NodeId]) -> String {
        let nodes = || branches.iter().map(|branch| plan.node(*branch));
        match self {
            Self::TagMissing | Self::TagUnknown => {
                let tags = branches.iter().flat_map(|branch| plan.tags(*branch));
                let name = plan.tag_name(branches).unwrap_or_default();
                format!("needs `{name}` to be one of: {}", listed(tags.map(String::as_str)))
            }
            Self::NoneFits => {
                let types: Vec<String> = nodes().map(describe).collect();
                format!("needs one of: {}", listed(types.iter().map(String::as_str)))
            }
            Self::SeveralFit => {
                let names = listed(nodes().filter(|node| !matches!(node, Node::Null)).map(Node::branch_name));
                format!("fits several branches, so it needs to be wrapped as {{\"NAME\": value}}, with one of: {names}")
            }
        }
    }
}

/// Whether every value of the union is read back correctly without a wrapper, so that the writer need not check.
pub(super) fn is_never_ambiguous(plan: &Plan, branches: &[NodeId]) -> bool {
    let nodes = || branches.iter().map(|branch| plan.node(*branch)).filter(|node| !matches!(node, Node::Null));
    let looks_wrapped = |node: &Node| match node {
        Node::Record(record) => {
            matches!(&record.fields[..], [only] if nodes().any(|other| other.branch_name() == only.name))
        }
        _ => matches!(node, Node::Map(_)),
    };
    !nodes().any(looks_wrapped)
        && (nodes().count() <= 1 || plan.not_null(branches).all(|branch| plan.has_own_tags(branch, branches)))
}

/// Whether `json` is the right type of JSON value for `node`, whatever it holds.
fn takes_json_type(node: &Node, json: &Json<'_>) -> bool {
    match (node, json) {
        (Node::Null, _) | (_, Json::Null) => matches!((node, json), (Node::Null, Json::Null)),
        (Node::Json, _) => true,
        (Node::Array(_), _) | (_, Json::Array(_)) => matches!((node, json), (Node::Array(_), Json::Array(_))),
        (Node::Record(_) | Node::Map(_), _) => matches!(json, Json::Object(_)),
        _ => !matches!(json, Json::Object(_)),
    }
}

/// A JSON value that is to be encoded as a union.
pub(super) struct UnionValue<'a, 'b> {
    plan: &'a Plan,
    dialect: Dialect,
    branches: &'b [NodeId],
    json: &'a Json<'a>,
    /// The branch that `json` names, if it has the form `{"BRANCH": value}` and the dialect has wrappers.
    wrapped: Option<Branch<'a>>,
}

impl<'a, 'b> UnionValue<'a, 'b> {
    pub fn new(plan: &'a Plan, dialect: Dialect, branches: &'b [NodeId], json: &'a Json<'a>) -> Self {
        let wrapped = wrapped_branch(plan, branches, json).filter(|_| match dialect {
            Dialect::Form | Dialect::Model | Dialect::Mixed => true,
            Dialect::Typed => plan.not_null(branches).count() > 1,
            Dialect::Default => false,
        });
        Self { plan, dialect, branches, json, wrapped }
    }

    /// The choice, if the wrapper, the JSON type or the tag settles it without a trial encoding.
    pub fn obvious_choice(&self) -> Option<Choice<'a>> {
        if let Some(wrapped) = self.wrapped {
            return (self.dialect == Dialect::Typed).then_some(Ok(wrapped));
        }
        let index =
            only(self.candidates()).or_else(|| only(self.candidates().filter(|index| self.has_tag_of(*index))))?;
        Some(Ok(self.unwrapped(index)))
    }

    /// The choice after trying the branches. `fits` tells whether a value can be encoded as a type.
    pub fn choose_by_trial(&self, mut fits: impl FnMut(NodeId, &'a Json<'a>) -> bool) -> Choice<'a> {
        // The wrapped reading wins, as it is the only way to settle an ambiguous value.
        if let Some(wrapped) = self.wrapped
            && fits(self.branches[wrapped.index], wrapped.value)
        {
            return Ok(wrapped);
        }
        let fitting: Vec<usize> = self.candidates().filter(|index| fits(self.branches[*index], self.json)).collect();
        match fitting[..] {
            [] => self.best_guess(),
            [index] => Ok(self.unwrapped(index)),
            [first, ..] if self.dialect == Dialect::Default => Ok(self.unwrapped(first)),
            _ => {
                let usual = fitting.iter().filter(|index| scalar::is_usual(self.node(**index), self.json));
                only(usual).map(|index| self.unwrapped(*index)).ok_or(NoBranch::SeveralFit)
            }
        }
    }

    /// The branch that was most likely meant by a value that fits none, so that its faults can be reported.
    fn best_guess(&self) -> Choice<'a> {
        if let Some(wrapped) = self.wrapped {
            return Ok(wrapped);
        }
        let mut indexes = 0..self.branches.len();
        if let Some(index) = only(indexes.clone().filter(|index| !matches!(self.node(*index), Node::Null))) {
            return Ok(self.unwrapped(index));
        }
        let is_tagged = |index: usize| !self.plan.tags(self.branches[index]).is_empty();
        let needs_tag = self.candidates().next().is_some() && self.candidates().all(is_tagged);
        let has_no_known_tag = needs_tag && !indexes.any(|index| self.has_tag_of(index));
        Err(match self.plan.tag_name(self.branches).filter(|_| has_no_known_tag) {
            None => NoBranch::NoneFits,
            Some(name) if self.json.get(name).is_none() => NoBranch::TagMissing,
            Some(_) => NoBranch::TagUnknown,
        })
    }

    /// The indexes of the branches that take this type of JSON value.
    fn candidates(&self) -> impl Iterator<Item = usize> {
        (0..self.branches.len()).filter(|index| takes_json_type(self.node(*index), self.json))
    }

    fn has_tag_of(&self, index: usize) -> bool {
        has_tag_of(self.plan, self.branches[index], self.json)
    }

    fn node(&self, index: usize) -> &'a Node {
        self.plan.node(self.branches[index])
    }

    fn unwrapped(&self, index: usize) -> Branch<'a> {
        Branch { index, value: self.json }
    }
}

/// Whether `json` is an object with the tag of this record.
pub(crate) fn has_tag_of(plan: &Plan, record: NodeId, json: &Json<'_>) -> bool {
    let Some(field) = plan.tag(record) else { return false };
    match (plan.node(field.node), json.get(&field.name)) {
        (Node::Enum(symbols), Some(Json::String(tag))) => symbols.index_of(tag).is_some(),
        _ => false,
    }
}

fn wrapped_branch<'a>(plan: &Plan, branches: &[NodeId], json: &'a Json<'a>) -> Option<Branch<'a>> {
    let Json::Object(entries) = json else { return None };
    let [(name, value)] = &entries[..] else { return None };
    let index = branches.iter().position(|branch| plan.node(*branch).branch_name() == name)?;
    // Any object is a JSON value, one that looks like a wrapper too.
    let takes_any_value = branches.iter().any(|branch| matches!(plan.node(*branch), Node::Json));
    (!takes_any_value).then_some(Branch { index, value })
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

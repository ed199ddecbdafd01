//! Which branch of a union a JSON value means.

use super::Json;
use super::encode::Encoder;
use super::scalar::{self, Dialect};
use crate::Code;
use crate::avro::plan::{Node, NodeId, Plan, TAG};
use crate::avro::shape::describe;
use crate::suggest::listed;
use crate::violation::Step;

#[derive(Clone, Copy)]
pub(super) enum Choice<'a> {
    /// The branch that is meant, and its value without any wrapper. The value may still have faults.
    Branch {
        index: usize,
        value: &'a Json<'a>,
    },
    None(Undecided),
}

#[derive(Clone, Copy)]
pub(super) enum Undecided {
    TagMissing,
    TagUnknown,
    NoneFits,
    SeveralFit,
}

impl Undecided {
    pub fn place(self) -> (Code, Option<Step<'static>>) {
        match self {
            Self::TagMissing => (Code::MissingField, Some(Step::Key(TAG))),
            Self::TagUnknown => (Code::InvalidValue, Some(Step::Key(TAG))),
            Self::NoneFits | Self::SeveralFit => (Code::InvalidValue, None),
        }
    }

    pub fn message(self, plan: &Plan, branches: &[NodeId]) -> String {
        let nodes = || branches.iter().map(|branch| plan.node(*branch));
        match self {
            Self::TagMissing | Self::TagUnknown => {
                format!(
                    "needs `{TAG}` to be one of: {}",
                    listed(branches.iter().flat_map(|branch| plan.tags(*branch)).map(String::as_str))
                )
            }
            Self::NoneFits => format!(
                "needs one of: {}",
                listed(nodes().map(describe).collect::<Vec<_>>().iter().map(String::as_str))
            ),
            Self::SeveralFit => {
                let names = listed(nodes().filter(|node| !matches!(node, Node::Null)).map(Node::branch_name));
                format!("fits several branches, so it needs to be wrapped as {{\"NAME\": value}}, with one of: {names}")
            }
        }
    }
}

/// Whether every value of the union reads back from its plain form, so that the writer need not try.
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

/// Whether `json` is the right sort of JSON value for `node`, whatever it holds.
fn is_same_sort(node: &Node, json: &Json<'_>) -> bool {
    match (node, json) {
        (Node::Null, _) | (_, Json::Null) => matches!((node, json), (Node::Null, Json::Null)),
        (Node::Array(_), _) | (_, Json::Array(_)) => matches!((node, json), (Node::Array(_), Json::Array(_))),
        (Node::Record(_) | Node::Map(_), _) => matches!(json, Json::Object(_)),
        _ => !matches!(json, Json::Object(_)),
    }
}

impl<'a> Encoder<'a> {
    pub(super) fn choose(&mut self, union: NodeId, branches: &[NodeId], json: &'a Json<'a>) -> Choice<'a> {
        let plan = self.plan;
        let alike = (0..branches.len()).filter(|index| is_same_sort(plan.node(branches[*index]), json));
        let wrapped = match json {
            Json::Object(entries) if let [(name, value)] = &entries[..] => {
                branches.iter().position(|branch| plan.node(*branch).branch_name() == name).map(|index| (index, value))
            }
            _ => None,
        };
        let wrapped = match (self.dialect, wrapped) {
            (Dialect::Typed, Some((index, value))) if plan.not_null(branches).count() > 1 => {
                return Choice::Branch { index, value };
            }
            _ => wrapped.filter(|_| matches!(self.dialect, Dialect::Form | Dialect::Model)),
        };
        let has_tag = |index: &usize| matches!(json.get(TAG), Some(Json::String(tag)) if plan.tags(branches[*index]).iter().any(|own| own == tag));
        if wrapped.is_none()
            && let Some(index) = only(alike.clone()).or_else(|| only(alike.clone().filter(has_tag)))
        {
            return Choice::Branch { index, value: json };
        }
        let key = (std::ptr::from_ref(json) as usize, union);
        if let Some(choice) = self.choices.get(&key) {
            return *choice;
        }
        let choice = self.try_each(branches, json, wrapped, alike.collect());
        self.choices.insert(key, choice);
        choice
    }

    fn try_each(
        &mut self,
        branches: &[NodeId],
        json: &'a Json<'a>,
        wrapped: Option<(usize, &'a Json<'a>)>,
        alike: Vec<usize>,
    ) -> Choice<'a> {
        let plan = self.plan;
        // The wrapped reading wins, as it is the only way to settle an ambiguous value.
        if let Some((index, value)) = wrapped.filter(|(index, value)| self.fits(branches[*index], value)) {
            return Choice::Branch { index, value };
        }
        let fitting: Vec<usize> = alike.iter().copied().filter(|index| self.fits(branches[*index], json)).collect();
        let usual = only(fitting.iter().filter(|index| scalar::is_usual(plan.node(branches[**index]), json)));
        let first = fitting.first().filter(|_| fitting.len() == 1 || self.dialect == Dialect::Default);
        if let Some(&index) = first.or(usual) {
            return Choice::Branch { index, value: json };
        }
        // Nothing decides, so point at what was most likely meant.
        let mut not_null = (0..branches.len()).filter(|index| !matches!(plan.node(branches[*index]), Node::Null));
        let all_tagged = !alike.is_empty() && alike.iter().all(|index| !plan.tags(branches[*index]).is_empty());
        Choice::None(match (wrapped, not_null.next(), not_null.next(), json.get(TAG)) {
            _ if !fitting.is_empty() => Undecided::SeveralFit,
            (Some((index, value)), ..) => return Choice::Branch { index, value },
            (_, Some(index), None, _) => return Choice::Branch { index, value: json },
            (.., None) if all_tagged => Undecided::TagMissing,
            (.., Some(Json::String(tag)))
                if branches.iter().any(|branch| plan.tags(*branch).iter().any(|own| own == tag)) =>
            {
                Undecided::NoneFits
            }
            _ if all_tagged => Undecided::TagUnknown,
            _ => Undecided::NoneFits,
        })
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

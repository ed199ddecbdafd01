//! The types of values in rules.

use std::fmt;

use cel::common::types::Kind;

use crate::avro::logical::Temporal;
use crate::avro::plan::{Meaning, Node, NodeId, Plan};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Type {
    /// Known only when the rule runs.
    Dyn,
    /// Any type without parts.
    Plain(Kind),
    /// A string that is one of an enum's symbols.
    Symbol(NodeId),
    List(Box<Type>),
    Map {
        key: Box<Type>,
        value: Box<Type>,
    },
    Record(NodeId),
    /// The variable `record`, which has the Kafka record's timestamp.
    KafkaRecord,
    /// A union. An operation is valid if it is valid for any alternative. The items of an empty list have no alternatives.
    OneOf(Vec<Type>),
}

pub(super) const BOOL: Type = Type::Plain(Kind::Boolean);
pub(super) const STRING: Type = Type::Plain(Kind::String);

impl Type {
    pub fn of(plan: &Plan, node: NodeId) -> Self {
        Self::Plain(match plan.node(node) {
            Node::Null => Kind::NullType,
            Node::Boolean => Kind::Boolean,
            Node::Int | Node::Long => Kind::Int,
            Node::Float | Node::Double => Kind::Double,
            Node::String | Node::Uuid | Node::Json => Kind::String,
            Node::Temporal(Temporal::Time(_)) => Kind::Duration,
            Node::Temporal(_) => Kind::Timestamp,
            Node::Binary(binary) if matches!(binary.meaning, Meaning::Decimal(_)) => Kind::Double,
            Node::Binary(_) => Kind::Bytes,
            Node::Enum(_) => return Self::Symbol(node),
            Node::Array(item) => return Self::List(Self::of(plan, *item).into()),
            Node::Map(value) => return Self::map(STRING, Self::of(plan, *value)),
            Node::Union(branches) => return Self::one_of(branches.iter().map(|branch| Self::of(plan, *branch))),
            Node::Record(_) => return Self::Record(node),
        })
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Map { key: key.into(), value: value.into() }
    }

    /// The type that a function declares as its result.
    pub fn declared(kind: Kind) -> Self {
        match kind {
            Kind::List => Self::List(Self::Dyn.into()),
            Kind::Map => Self::map(Self::Dyn, Self::Dyn),
            Kind::Boolean
            | Kind::Int
            | Kind::UInt
            | Kind::Double
            | Kind::String
            | Kind::Bytes
            | Kind::Timestamp
            | Kind::Duration => Self::Plain(kind),
            _ => Self::Dyn,
        }
    }

    pub fn one_of(types: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Vec::new();
        for found in types.into_iter().flat_map(|one| if let Self::OneOf(many) = one { many } else { vec![one] }) {
            if !all.contains(&found) {
                all.push(found);
            }
        }
        if all.len() == 1 { all.swap_remove(0) } else { Self::OneOf(all) }
    }

    pub fn alternatives(&self) -> &[Self] {
        match self {
            Self::OneOf(types) if types.is_empty() => &[Self::Dyn],
            Self::OneOf(types) => types,
            _ => std::slice::from_ref(self),
        }
    }

    /// The union of what `result` gives for each alternative, or `None` if it gives nothing for any.
    pub fn map_alternatives(&self, result: impl Fn(&Self) -> Option<Self>) -> Option<Self> {
        let results: Vec<_> = self
            .alternatives()
            .iter()
            .filter_map(|one| if *one == Self::Dyn { Some(Self::Dyn) } else { result(one) })
            .collect();
        (!results.is_empty()).then(|| Self::one_of(results))
    }

    /// The interpreter's kind for one alternative.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Dyn | Self::OneOf(_) => Kind::Dyn,
            Self::Plain(kind) => *kind,
            Self::Symbol(_) => Kind::String,
            Self::List(_) => Kind::List,
            Self::Map { .. } | Self::Record(_) | Self::KafkaRecord => Kind::Map,
        }
    }

    pub fn may_be(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Dyn | Kind::TypeParam)
            || self.alternatives().iter().any(|one| one.kind() == kind || *one == Self::Dyn)
    }

    /// Whether a value of this type can ever equal one of `other`.
    pub fn may_equal(&self, other: &Self) -> bool {
        let may_match = |left: &Self, right: &Self| {
            left.alternatives().iter().any(|one| match one {
                Self::Record(_) if right.may_be(Kind::NullType) => true,
                _ => {
                    right.may_be(one.kind())
                        || is_number(one.kind()) && right.alternatives().iter().any(|other| is_number(other.kind()))
                }
            })
        };
        may_match(self, other) || may_match(other, self)
    }
}

pub(super) fn is_number(kind: Kind) -> bool {
    matches!(kind, Kind::Int | Kind::UInt | Kind::Double)
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneOf(_) => {
                f.write_str(&self.alternatives().iter().map(ToString::to_string).collect::<Vec<_>>().join(" or "))
            }
            Self::Record(_) | Self::KafkaRecord => f.write_str("record"),
            Self::Plain(Kind::NullType) => f.write_str("null"),
            Self::Plain(Kind::Boolean) => f.write_str("bool"),
            _ => f.write_str(&format!("{:?}", self.kind()).to_lowercase()),
        }
    }
}

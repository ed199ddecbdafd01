//! How Rust spells a contract's types, names and values.

use std::collections::HashSet;

use heck::ToSnakeCase;

use super::catalog::{Scope, held_by};
use super::text::{distinct, joined, pascal};
use crate::avro::logical::Temporal;
use crate::avro::plan::{Field, Meaning, Node, NodeId, TAG, short_name};
use crate::avro::tape::{CellId, Decoded};

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false final fn for \
    gen if impl in let loop macro match mod move mut override priv pub ref return static struct trait true try type typeof \
    unsafe unsized use virtual where while yield";

fn variant(name: &str) -> String {
    Some(pascal(name)).filter(|name| name != "Self").unwrap_or("Self_".into())
}

/// An enum's symbols, each with its variant's name.
pub(super) fn symbol_names(node: &Node) -> Vec<(&str, String)> {
    let symbols = if let Node::Enum(symbols) = node { &symbols.symbols[..] } else { &[] };
    let symbols = symbols.iter().map(String::as_str);
    symbols.clone().zip(distinct(symbols, variant)).collect()
}

/// A union's branches but null, each with its variant's name.
pub(super) fn variant_names(scope: &Scope<'_>, union: NodeId) -> Vec<(NodeId, String)> {
    let branches = scope.plan.not_null(scope.plan.branches(&union));
    let names = branches.clone().map(|branch| match scope.plan.node(branch) {
        Node::Uuid => "uuid",
        Node::Temporal(Temporal::Date) => "date",
        Node::Temporal(Temporal::Time(_)) => "time",
        Node::Temporal(_) => "timestamp",
        Node::Binary(binary) if binary.fixed.is_none() && matches!(binary.meaning, Meaning::Decimal(_)) => "decimal",
        node => short_name(node.branch_name()),
    });
    branches.zip(distinct(names, variant)).collect()
}

#[derive(Clone, Copy)]
pub(super) struct Spelling<'a> {
    pub scope: &'a Scope<'a>,
    /// The records whose tag is their variant, and no field.
    pub tagged: &'a HashSet<&'a str>,
}

impl Spelling<'_> {
    /// The members of the struct called `owner`, each with its position among `fields` and its name.
    pub fn members<'f>(&self, owner: &str, fields: &[&'f Field]) -> Vec<(usize, &'f Field, String)> {
        let names = distinct(fields.iter().map(|field| field.name.as_str()), |name| match name.to_snake_case() {
            name if ["self", "super", "crate"].contains(&name.as_str()) => format!("{name}_"),
            name if !name.starts_with(|first: char| first.is_ascii_alphabetic()) => format!("field_{name}"),
            name => name,
        });
        let raw = |name: String| if KEYWORDS.split(' ').any(|word| word == name) { format!("r#{name}") } else { name };
        let all = fields.iter().zip(names).enumerate().map(|(position, (field, name))| (position, *field, raw(name)));
        all.filter(|(_, field, _)| field.name != TAG || !self.tagged.contains(owner)).collect()
    }

    /// Whether the record `id` holds `owner` with no array or map between them.
    fn is_boxed(&self, id: NodeId, owner: Option<NodeId>) -> bool {
        let is_inline = |node: &Node| matches!(node, Node::Record(_) | Node::Union(_));
        self.scope.plan.record(id).is_some()
            && owner.is_some_and(|owner| held_by(self.scope.plan, id, is_inline).contains(&owner))
    }

    /// `owner` is the record or the union that holds the value inline.
    pub fn type_of(&self, id: NodeId, owner: Option<NodeId>) -> String {
        match self.scope.plan.node(id) {
            Node::Null => "()".into(),
            Node::Boolean => "bool".into(),
            Node::Int => "i32".into(),
            Node::Long => "i64".into(),
            Node::Float => "f32".into(),
            Node::Double => "f64".into(),
            Node::String => "String".into(),
            Node::Uuid => "typed::Uuid".into(),
            Node::Temporal(Temporal::Date) => "typed::Date".into(),
            Node::Temporal(Temporal::Time(_)) => "typed::Time".into(),
            Node::Temporal(Temporal::Timestamp { local: false, .. }) => "typed::Timestamp".into(),
            Node::Temporal(Temporal::Timestamp { local: true, .. }) => "typed::LocalTimestamp".into(),
            Node::Binary(binary) => match (&binary.meaning, &binary.fixed) {
                (Meaning::Uuid, _) => "typed::Uuid".into(),
                (Meaning::Decimal(_), _) => "typed::Decimal".into(),
                (_, Some(fixed)) => format!("typed::Fixed<{}>", fixed.size),
                (_, None) => "typed::Bytes".into(),
            },
            Node::Array(item) => format!("Vec<{}>", self.type_of(*item, None)),
            Node::Map(value) => format!("typed::Map<{}>", self.type_of(*value, None)),
            Node::Record(_) if self.is_boxed(id, owner) => format!("Box<{}>", self.scope.name(id)),
            Node::Record(_) | Node::Enum(_) => self.scope.name(id).into(),
            Node::Union(branches) => {
                let several = Vec::from_iter(self.scope.plan.not_null(branches));
                let inner =
                    if let [only] = several[..] { self.type_of(only, owner) } else { self.scope.name(id).into() };
                if several.len() < branches.len() { format!("Option<{inner}>") } else { inner }
            }
        }
    }

    pub fn literal(&self, value: Decoded<'_>, declared: NodeId, cell: CellId, owner: Option<NodeId>) -> String {
        let (word, taken) = (value.cell(cell).word, value.cell(cell).node);
        let spelt = || format!("{:?}", value.spelling(cell).unwrap_or_default());
        let parsed = || format!("{}.parse().expect(\"the contract's default\")", spelt());
        match self.scope.plan.node(declared) {
            Node::Null => "()".into(),
            Node::Boolean => (word != 0).to_string(),
            Node::Int | Node::Long => (word as i64).to_string(),
            Node::Float | Node::Double => match (f64::from_bits(word), self.type_of(declared, None)) {
                (number, _) if number.is_finite() => format!("{number:?}"),
                (number, kind) if number.is_nan() => format!("{kind}::NAN"),
                (number, kind) => format!("{}{kind}::INFINITY", if number < 0.0 { "-" } else { "" }),
            },
            Node::String => format!("{}.into()", spelt()),
            Node::Uuid | Node::Temporal(_) => parsed(),
            Node::Binary(binary) => match (&binary.meaning, &binary.fixed) {
                (Meaning::Uuid, _) => parsed(),
                (Meaning::Decimal(_), _) => format!("typed::Decimal({}.into())", spelt()),
                (_, Some(_)) => format!("typed::Fixed({:?})", value.bytes(cell)),
                (_, None) => format!("typed::Bytes(vec!{:?})", value.bytes(cell)),
            },
            node @ Node::Enum(_) => format!("{}::{}", self.scope.name(declared), symbol_names(node)[word as usize].1),
            Node::Array(item) => {
                format!("vec![{}]", joined(value.items(cell).map(|at| self.literal(value, *item, at, None)), ", "))
            }
            Node::Map(inner) => {
                let entry =
                    |key| format!("({:?}.into(), {})", value.text(key), self.literal(value, *inner, key + 1, None));
                format!("typed::Map::from([{}])", joined(value.items(cell).map(entry), ", "))
            }
            Node::Record(record) => {
                let name = self.scope.name(declared);
                let members =
                    self.members(name, &Vec::from_iter(&record.fields)).into_iter().map(|(position, field, member)| {
                        format!(
                            "{member}: {}",
                            self.literal(value, field.node, value.field(cell, position), Some(declared))
                        )
                    });
                let record = format!("{name} {{ {} }}", joined(members, ", "));
                if self.is_boxed(declared, owner) { format!("Box::new({record})") } else { record }
            }
            Node::Union(branches) => {
                let variants = variant_names(self.scope, declared);
                let inner = match variants.iter().find(|(branch, _)| *branch == taken) {
                    None => return "None".into(),
                    Some(_) if variants.len() == 1 => self.literal(value, taken, cell, owner),
                    Some((_, name)) => format!(
                        "{}::{name}({})",
                        self.scope.name(declared),
                        self.literal(value, taken, cell, Some(declared))
                    ),
                };
                if variants.len() < branches.len() { format!("Some({inner})") } else { inner }
            }
        }
    }
}

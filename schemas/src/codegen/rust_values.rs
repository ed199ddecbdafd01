//! The Rust syntax for a contract's types, names and values.

use std::collections::HashSet;

use heck::ToSnakeCase;

use super::catalog::{Scope, held_by};
use super::text::{distinct, joined, pascal};
use crate::avro::logical::Temporal;
use crate::avro::plan::{Field, Meaning, Node, NodeId, short_name};
use crate::avro::tape::{CellId, Decoded};

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false final fn for \
    gen if impl in let loop macro match mod move mut override priv pub ref return static struct trait true try type typeof \
    unsafe unsized use virtual where while yield";

fn variant(name: &str) -> String {
    let name = pascal(name);
    if name == "Self" { "Self_".into() } else { name }
}

/// An enum's labels, each with its variant's name.
pub(super) fn symbol_names(node: &Node) -> Vec<(&str, String)> {
    let Node::Enum(symbols) = node else { return Vec::new() };
    let variants = distinct(symbols.symbols.iter().map(String::as_str), variant);
    symbols.labels.iter().map(String::as_str).zip(variants).collect()
}

/// A union's branches other than null, each with its variant's name.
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

/// A field of a generated struct.
pub(super) struct Member<'f> {
    /// The index in the fields that were given.
    pub position: usize,
    pub field: &'f Field,
    /// The Rust identifier.
    pub name: String,
}

#[derive(Clone, Copy)]
pub(super) struct Syntax<'a> {
    pub scope: &'a Scope<'a>,
    /// The records whose tag becomes the variant of an enum rather than a field.
    pub tagged: &'a HashSet<&'a str>,
}

impl Syntax<'_> {
    /// The members of the struct called `owner`, which stands for the record `id`.
    pub fn members<'f>(&self, owner: &str, id: NodeId, fields: &[&'f Field]) -> Vec<Member<'f>> {
        let names = distinct(fields.iter().map(|field| field.name.as_str()), |name| match name.to_snake_case() {
            name if ["self", "super", "crate"].contains(&name.as_str()) => format!("{name}_"),
            name if !name.starts_with(|first: char| first.is_ascii_alphabetic()) => format!("field_{name}"),
            name => name,
        });
        let mut members = Vec::new();
        for (position, (&field, name)) in fields.iter().zip(names).enumerate() {
            if self.tagged.contains(owner) && self.scope.plan.tag(id).is_some_and(|tag| tag.name == field.name) {
                continue;
            }
            let is_keyword = KEYWORDS.split(' ').any(|word| word == name);
            let name = if is_keyword { format!("r#{name}") } else { name };
            members.push(Member { position, field, name });
        }
        members
    }

    /// Whether the record `id` holds `owner` with no array or map between them.
    fn is_boxed(&self, id: NodeId, owner: Option<NodeId>) -> bool {
        let is_inline = |node: &Node| matches!(node, Node::Record(_) | Node::Union(_));
        self.scope.plan.record(id).is_some()
            && owner.is_some_and(|owner| held_by(self.scope.plan, id, is_inline).contains(&owner))
    }

    /// The Rust type of `id`. `owner` is the record or the union that holds the value inline.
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
            Node::Json => "typed::JsonValue".into(),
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
                let not_null: Vec<NodeId> = self.scope.plan.not_null(branches).collect();
                let inner =
                    if let [only] = not_null[..] { self.type_of(only, owner) } else { self.scope.name(id).into() };
                if not_null.len() < branches.len() { format!("Option<{inner}>") } else { inner }
            }
        }
    }

    /// The Rust expression for the value in `cell`, whose type is `declared`.
    pub fn literal(&self, value: Decoded<'_>, declared: NodeId, cell: CellId, owner: Option<NodeId>) -> String {
        let word = value.cell(cell).word;
        let taken = value.cell(cell).node;
        let string_literal = || format!("{:?}", value.spelling(cell).unwrap_or_default());
        let parsed = || format!("{}.parse().expect(\"the contract's default\")", string_literal());
        match self.scope.plan.node(declared) {
            Node::Null => "()".into(),
            Node::Boolean => (word != 0).to_string(),
            Node::Int | Node::Long => (word as i64).to_string(),
            Node::Float | Node::Double => {
                let number = f64::from_bits(word);
                let rust_type = self.type_of(declared, None);
                if number.is_finite() {
                    format!("{number:?}")
                } else if number.is_nan() {
                    format!("{rust_type}::NAN")
                } else {
                    format!("{}{rust_type}::INFINITY", if number < 0.0 { "-" } else { "" })
                }
            }
            Node::String => format!("{}.into()", string_literal()),
            Node::Uuid | Node::Json | Node::Temporal(_) => parsed(),
            Node::Binary(binary) => match (&binary.meaning, &binary.fixed) {
                (Meaning::Uuid, _) => parsed(),
                (Meaning::Decimal(_), _) => format!("typed::Decimal({}.into())", string_literal()),
                (_, Some(_)) => format!("typed::Fixed({:?})", value.bytes(cell)),
                (_, None) => format!("typed::Bytes(vec!{:?})", value.bytes(cell)),
            },
            node @ Node::Enum(_) => {
                let (_, variant) = &symbol_names(node)[word as usize];
                format!("{}::{variant}", self.scope.name(declared))
            }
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
                let members = self.members(name, declared, &Vec::from_iter(&record.fields)).into_iter().map(|member| {
                    let field_cell = value.field(cell, member.position);
                    format!("{}: {}", member.name, self.literal(value, member.field.node, field_cell, Some(declared)))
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

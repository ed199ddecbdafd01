//! TypeScript types of the JSON form, as the HTTP door takes it.

use super::catalog::{Catalog, Scope};
use super::defaults::default_in_json_form;
use super::schema_parts::{Keywords, hint};
use super::text::{NOTICE, description, joined, lines, quoted};
use crate::avro::plan::{Field, Node, NodeId, ROOT};
use crate::json::{Wrapping, wrapping};

pub(super) fn generate(catalog: &Catalog<'_>) -> String {
    let mut items = vec![format!("// {NOTICE}\n")];
    for (scope, id) in catalog.definitions() {
        let doc = comment(&description(scope.contract, id), "");
        let name = scope.name(id);
        items.push(match scope.plan.node(id) {
            Node::Record(record) => interface(scope, name, id, record.fields.iter().enumerate()),
            Node::Enum(symbols) => {
                format!("{doc}export type {name} = {};\n", either(symbols.labels.iter().map(|label| quoted(label))))
            }
            _ => format!("export type {name} = {};\n", union(scope, id, Keywords::default())),
        });
    }
    for scope in &catalog.scopes {
        items.push(interface(scope, &scope.body, ROOT, scope.contract.body_fields()));
    }
    items.push(index(catalog));
    items.join("\n")
}

/// The tables through which `door.ts` finds a contract's types and version by its name.
fn index(catalog: &Catalog<'_>) -> String {
    let mut types = String::new();
    let mut versions = String::new();
    for scope in &catalog.scopes {
        let contract = scope.contract;
        let entry = format!("{{ body: {}; stamp: {} }}", scope.body, scope.stamp().unwrap_or("never"));
        if scope.is_newest {
            types += &format!("  {}: {entry};\n", quoted(&contract.name));
            versions += &format!("  [{}, {}],\n", quoted(&contract.name), contract.version);
        }
        types += &format!("  {}: {entry};\n", quoted(&contract.to_string()));
    }
    format!(
        "\
/** Each contract's types, by its name. */
export interface Contracts {{
{types}}}

/** The version that a bare name means in this file. */
export const versions: readonly [string, number][] = [
{versions}];
"
    )
}

fn interface<'f>(
    scope: &Scope<'_>,
    name: &str,
    id: NodeId,
    fields: impl Iterator<Item = (usize, &'f Field)>,
) -> String {
    let property = |(position, field)| property(scope, field, Keywords::of_field(scope.contract, id, position));
    let mut properties = joined(fields.map(property), "");
    if properties.is_empty() {
        // An empty interface would take any value at all.
        properties += "  [key: string]: never;\n";
    }
    let doc = comment(&description(scope.contract, id), "");
    format!("{doc}export interface {name} {{\n{properties}}}\n")
}

fn property(scope: &Scope<'_>, field: &Field, keywords: Keywords<'_>) -> String {
    let node = scope.plan.node(field.node);
    let mut doc = Vec::from_iter(field.doc.clone());
    if matches!(node, Node::Uuid | Node::Temporal(_) | Node::Binary(_)) {
        doc.push(hint(node));
    }
    if let Some(default) = default_in_json_form(scope.plan, field) {
        doc.push(format!("@default {default}"));
    }
    let doc = comment(&doc.join("\n"), "  ");
    let optional = if field.default.is_some() { "?" } else { "" };
    format!("{doc}  {}{optional}: {};\n", field.name, type_of(scope, field.node, keywords))
}

fn type_of(scope: &Scope<'_>, id: NodeId, keywords: Keywords<'_>) -> String {
    match scope.plan.node(id) {
        Node::Null => "null".into(),
        Node::Boolean => "boolean".into(),
        Node::Int => "number".into(),
        Node::Float | Node::Double => {
            let words = keywords.non_finite(scope.plan, id).into_iter().map(quoted);
            either(std::iter::once("number".into()).chain(words))
        }
        Node::Json => "unknown".into(),
        Node::Long => "number | bigint".into(),
        Node::String | Node::Uuid | Node::Temporal(_) | Node::Binary(_) => "string".into(),
        Node::Array(item) => match type_of(scope, *item, keywords) {
            item if item.contains(' ') => format!("readonly ({item})[]"),
            item => format!("readonly {item}[]"),
        },
        Node::Map(value) => format!("{{ readonly [key: string]: {} }}", type_of(scope, *value, keywords)),
        Node::Union(branches) if scope.plan.not_null(branches).count() == 1 => union(scope, id, keywords),
        Node::Union(_) | Node::Record(_) | Node::Enum(_) => scope.name(id).into(),
    }
}

fn union(scope: &Scope<'_>, id: NodeId, keywords: Keywords<'_>) -> String {
    let branches = scope.plan.branches(&id);
    either(branches.iter().map(|&branch| {
        let plain = type_of(scope, branch, keywords);
        let wrapped = format!("{{ {}: {plain} }}", quoted(scope.plan.node(branch).branch_name()));
        match wrapping(scope.plan, branches, branch) {
            Wrapping::Never => plain,
            Wrapping::Sometimes => format!("{plain} | {wrapped}"),
            Wrapping::Always => wrapped,
        }
    }))
}

fn either(types: impl Iterator<Item = String>) -> String {
    let text = joined(types, " | ");
    if text.is_empty() { "never".into() } else { text }
}

fn comment(prose: &str, indent: &str) -> String {
    match &lines(&prose.replace("*/", "*\\/"))[..] {
        [] => String::new(),
        [line] => format!("{indent}/** {line} */\n"),
        lines => {
            let lines = lines.iter().map(|line| format!("{indent} * {line}").trim_end().to_owned());
            format!("{indent}/**\n{}\n{indent} */\n", joined(lines, "\n"))
        }
    }
}

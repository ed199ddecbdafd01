//! TypeScript types of the JSON form, as the HTTP door takes it.

use super::catalog::{Catalog, Scope};
use super::defaults::default_in_json_form;
use super::text::{NOTICE, description, joined, lines, quoted};
use crate::avro::plan::{Field, Node, NodeId, ROOT};
use crate::json::needs_wrapper;
use crate::json::{Dialect, needs};

pub(super) fn generate(catalog: &Catalog<'_>) -> String {
    let mut items = vec![format!("// {NOTICE}\n")];
    for (scope, id) in catalog.definitions() {
        let (doc, name) = (comment(&description(scope.contract, id), ""), scope.name(id));
        items.push(match scope.plan.node(id) {
            Node::Record(record) => interface(scope, name, id, record.fields.iter()),
            Node::Enum(symbols) => {
                format!("{doc}export type {name} = {};\n", either(symbols.symbols.iter().map(|own| quoted(own))))
            }
            _ => format!("export type {name} = {};\n", union(scope, id)),
        });
    }
    let mut index = String::new();
    for scope in &catalog.scopes {
        items.push(interface(scope, &scope.body, ROOT, scope.contract.body_fields().map(|(_, field)| field)));
        let (versioned, stamp) = (scope.contract.to_string(), scope.stamp().unwrap_or("never"));
        for name in scope.is_newest.then_some(&scope.contract.name).into_iter().chain([&versioned]) {
            index += &format!("  {}: {{ body: {}; stamp: {stamp} }};\n", quoted(name), scope.body);
        }
    }
    let newest = catalog.scopes.iter().filter(|scope| scope.is_newest);
    let versions =
        joined(newest.map(|scope| format!("  [{}, {}],\n", quoted(&scope.contract.name), scope.contract.version)), "");
    items.push(format!("/** Each contract's types, by its name. */\nexport interface Contracts {{\n{index}}}\n"));
    items.push(format!("/** The version that a bare name means in this file. */\nexport const versions: readonly [string, number][] = [\n{versions}];\n"));
    items.join("\n")
}

fn interface<'f>(scope: &Scope<'_>, name: &str, id: NodeId, fields: impl Iterator<Item = &'f Field>) -> String {
    let field = |field: &Field| {
        let node = scope.plan.node(field.node);
        let form = matches!(node, Node::Uuid | Node::Temporal(_) | Node::Binary(_))
            .then(|| format!("This {}.", needs(node, Dialect::Form)));
        let default = default_in_json_form(scope.plan, field).map(|default| format!("@default {default}"));
        let doc = comment(&joined(field.doc.clone().into_iter().chain(form).chain(default), "\n"), "  ");
        format!(
            "{doc}  {}{}: {};\n",
            field.name,
            if field.default.is_some() { "?" } else { "" },
            type_of(scope, field.node)
        )
    };
    // An empty interface would take any value at all.
    let fields = Some(joined(fields.map(field), "")).filter(|fields| !fields.is_empty());
    let fields = fields.unwrap_or("  [key: string]: never;\n".into());
    format!("{}export interface {name} {{\n{fields}}}\n", comment(&description(scope.contract, id), ""))
}

fn type_of(scope: &Scope<'_>, id: NodeId) -> String {
    match scope.plan.node(id) {
        Node::Null => "null".into(),
        Node::Boolean => "boolean".into(),
        Node::Int | Node::Float | Node::Double => "number".into(),
        Node::Long => "number | bigint".into(),
        Node::String | Node::Uuid | Node::Temporal(_) | Node::Binary(_) => "string".into(),
        Node::Array(item) => match type_of(scope, *item) {
            item if item.contains(' ') => format!("readonly ({item})[]"),
            item => format!("readonly {item}[]"),
        },
        Node::Map(value) => format!("{{ readonly [key: string]: {} }}", type_of(scope, *value)),
        Node::Union(branches) if scope.plan.not_null(branches).count() == 1 => union(scope, id),
        Node::Union(_) | Node::Record(_) | Node::Enum(_) => scope.name(id).into(),
    }
}

fn union(scope: &Scope<'_>, id: NodeId) -> String {
    let branches = scope.plan.branches(&id);
    either(branches.iter().map(|&branch| match type_of(scope, branch) {
        plain if !needs_wrapper(scope.plan, branches, branch) => plain,
        plain => format!("{{ {}: {plain} }}", quoted(scope.plan.node(branch).branch_name())),
    }))
}

fn either(types: impl Iterator<Item = String>) -> String {
    Some(joined(types, " | ")).filter(|types| !types.is_empty()).unwrap_or("never".into())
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

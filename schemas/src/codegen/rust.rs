//! Rust items with serde. What they serialize to is in the JSON form.

use std::collections::HashSet;

use super::catalog::{Catalog, Scope};
use super::defaults::with_default;
use super::rust_values::{Spelling, symbol_names, variant_names};
use super::text::{NOTICE, description, joined, lines};
use crate::avro::plan::{Field, Node, NodeId, ROOT, TAG};

const SERDE: &str = "#[serde(crate = \"self::serde\"";

pub(super) fn generate(catalog: &Catalog<'_>) -> String {
    let (mut tagged, mut alone) = (HashSet::new(), HashSet::new());
    for scope in &catalog.scopes {
        for node in &scope.plan.nodes {
            let is_tagged = matches!(node, Node::Union(branches) if scope.plan.is_tagged(branches));
            let records = node.children().into_iter().filter(|(_, id)| scope.plan.record(*id).is_some());
            if is_tagged { &mut tagged } else { &mut alone }.extend(records.map(|(_, id)| scope.name(id)));
        }
    }
    let writer = |scope| Writer { scope, spelling: Spelling { scope, tagged: &tagged }, alone: &alone };
    let mut items = Vec::new();
    for (scope, id) in catalog.definitions() {
        items.push(match scope.plan.node(id) {
            Node::Record(record) => writer(scope).record(scope.name(id), id, Vec::from_iter(&record.fields)),
            Node::Enum(_) => writer(scope).symbols(id),
            _ => writer(scope).union(id),
        });
    }
    items.extend(catalog.scopes.iter().map(|scope| writer(scope).body(catalog.reply(scope))));
    let items = joined(items.join("\n").lines().map(|line| format!("    {line}").trim_end().to_owned()), "\n");
    format!(
        "// {NOTICE}\n\npub use self::generated::*;\n\n#[rustfmt::skip]\n\
         #[allow(dead_code, nonstandard_style, unused_imports, clippy::all, clippy::pedantic, rustdoc::all)]\n\
         mod generated {{\n    use dropgate_schemas::typed::{{self, serde}};\n\n{items}\n}}\n"
    )
}

fn comment(prose: &str, indent: &str) -> String {
    // A fenced block would run as a test of the user's crate.
    let lines = lines(&prose.replace("```", "\\`\\`\\`").replace("~~~", "\\~\\~\\~"));
    joined(lines.iter().map(|line| format!("{indent}/// {line}\n")), "")
}

struct Writer<'a> {
    scope: &'a Scope<'a>,
    spelling: Spelling<'a>,
    /// The records that also stand outside tagged unions.
    alone: &'a HashSet<&'a str>,
}

impl Writer<'_> {
    fn doc(&self, id: NodeId) -> String {
        comment(&description(self.scope.contract, id), "")
    }

    fn body(&self, reply: Option<&str>) -> String {
        let Scope { contract, body: name, .. } = self.scope;
        let mut text = self.record(name, ROOT, contract.body_fields().map(|(_, field)| field).collect());
        text += &format!(
            "\nimpl typed::Body for {name} {{\n    type Stamp = {};\n\n    fn contract() -> &'static dropgate_schemas::Contract {{\n        \
             static EMBEDDED: typed::Embedded = typed::Embedded::new();\n        EMBEDDED.get(\"{contract}.avsc\", {:?})\n    }}\n}}\n",
            self.scope.stamp().unwrap_or("()"),
            contract.schema.self_contained().to_string(),
        );
        text.extend(reply.map(|reply| format!("\nimpl typed::Request for {name} {{\n    type Reply = {reply};\n}}\n")));
        text
    }

    fn record(&self, name: &str, id: NodeId, fields: Vec<&Field>) -> String {
        let is_tagged = self.spelling.tagged.contains(name);
        let tag = self
            .scope
            .plan
            .tags(id)
            .first()
            .filter(|_| is_tagged)
            .map(|tag| format!(", tag = \"{TAG}\", rename = \"{tag}\""));
        // Alone, a tagged record meets its own tag, which serde counts as unknown.
        let strict = if is_tagged && self.alone.contains(name) { "" } else { ", deny_unknown_fields" };
        let (mut members, mut parameters, mut values, mut defaults) =
            (String::new(), Vec::new(), Vec::new(), String::new());
        for (position, field, member) in self.spelling.members(name, &fields) {
            let (kind, plain) = (self.spelling.type_of(field.node, Some(id)), member.trim_start_matches("r#"));
            members += &comment(field.doc.as_deref().unwrap_or_default(), "    ");
            if plain != field.name {
                members += &format!("    #[serde(rename = \"{}\")]\n", field.name);
            }
            match with_default(self.scope.plan, field, |value| self.spelling.literal(value, field.node, 0, Some(id))) {
                Some(default) => {
                    let function = format!("default_{position}");
                    members += &format!("    #[serde(default = \"{name}::{function}\")]\n");
                    defaults += &format!("\n    fn {function}() -> {kind} {{\n        {default}\n    }}\n");
                    values.push(format!("{member}: Self::{function}()"));
                }
                None => {
                    parameters.push(format!("{member}: {kind}"));
                    values.push(member.clone());
                }
            }
            members += &format!("    pub {member}: {kind},\n");
        }
        let mut text = format!(
            "{}#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]\n{SERDE}{}{strict})]\npub struct {name} {{\n{members}}}\n",
            self.doc(id),
            tag.unwrap_or_default(),
        );
        if !defaults.is_empty() {
            text += &format!(
                "\nimpl {name} {{\n    /// With the contract's defaults for the other fields.\n    pub fn new({}) -> Self {{\n        Self {{ {} }}\n    }}\n{defaults}}}\n",
                parameters.join(", "),
                values.join(", "),
            );
        }
        text
    }

    fn symbols(&self, id: NodeId) -> String {
        let variant = |(symbol, name)| format!("    #[serde(rename = \"{symbol}\")]\n    {name},\n");
        format!(
            "{}#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]\n{SERDE})]\npub enum {} {{\n{}}}\n",
            self.doc(id),
            self.scope.name(id),
            joined(symbol_names(self.scope.plan.node(id)).into_iter().map(variant), ""),
        )
    }

    fn union(&self, id: NodeId) -> String {
        let (plan, name, variants) = (self.scope.plan, self.scope.name(id), variant_names(self.scope, id));
        let is_tagged = plan.is_tagged(plan.branches(&id));
        let variant = |(branch, variant): &(NodeId, String)| {
            let wire = if is_tagged { &plan.tags(*branch)[0] } else { plan.node(*branch).branch_name() };
            format!("    #[serde(rename = \"{wire}\")]\n    {variant}({}),\n", self.spelling.type_of(*branch, Some(id)))
        };
        let listed = joined(variants.iter().map(variant), "");
        if !is_tagged {
            return format!(
                "#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]\n{SERDE})]\npub enum {name} {{\n{listed}}}\n"
            );
        }
        // Each record writes its own tag.
        let arms = variants.iter().map(|(_, variant)| {
            format!("            Self::{variant}(record) => serde::Serialize::serialize(record, serializer),\n")
        });
        format!(
            "#[derive(Clone, Debug, PartialEq, serde::Deserialize)]\n{SERDE}, tag = \"{TAG}\")]\npub enum {name} {{\n{listed}}}\n\n\
             impl serde::Serialize for {name} {{\n    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {{\n        \
             match self {{\n{}        }}\n    }}\n}}\n",
            joined(arms, ""),
        )
    }
}

//! Rust structs and enums, which serde serializes to the JSON form.

use std::collections::HashSet;

use super::catalog::{Catalog, Scope};
use super::defaults::with_default;
use super::rust_values::{Member, Syntax, symbol_names, variant_names};
use super::text::{NOTICE, description, joined, lines};
use crate::avro::plan::{Field, Node, NodeId, ROOT};

/// The start of each item's serde attribute. The user's crate need not depend on serde itself.
const SERDE: &str = "#[serde(crate = \"self::serde\"";

pub(super) fn generate(catalog: &Catalog<'_>) -> String {
    let mut tagged = HashSet::new();
    let mut untagged = HashSet::new();
    for scope in &catalog.scopes {
        for node in &scope.plan.nodes {
            let is_tagged = matches!(node, Node::Union(branches) if scope.plan.is_tagged(branches));
            let names = if is_tagged { &mut tagged } else { &mut untagged };
            let records = node.children().into_iter().filter(|child| scope.plan.record(child.node).is_some());
            names.extend(records.map(|child| scope.name(child.node)));
        }
    }
    let writer = |scope| Writer { scope, syntax: Syntax { scope, tagged: &tagged }, untagged: &untagged };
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
        "\
// {NOTICE}

pub use self::generated::*;

#[rustfmt::skip]
#[allow(dead_code, nonstandard_style, unused_imports, clippy::all, clippy::pedantic, rustdoc::all)]
mod generated {{
    use dropgate_schemas::typed::{{self, serde}};

{items}
}}
"
    )
}

fn comment(prose: &str, indent: &str) -> String {
    // A fenced block would run as a test of the user's crate.
    let lines = lines(&prose.replace("```", "\\`\\`\\`").replace("~~~", "\\~\\~\\~"));
    joined(lines.iter().map(|line| format!("{indent}/// {line}\n")), "")
}

struct Writer<'a> {
    scope: &'a Scope<'a>,
    syntax: Syntax<'a>,
    /// The records that are also used outside tagged unions.
    untagged: &'a HashSet<&'a str>,
}

impl Writer<'_> {
    fn doc(&self, id: NodeId) -> String {
        comment(&description(self.scope.contract, id), "")
    }

    fn body(&self, reply: Option<&str>) -> String {
        let Scope { contract, body: name, .. } = self.scope;
        let mut text = self.record(name, ROOT, contract.body_fields().map(|(_, field)| field).collect());
        let stamp = self.scope.stamp().unwrap_or("()");
        let schema = contract.schema.self_contained().to_string();
        text += &format!(
            r#"
impl typed::Body for {name} {{
    type Stamp = {stamp};

    fn contract() -> &'static dropgate_schemas::Contract {{
        static EMBEDDED: typed::Embedded = typed::Embedded::new();
        EMBEDDED.get("{contract}.avsc", {schema:?})
    }}
}}
"#
        );
        if let Some(reply) = reply {
            text += &format!("\nimpl typed::Request for {name} {{\n    type Reply = {reply};\n}}\n");
        }
        text
    }

    fn record(&self, name: &str, id: NodeId, fields: Vec<&Field>) -> String {
        let mut members = String::new();
        let mut parameters = Vec::new();
        let mut values = Vec::new();
        let mut defaults = String::new();
        for Member { position, field, name: member } in self.syntax.members(name, id, &fields) {
            let rust_type = self.syntax.type_of(field.node, Some(id));
            members += &comment(field.doc.as_deref().unwrap_or_default(), "    ");
            if member.trim_start_matches("r#") != field.name {
                members += &format!("    #[serde(rename = \"{}\")]\n", field.name);
            }
            match with_default(self.scope.plan, field, |value| self.syntax.literal(value, field.node, 0, Some(id))) {
                Some(default) => {
                    let function = format!("default_{position}");
                    members += &format!("    #[serde(default = \"{name}::{function}\")]\n");
                    defaults += &format!("\n    fn {function}() -> {rust_type} {{\n        {default}\n    }}\n");
                    values.push(format!("{member}: Self::{function}()"));
                }
                None => {
                    parameters.push(format!("{member}: {rust_type}"));
                    values.push(member.clone());
                }
            }
            members += &format!("    pub {member}: {rust_type},\n");
        }
        let doc = self.doc(id);
        let options = self.serde_options(name, id);
        let mut text = format!(
            "\
{doc}#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
{SERDE}{options})]
pub struct {name} {{
{members}}}
"
        );
        if !defaults.is_empty() {
            let parameters = parameters.join(", ");
            let values = values.join(", ");
            text += &format!(
                "
impl {name} {{
    /// With the contract's defaults for the other fields.
    pub fn new({parameters}) -> Self {{
        Self {{ {values} }}
    }}
{defaults}}}
"
            );
        }
        text
    }

    /// The serde options of a record's struct, each after a comma.
    fn serde_options(&self, name: &str, id: NodeId) -> String {
        let is_tagged = self.syntax.tagged.contains(name);
        let mut options = String::new();
        if is_tagged && let Some((tag, label)) = self.scope.plan.tag(id).zip(self.scope.plan.tags(id).first()) {
            options += &format!(", tag = {:?}, rename = {label:?}", tag.name);
        }
        // Outside its union, a tagged record is given its own tag, which serde counts as an unknown field.
        if !(is_tagged && self.untagged.contains(name)) {
            options += ", deny_unknown_fields";
        }
        options
    }

    fn symbols(&self, id: NodeId) -> String {
        let doc = self.doc(id);
        let name = self.scope.name(id);
        let mut variants = String::new();
        for (label, variant) in symbol_names(self.scope.plan.node(id)) {
            variants += &format!("    #[serde(rename = {label:?})]\n    {variant},\n");
        }
        format!(
            "\
{doc}#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
{SERDE})]
pub enum {name} {{
{variants}}}
"
        )
    }

    fn union(&self, id: NodeId) -> String {
        let plan = self.scope.plan;
        let name = self.scope.name(id);
        let is_tagged = plan.is_tagged(plan.branches(&id));
        let mut variants = String::new();
        let mut writing = String::new();
        let mut reading = String::new();
        let mut tags = Vec::new();
        for (branch, variant) in variant_names(self.scope, id) {
            if is_tagged {
                let tag = &plan.tags(branch)[0];
                writing += &format!(
                    "            Self::{variant}(record) => serde::Serialize::serialize(record, serializer),\n"
                );
                reading +=
                    &format!("            {tag:?} => serde::Deserialize::deserialize(fields).map(Self::{variant}),\n");
                tags.push(tag);
            } else {
                variants += &format!("    #[serde(rename = \"{}\")]\n", plan.node(branch).branch_name());
            }
            variants += &format!("    {variant}({}),\n", self.syntax.type_of(branch, Some(id)));
        }
        if !is_tagged {
            return format!(
                "\
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
{SERDE})]
pub enum {name} {{
{variants}}}
"
            );
        }
        let tag_name = plan.tag_name(plan.branches(&id)).unwrap_or_default();
        // `Serialize` is not derived, because each record writes its own tag.
        format!(
            r#"#[derive(Clone, Debug, PartialEq)]
pub enum {name} {{
{variants}}}

impl serde::Serialize for {name} {{
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {{
        match self {{
{writing}        }}
    }}
}}

impl<'de> serde::Deserialize<'de> for {name} {{
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {{
        typed::deserialize_tagged(deserializer)
    }}
}}

impl typed::Tagged for {name} {{
    const TAG: &str = {tag_name:?};

    fn from_fields<'de, D: serde::Deserializer<'de>>(tag: &str, fields: D) -> std::result::Result<Self, D::Error> {{
        match tag {{
{reading}            _ => std::result::Result::Err(serde::de::Error::unknown_variant(tag, &{tags:?})),
        }}
    }}
}}
"#
        )
    }
}

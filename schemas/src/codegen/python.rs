//! Pydantic models, on the base classes of the `dropgate` package.

use serde_json::Value;

use super::catalog::{Catalog, Scope};
use super::defaults::with_default;
use super::schema_parts::{Keywords, scalar};
use super::text::{NOTICE, description, distinct, joined, lines, quoted};
use crate::avro::logical::Temporal;
use crate::avro::plan::{Field, Meaning, Node, NodeId, Plan, ROOT};
use crate::avro::tape::{CellId, Decoded};
use crate::json::needs_wrapper;

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except finally \
    for from global if import in is lambda nonlocal not or pass raise return try while with yield";

/// The attributes that a model has already, and the builtins that its class body uses.
const TAKEN: &str = "construct copy dict from_orm json parse parse_file parse_obj parse_raw parse_strict schema schema_json self \
    strict_schema to_json update_forward_refs validate model_computed_fields model_config model_construct model_copy model_extra model_fields \
    model_fields_set model_json_schema model_parametrized_name model_post_init model_rebuild model_dump model_dump_json \
    model_validate model_validate_json model_validate_strings bool float list mro register staticmethod str Config";

const IMPORTS: &str = "\
from __future__ import annotations

import builtins as _builtins
import datetime as _datetime
import decimal as _decimal
import typing as _typing
import uuid as _uuid

import pydantic as _pydantic

from dropgate import model as _model
";

pub(super) fn generate(catalog: &Catalog<'_>) -> String {
    let header = format!("# {NOTICE}\n# ruff: noqa\n# fmt: off\n\n{IMPORTS}");
    let mut items = vec![header];
    for (scope, id) in catalog.definitions() {
        let name = scope.name(id);
        match scope.plan.node(id) {
            Node::Record(record) => {
                items.push(class(scope, name, "Record", id, &Vec::from_iter(record.fields.iter().enumerate())));
            }
            Node::Enum(symbols) => {
                let symbols = joined(symbols.labels.iter().map(|label| quoted(label)), ", ");
                items.push(format!(
                    "{name} = _typing.Literal[{symbols}]\n{}",
                    docstring(&description(scope.contract, id), "")
                ));
            }
            _ => {}
        }
    }
    items.extend(catalog.scopes.iter().map(|scope| body(catalog, scope)));
    items.join("\n\n")
}

fn body(catalog: &Catalog<'_>, scope: &Scope<'_>) -> String {
    let name = &scope.body;
    let contract = scope.contract;
    let fields = Vec::from_iter(contract.body_fields());
    let stamp_annotation = scope.stamp().unwrap_or("None");
    let stamp_class = scope.stamp().unwrap_or("type(None)");
    let records =
        scope.named().filter_map(|(id, name)| Some(format!("{}: {name}", quoted(&scope.plan.record(id)?.name))));
    let records = joined(records, ", ");
    let schema = quoted(&contract.schema.self_contained().to_string());
    let mut text = class(scope, name, "Contract", ROOT, &fields);
    text += &format!(
        r#"
    @staticmethod
    def _source() -> _model.Source[{name}, {stamp_annotation}]:
        return _model.Source(
            {name}, {stamp_class}, "{contract}.avsc",
            {{{records}}},
            {schema},
        )
"#
    );
    if let Some(reply) = catalog.reply(scope) {
        text += &format!(
            "
    @staticmethod
    def _reply() -> _builtins.type[{reply}]:
        return {reply}
"
        );
    }
    text
}

fn field_names<'f>(scope: &Scope<'_>, fields: impl Iterator<Item = &'f Field> + Clone) -> Vec<String> {
    distinct(fields.map(|field| field.name.as_str()), |name| {
        let is_type = name == scope.body || scope.named().any(|(_, type_name)| type_name == name);
        let is_reserved = KEYWORDS.split(' ').chain(TAKEN.split(' ')).any(|word| word == name);
        // Pydantic takes a leading underscore for a private attribute.
        let trimmed = name.trim_start_matches('_');
        if !trimmed.starts_with(|first: char| first.is_ascii_alphabetic()) {
            format!("field_{trimmed}")
        } else if trimmed != name || is_type || is_reserved {
            format!("{trimmed}_")
        } else {
            name.into()
        }
    })
}

/// `fields` come with their positions in the record.
fn class(scope: &Scope<'_>, name: &str, base: &str, id: NodeId, fields: &[(usize, &Field)]) -> String {
    let mut declarations = String::new();
    let mut with_wrappers = Vec::new();
    for (&(position, field), name) in fields.iter().zip(field_names(scope, fields.iter().map(|(_, field)| *field))) {
        declarations += &declaration(scope, field, &name, Keywords::of_field(scope.contract, id, position));
        if may_have_wrapper(scope.plan, field.node) {
            with_wrappers.push(quoted(&name));
        }
    }
    if !with_wrappers.is_empty() {
        declarations += &format!("\n    _dump_unions = _model.dump_in_json_form({})\n", with_wrappers.join(", "));
    }
    let parts = [docstring(&description(scope.contract, id), "    "), declarations];
    let content = joined(parts.into_iter().filter(|part| !part.is_empty()), "\n");
    format!("class {name}(_model.{base}):\n{}", if content.is_empty() { "    pass\n" } else { &content })
}

/// The line that declares `field` under its Python name.
fn declaration(scope: &Scope<'_>, field: &Field, name: &str, keywords: Keywords<'_>) -> String {
    let mut settings = Vec::new();
    if let Some(default) = with_default(scope.plan, field, |value| default_setting(scope, value)) {
        settings.push(default);
    }
    if name != field.name {
        settings.push(format!("validation_alias=\"{0}\", serialization_alias=\"{0}\"", field.name));
    }
    if let Some(doc) = &field.doc {
        settings.push(format!("description={}", quoted(doc)));
    }
    if field.sensitive {
        settings.push("repr=False".into());
    }
    let annotation = type_of(scope, field.node, keywords);
    if settings.is_empty() {
        format!("    {name}: {annotation}\n")
    } else {
        format!("    {name}: {annotation} = _pydantic.Field({})\n", settings.join(", "))
    }
}

fn default_setting(scope: &Scope<'_>, value: Decoded<'_>) -> String {
    let literal = literal(scope, value, 0);
    match value.node(0) {
        // mypy infers the items' types without looking at the field's.
        Node::Array(_) | Node::Map(_) if value.items(0).len() > 0 => {
            format!("default_factory=lambda: _typing.cast(_typing.Any, {literal})")
        }
        Node::Array(_) | Node::Map(_) | Node::Record(_) | Node::Json => format!("default_factory=lambda: {literal}"),
        _ => format!("default={literal}"),
    }
}

/// Whether a value of this type may have a wrapper, outside the records that it holds.
fn may_have_wrapper(plan: &Plan, id: NodeId) -> bool {
    match plan.node(id) {
        Node::Array(inner) | Node::Map(inner) => may_have_wrapper(plan, *inner),
        Node::Union(branches) => {
            branches.iter().any(|&branch| needs_wrapper(plan, branches, branch) || may_have_wrapper(plan, branch))
        }
        _ => false,
    }
}

fn annotated(base: &str, notes: &[String]) -> String {
    if notes.is_empty() { base.into() } else { format!("_typing.Annotated[{base}, {}]", notes.join(", ")) }
}

/// Constraints go into the JSON Schema alone. Pydantic must not enforce them, since the gates may loosen them.
fn type_of(scope: &Scope<'_>, id: NodeId, keywords: Keywords<'_>) -> String {
    let node = scope.plan.node(id);
    let mut notes = Vec::new();
    let base: String = match node {
        Node::Null => "None".into(),
        Node::Boolean => "bool".into(),
        Node::Int => "_model.Int".into(),
        Node::Long => "_model.Long".into(),
        Node::Float | Node::Double => "float".into(),
        Node::String => "str".into(),
        Node::Json => "_typing.Any".into(),
        Node::Uuid => "_uuid.UUID".into(),
        Node::Temporal(Temporal::Date) => "_datetime.date".into(),
        Node::Temporal(Temporal::Time(_)) => "_datetime.time".into(),
        Node::Temporal(Temporal::Timestamp { local: false, .. }) => "_pydantic.AwareDatetime".into(),
        Node::Temporal(Temporal::Timestamp { local: true, .. }) => "_pydantic.NaiveDatetime".into(),
        Node::Binary(binary) => match (&binary.meaning, &binary.fixed) {
            (Meaning::Uuid, _) => "_uuid.UUID".into(),
            (Meaning::Decimal(decimal), _) => {
                notes.push(format!(
                    "_pydantic.Field(max_digits={}, decimal_places={})",
                    decimal.precision, decimal.scale
                ));
                "_model.Decimal".into()
            }
            (_, Some(fixed)) => {
                notes.push(format!("_pydantic.Field(min_length={0}, max_length={0})", fixed.size));
                "_model.Bytes".into()
            }
            (_, None) => "_model.Bytes".into(),
        },
        Node::Array(item) => format!("list[{}]", type_of(scope, *item, keywords)),
        Node::Map(value) => format!("dict[str, {}]", type_of(scope, *value, keywords)),
        Node::Record(_) | Node::Enum(_) => scope.name(id).into(),
        Node::Union(branches) => union_type(scope, branches, keywords),
    };
    // Pydantic's own schemas for these would ask a model for values that the JSON form does not have.
    if matches!(node, Node::Binary(_) | Node::Temporal(Temporal::Time(_) | Temporal::Timestamp { local: true, .. })) {
        notes.push(format!("_pydantic.WithJsonSchema({})", json_literal(&scalar(scope.contract, id))));
    }
    let stated = keywords.on(scope.plan, id);
    if !stated.is_empty() {
        notes.push(format!("_model.Keywords({})", json_literal(&stated.into())));
    }
    annotated(&base, &notes)
}

fn union_type(scope: &Scope<'_>, branches: &[NodeId], keywords: Keywords<'_>) -> String {
    let plan = scope.plan;
    let not_null: Vec<NodeId> = plan.not_null(branches).collect();
    if not_null.is_empty() {
        return "None".into();
    }
    let discriminator = discriminator(scope, branches, &not_null);
    let objects =
        not_null.iter().filter(|branch| matches!(plan.node(**branch), Node::Record(_) | Node::Map(_))).count();
    let branch_type = |&branch: &NodeId| {
        let mut name = type_of(scope, branch, keywords);
        // A dict that is assigned would become whichever record it fits first.
        if discriminator.is_none() && objects > 1 && plan.record(branch).is_some() {
            name = format!("_pydantic.InstanceOf[{name}]");
        }
        // A model that is shown the wrapper alone cannot give an answer that fits several branches.
        if not_null.len() > 1 && needs_wrapper(plan, branches, branch) {
            name = annotated(&name, &[format!("_model.Wrapper({})", quoted(plan.node(branch).branch_name()))]);
        }
        name
    };
    let mut text = joined(not_null.iter().map(branch_type), " | ");
    if let Some(name) = discriminator {
        text = annotated(&text, &[format!("_pydantic.Field(discriminator={})", quoted(&name))]);
    }
    if not_null.len() < branches.len() {
        text += " | None";
    }
    text
}

/// The Python name of the tag that tells all of a union's records apart, if it has one.
fn discriminator(scope: &Scope<'_>, branches: &[NodeId], not_null: &[NodeId]) -> Option<String> {
    let mut names = not_null.iter().map(|&branch| {
        let record = scope.plan.record(branch).filter(|_| scope.plan.has_own_tags(branch, branches))?;
        Some(field_names(scope, record.fields.iter()).swap_remove(record.tag?))
    });
    names.next()?.filter(|first| not_null.len() > 1 && names.all(|name| name.as_ref() == Some(first)))
}

fn json_literal(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Number(_) | Value::String(_) => value.to_string(),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(json_literal), ", ")),
        Value::Object(entries) => {
            let entries = entries.iter().map(|(key, value)| format!("{}: {}", quoted(key), json_literal(value)));
            format!("{{{}}}", joined(entries, ", "))
        }
    }
}

fn literal(scope: &Scope<'_>, value: Decoded<'_>, cell: CellId) -> String {
    let word = value.cell(cell).word;
    let string_literal = || quoted(&value.spelling(cell).unwrap_or_default());
    match value.node(cell) {
        Node::Null | Node::Union(_) => "None".into(),
        Node::Boolean => if word == 0 { "False" } else { "True" }.into(),
        Node::Int | Node::Long => (word as i64).to_string(),
        Node::Float | Node::Double => match f64::from_bits(word) {
            number if number.is_finite() => format!("{number:?}"),
            number => format!("float(\"{number}\")"),
        },
        Node::String | Node::Enum(_) => string_literal(),
        Node::Json => json_literal(&serde_json::from_str(value.text(cell)).unwrap_or_default()),
        Node::Uuid => format!("_uuid.UUID({})", string_literal()),
        Node::Temporal(Temporal::Date) => format!("_datetime.date.fromisoformat({})", string_literal()),
        Node::Temporal(Temporal::Time(_)) => format!("_datetime.time.fromisoformat({})", string_literal()),
        Node::Temporal(_) => format!("_datetime.datetime.fromisoformat({})", string_literal()),
        Node::Binary(binary) => match binary.meaning {
            Meaning::Uuid => format!("_uuid.UUID({})", string_literal()),
            Meaning::Decimal(_) => format!("_decimal.Decimal({})", string_literal()),
            _ => format!("b\"{}\"", value.bytes(cell).escape_ascii()),
        },
        Node::Array(_) => format!("[{}]", joined(value.items(cell).map(|item| literal(scope, value, item)), ", ")),
        Node::Map(_) => {
            let entry = |key| format!("{}: {}", quoted(value.text(key)), literal(scope, value, key + 1));
            format!("{{{}}}", joined(value.items(cell).map(entry), ", "))
        }
        Node::Record(record) => {
            let names = field_names(scope, record.fields.iter()).into_iter().enumerate();
            let fields =
                names.map(|(position, name)| format!("{name}={}", literal(scope, value, value.field(cell, position))));
            format!("{}({})", scope.name(value.cell(cell).node), joined(fields, ", "))
        }
    }
}

fn docstring(prose: &str, indent: &str) -> String {
    match &lines(&prose.replace('\\', "\\\\").replace('"', "\\\""))[..] {
        [] => String::new(),
        [line] => format!("{indent}\"\"\"{line}\"\"\"\n"),
        [first, rest @ ..] => {
            let rest = rest.iter().map(|line| format!("{indent}{line}").trim_end().to_owned());
            format!("{indent}\"\"\"{first}\n{}\n{indent}\"\"\"\n", joined(rest, "\n"))
        }
    }
}

//! Pydantic models, on the base classes of the `dropgate` package.

use super::catalog::{Catalog, Scope};
use super::defaults::with_default;
use super::text::{NOTICE, description, distinct, joined, lines, quoted};
use crate::avro::logical::Temporal;
use crate::avro::plan::{Field, Meaning, Node, NodeId, ROOT};
use crate::avro::tape::{CellId, Decoded};

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except finally \
    for from global if import in is lambda nonlocal not or pass raise return try while with yield";

/// The attributes that a model has already, and the builtins that its class body uses.
const TAKEN: &str = "construct copy dict from_orm json parse parse_file parse_obj parse_raw schema schema_json self to_json \
    update_forward_refs validate model_computed_fields model_config model_construct model_copy model_extra model_fields \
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
            Node::Record(record) => items.push(class(scope, name, "Record", id, &Vec::from_iter(&record.fields))),
            Node::Enum(symbols) => {
                let symbols = joined(symbols.symbols.iter().map(|symbol| quoted(symbol)), ", ");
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
    let fields: Vec<&Field> = contract.body_fields().map(|(_, field)| field).collect();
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

fn field_names(scope: &Scope<'_>, fields: &[&Field]) -> Vec<String> {
    distinct(fields.iter().map(|field| field.name.as_str()), |name| {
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

fn class(scope: &Scope<'_>, name: &str, base: &str, id: NodeId, fields: &[&Field]) -> String {
    let declarations =
        fields.iter().zip(field_names(scope, fields)).map(|(field, name)| declaration(scope, field, &name));
    let parts = [docstring(&description(scope.contract, id), "    "), joined(declarations, "")];
    let content = joined(parts.into_iter().filter(|part| !part.is_empty()), "\n");
    format!("class {name}(_model.{base}):\n{}", if content.is_empty() { "    pass\n" } else { &content })
}

/// The line that declares `field` under its Python name.
fn declaration(scope: &Scope<'_>, field: &Field, name: &str) -> String {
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
    let annotation = type_of(scope, field.node);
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
        Node::Array(_) | Node::Map(_) | Node::Record(_) => format!("default_factory=lambda: {literal}"),
        _ => format!("default={literal}"),
    }
}

fn annotated(base: &str, settings: String) -> String {
    format!("_typing.Annotated[{base}, _pydantic.Field({settings})]")
}

fn type_of(scope: &Scope<'_>, id: NodeId) -> String {
    match scope.plan.node(id) {
        Node::Null => "None".into(),
        Node::Boolean => "bool".into(),
        Node::Int => "_model.Int".into(),
        Node::Long => "_model.Long".into(),
        Node::Float | Node::Double => "float".into(),
        Node::String | Node::Json => "str".into(),
        Node::Uuid => "_uuid.UUID".into(),
        Node::Temporal(Temporal::Date) => "_datetime.date".into(),
        Node::Temporal(Temporal::Time(_)) => "_datetime.time".into(),
        Node::Temporal(Temporal::Timestamp { local: false, .. }) => "_pydantic.AwareDatetime".into(),
        Node::Temporal(Temporal::Timestamp { local: true, .. }) => "_pydantic.NaiveDatetime".into(),
        Node::Binary(binary) => match (&binary.meaning, &binary.fixed) {
            (Meaning::Uuid, _) => "_uuid.UUID".into(),
            (Meaning::Decimal(decimal), _) => annotated(
                "_decimal.Decimal",
                format!("max_digits={}, decimal_places={}", decimal.precision, decimal.scale),
            ),
            (_, Some(fixed)) => annotated("_model.Bytes", format!("min_length={0}, max_length={0}", fixed.size)),
            (_, None) => "_model.Bytes".into(),
        },
        Node::Array(item) => format!("list[{}]", type_of(scope, *item)),
        Node::Map(value) => format!("dict[str, {}]", type_of(scope, *value)),
        Node::Record(_) | Node::Enum(_) => scope.name(id).into(),
        Node::Union(branches) => union_type(scope, branches),
    }
}

fn union_type(scope: &Scope<'_>, branches: &[NodeId]) -> String {
    let plan = scope.plan;
    let not_null: Vec<NodeId> = plan.not_null(branches).collect();
    if not_null.is_empty() {
        return "None".into();
    }
    let is_discriminated = not_null.len() > 1 && not_null.iter().all(|branch| plan.has_own_tags(*branch, branches));
    let objects =
        not_null.iter().filter(|branch| matches!(plan.node(**branch), Node::Record(_) | Node::Map(_))).count();
    let branch_type = |&branch: &NodeId| {
        let name = type_of(scope, branch);
        // A dict would become whichever record it fits first.
        let needs_instance = !is_discriminated && objects > 1 && plan.record(branch).is_some();
        if needs_instance { format!("_pydantic.InstanceOf[{name}]") } else { name }
    };
    let mut text = joined(not_null.iter().map(branch_type), " | ");
    if is_discriminated {
        text = annotated(&text, "discriminator=\"kind\"".into());
    }
    if not_null.len() < branches.len() {
        text += " | None";
    }
    text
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
        Node::String | Node::Json | Node::Enum(_) => string_literal(),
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
            let names = field_names(scope, &Vec::from_iter(&record.fields)).into_iter().enumerate();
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

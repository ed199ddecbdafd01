//! Pydantic models, on the base classes of the `dropgate` package.

use super::catalog::{Catalog, Scope};
use super::defaults::with_default;
use super::text::{NOTICE, description, distinct, joined, lines, quoted};
use crate::avro::logical::Temporal;
use crate::avro::plan::{Field, Meaning, Node, NodeId, ROOT};
use crate::avro::tape::{CellId, Decoded};

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except finally \
    for from global if import in is lambda nonlocal not or pass raise return try while with yield";

/// What a model has already, and the builtins that its class body uses.
const TAKEN: &str = "construct copy dict from_orm json parse parse_file parse_obj parse_raw schema schema_json self to_json \
    update_forward_refs validate model_computed_fields model_config model_construct model_copy model_extra model_fields \
    model_fields_set model_json_schema model_parametrized_name model_post_init model_rebuild model_dump model_dump_json \
    model_validate model_validate_json model_validate_strings bool float list mro register staticmethod str Config";

pub(super) fn generate(catalog: &Catalog<'_>) -> String {
    let header = format!(
        "# {NOTICE}\n# ruff: noqa\n# fmt: off\n\nfrom __future__ import annotations\n\nimport builtins as _builtins\nimport datetime as _datetime\n\
         import decimal as _decimal\nimport typing as _typing\nimport uuid as _uuid\n\nimport pydantic as _pydantic\n\nfrom dropgate import model as _model\n"
    );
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
    let (name, fields) = (&scope.body, Vec::from_iter(scope.contract.body_fields().map(|(_, field)| field)));
    let (stamp_type, stamp) = scope.stamp().map_or(("None", "type(None)"), |stamp| (stamp, stamp));
    let records =
        scope.named().filter_map(|(id, name)| Some(format!("{}: {name}", quoted(&scope.plan.record(id)?.name))));
    let mut text = class(scope, name, "Contract", ROOT, &fields);
    text += &format!(
        "\n    @staticmethod\n    def _source() -> _model.Source[{name}, {stamp_type}]:\n        return _model.Source(\n            \
         {name}, {stamp}, \"{}.avsc\",\n            {{{}}},\n            {},\n        )\n",
        scope.contract,
        joined(records, ", "),
        quoted(&scope.contract.schema.self_contained().to_string()),
    );
    if let Some(reply) = catalog.reply(scope) {
        text += &format!("\n    @staticmethod\n    def _reply() -> _builtins.type[{reply}]:\n        return {reply}\n");
    }
    text
}

fn field_names(scope: &Scope<'_>, fields: &[&Field]) -> Vec<String> {
    distinct(fields.iter().map(|field| field.name.as_str()), |name| {
        let is_type = name == scope.body || scope.named().any(|(_, own)| own == name);
        match name.trim_start_matches('_') {
            // Pydantic takes a leading underscore for a private attribute.
            rest if !rest.starts_with(|first: char| first.is_ascii_alphabetic()) => format!("field_{rest}"),
            rest if rest != name || is_type || KEYWORDS.split(' ').chain(TAKEN.split(' ')).any(|word| word == name) => {
                format!("{rest}_")
            }
            _ => name.into(),
        }
    })
}

fn class(scope: &Scope<'_>, name: &str, base: &str, id: NodeId, fields: &[&Field]) -> String {
    let field = |(field, name): (&&Field, String)| {
        let default = with_default(scope.plan, field, |value| match value.node(0) {
            // mypy infers the items' types without looking at the field's.
            Node::Array(_) | Node::Map(_) if value.items(0).len() > 0 => {
                format!("default_factory=lambda: _typing.cast(_typing.Any, {})", literal(scope, value, 0))
            }
            Node::Array(_) | Node::Map(_) | Node::Record(_) => {
                format!("default_factory=lambda: {}", literal(scope, value, 0))
            }
            _ => format!("default={}", literal(scope, value, 0)),
        });
        let alias =
            (name != field.name).then(|| format!("validation_alias=\"{0}\", serialization_alias=\"{0}\"", field.name));
        let doc = field.doc.as_ref().map(|doc| format!("description={}", quoted(doc)));
        let settings =
            joined([default, alias, doc, field.sensitive.then(|| "repr=False".into())].into_iter().flatten(), ", ");
        let settings = if settings.is_empty() { settings } else { format!(" = _pydantic.Field({settings})") };
        format!("    {name}: {}{settings}\n", type_of(scope, field.node))
    };
    let parts = [
        docstring(&description(scope.contract, id), "    "),
        joined(fields.iter().zip(field_names(scope, fields)).map(field), ""),
    ];
    let content = joined(parts.into_iter().filter(|part| !part.is_empty()), "\n");
    format!("class {name}(_model.{base}):\n{}", if content.is_empty() { "    pass\n" } else { &content })
}

fn type_of(scope: &Scope<'_>, id: NodeId) -> String {
    let bounded = |base: &str, bounds: String| format!("_typing.Annotated[{base}, _pydantic.Field({bounds})]");
    match scope.plan.node(id) {
        Node::Null => "None".into(),
        Node::Boolean => "bool".into(),
        Node::Int => "_model.Int".into(),
        Node::Long => "_model.Long".into(),
        Node::Float | Node::Double => "float".into(),
        Node::String => "str".into(),
        Node::Uuid => "_uuid.UUID".into(),
        Node::Temporal(Temporal::Date) => "_datetime.date".into(),
        Node::Temporal(Temporal::Time(_)) => "_datetime.time".into(),
        Node::Temporal(Temporal::Timestamp { local: false, .. }) => "_pydantic.AwareDatetime".into(),
        Node::Temporal(Temporal::Timestamp { local: true, .. }) => "_pydantic.NaiveDatetime".into(),
        Node::Binary(binary) => match (&binary.meaning, &binary.fixed) {
            (Meaning::Uuid, _) => "_uuid.UUID".into(),
            (Meaning::Decimal(decimal), _) => bounded(
                "_decimal.Decimal",
                format!("max_digits={}, decimal_places={}", decimal.precision, decimal.scale),
            ),
            (_, Some(fixed)) => bounded("_model.Bytes", format!("min_length={0}, max_length={0}", fixed.size)),
            (_, None) => "_model.Bytes".into(),
        },
        Node::Array(item) => format!("list[{}]", type_of(scope, *item)),
        Node::Map(value) => format!("dict[str, {}]", type_of(scope, *value)),
        Node::Record(_) | Node::Enum(_) => scope.name(id).into(),
        Node::Union(branches) => {
            let (plan, several) = (scope.plan, scope.plan.not_null(branches));
            let is_discriminated =
                several.clone().count() > 1 && several.clone().all(|branch| plan.has_own_tags(branch, branches));
            let objects =
                several.clone().filter(|branch| matches!(plan.node(*branch), Node::Record(_) | Node::Map(_))).count();
            let branch = |branch| match type_of(scope, branch) {
                // A dict would become whichever record it fits first.
                record if !is_discriminated && objects > 1 && plan.record(branch).is_some() => {
                    format!("_pydantic.InstanceOf[{record}]")
                }
                other => other,
            };
            let either = joined(several.clone().map(branch), " | ");
            let either = if is_discriminated { bounded(&either, "discriminator=\"kind\"".into()) } else { either };
            match several.count() {
                0 => "None".into(),
                count if count < branches.len() => format!("{either} | None"),
                _ => either,
            }
        }
    }
}

fn literal(scope: &Scope<'_>, value: Decoded<'_>, cell: CellId) -> String {
    let (word, spelt) = (value.cell(cell).word, || quoted(&value.spelling(cell).unwrap_or_default()));
    match value.node(cell) {
        Node::Null | Node::Union(_) => "None".into(),
        Node::Boolean => if word == 0 { "False" } else { "True" }.into(),
        Node::Int | Node::Long => (word as i64).to_string(),
        Node::Float | Node::Double => match f64::from_bits(word) {
            number if number.is_finite() => format!("{number:?}"),
            number => format!("float(\"{number}\")"),
        },
        Node::String | Node::Enum(_) => spelt(),
        Node::Uuid => format!("_uuid.UUID({})", spelt()),
        Node::Temporal(Temporal::Date) => format!("_datetime.date.fromisoformat({})", spelt()),
        Node::Temporal(Temporal::Time(_)) => format!("_datetime.time.fromisoformat({})", spelt()),
        Node::Temporal(_) => format!("_datetime.datetime.fromisoformat({})", spelt()),
        Node::Binary(binary) => match binary.meaning {
            Meaning::Uuid => format!("_uuid.UUID({})", spelt()),
            Meaning::Decimal(_) => format!("_decimal.Decimal({})", spelt()),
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

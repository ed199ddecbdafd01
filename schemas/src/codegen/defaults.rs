//! Fields' defaults as decoded values, rather than as the schema writes them.

use serde_json::{Value, json};

use crate::avro::logical::LogicalChecks;
use crate::avro::plan::{Field, Node, NodeId, Plan};
use crate::avro::tape::{CellId, Decoded, Tape};
use crate::json::needs_wrapper;
use crate::{Limits, Sensitive, json};

/// Calls `write` with the default, decoded into cell 0. `None` if the field has none.
pub(super) fn with_default<T>(plan: &Plan, field: &Field, write: impl FnOnce(Decoded<'_>) -> T) -> Option<T> {
    let datum = json::default_of(plan, field)?.ok()?;
    let mut tape = Tape::default();
    plan.walk(field.node, &datum, &Limits::CEILING, LogicalChecks::None, &mut tape).ok()?;
    Some(write(Decoded { plan, cells: &tape.cells, datum: &datum }))
}

/// The default in the JSON form, with the wrappers that the generated types require, even if this value needs none.
pub(super) fn default_in_json_form(plan: &Plan, field: &Field) -> Option<Value> {
    with_default(plan, field, |value| in_json_form(value, field.node, 0))
}

fn in_json_form(value: Decoded<'_>, declared: NodeId, cell: CellId) -> Value {
    let taken = value.cell(cell).node;
    match value.plan.node(declared) {
        Node::Union(branches) if needs_wrapper(value.plan, branches, taken) => {
            json!({value.node(cell).branch_name(): in_json_form(value, taken, cell)})
        }
        Node::Union(_) => in_json_form(value, taken, cell),
        Node::Array(item) => value.items(cell).map(|at| in_json_form(value, *item, at)).collect(),
        Node::Map(inner) => {
            value.items(cell).map(|key| (value.text(key), in_json_form(value, *inner, key + 1))).collect()
        }
        Node::Record(record) => (record.fields.iter().enumerate())
            .map(|(position, field)| (&field.name, in_json_form(value, field.node, value.field(cell, position))))
            .collect(),
        _ => {
            let mut text = Vec::new();
            json::write_value(value, declared, cell, Sensitive::Reveal, &mut text);
            serde_json::from_slice(&text).unwrap_or_default()
        }
    }
}

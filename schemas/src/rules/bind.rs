//! Converting decoded values to the interpreter's values.

use std::collections::{HashMap, HashSet};

use cel::Context;
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelDuration, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelTimestamp,
};
use cel::common::value::Val;

use super::budget::{BYTES_PER_STEP, spend};
use super::rewrite::Reads;
use super::subject::Subject;
use super::value::Value;
use crate::avro::logical::date_time;
use crate::avro::tape::{CellId, Decoded};

/// Binds the variables and fields that the rule reads. `None` if that alone exceeds the budget.
pub(super) fn bind_variables<'a>(context: &mut Context<'_, 'a>, subject: &Subject<'a>, reads: &Reads) -> Option<()> {
    let drop = &subject.drop;
    for (name, cell) in [("this", subject.this), ("stamp", subject.stamp)] {
        // A loop's variable may be called `stamp` where the contract has none.
        if let Some(fields) = reads.get(name).filter(|_| (cell as usize) < drop.cells.len()) {
            context.add_variable_as_val(name, record(drop, cell, fields.as_ref())?);
        }
    }
    if reads.contains_key("record") {
        let timestamp = convert(drop, Value::staged_at(subject.staged_at));
        context.add_variable_as_val("record", map([("timestamp", timestamp)])?);
    }
    Some(())
}

/// `None` once the budget has run out.
type Converted<'a> = Option<Box<dyn Val + 'a>>;

fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Converted<'a>)>) -> Converted<'a> {
    let entries = entries.into_iter().map(|(key, value)| Some((CelMapKey::from(key), value?)));
    Some(Box::new(CelMap::from(entries.collect::<Option<HashMap<_, _>>>()?)))
}

/// A record as a map of its fields, or only of those in `only`.
fn record<'a>(drop: &Decoded<'a>, cell: CellId, only: Option<&HashSet<String>>) -> Converted<'a> {
    let fields = drop.plan.record(drop.cell(cell).node).into_iter().flat_map(|record| record.field_names().enumerate());
    let wanted = fields.filter(|(_, name)| only.is_none_or(|only| only.contains(*name)));
    map(wanted.map(|(position, name)| (name, convert(drop, Value::read(drop, drop.field(cell, position))))))
}

fn convert<'a>(drop: &Decoded<'a>, value: Value<'a>) -> Converted<'a> {
    // Items and text cost steps, since a rule on each item of one array may read all of another.
    let items = |collection: CellId| spend(drop.cell(collection).length()).then(|| drop.items(collection));
    let text = |bytes: &'a [u8]| {
        spend(bytes.len() / BYTES_PER_STEP).then(|| simdutf8::basic::from_utf8(bytes).unwrap_or_default())
    };
    let inner = |cell: CellId| convert(drop, Value::read(drop, cell));
    Some(match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(value) => Box::new(CelBool::from(value)),
        Value::Int(value) => Box::new(CelInt::from(value)),
        Value::Double(value) => Box::new(CelDouble::from(value)),
        Value::String(bytes) => Box::new(CelString::from(text(bytes)?)),
        Value::Bytes(bytes) => Box::new(CelBytes::from(bytes)),
        Value::Timestamp(nanos) => Box::new(CelTimestamp::from(date_time(nanos).fixed_offset())),
        Value::Duration(nanos) => Box::new(CelDuration::from(chrono::Duration::nanoseconds(nanos as i64))),
        Value::List(list) => Box::new(CelList::from(items(list)?.map(inner).collect::<Option<Vec<_>>>()?)),
        Value::Map(entries) => {
            let entry = |key: CellId| match text(drop.bytes(key)) {
                Some(name) => (name, inner(key + 1)),
                None => ("", None),
            };
            map(items(entries)?.map(entry))?
        }
        Value::Record(cell) => record(drop, cell, None)?,
    })
}

//! The input of a generated class's validation: the JSON form, typed values, or a mix of the two.

use std::cell::Cell;
use std::collections::HashMap;

use dropgate_schemas::Json;
use dropgate_schemas::binding::{CellId, Decoded, Node, NodeId, Plan, Record};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyList};

use crate::from_python::{Value, Walk, object, plain_json};
use crate::results::Object;
use crate::shape::{Model, Shape};

/// The conversion of one input to the tree that the judge encodes.
pub struct Given<'s> {
    shape: &'s Shape,
    plan: &'s Plan,
    /// True for a constructor's arguments, where a dict is a map even if it looks like a wrapper.
    prefers_maps: bool,
    /// True while every value has been of its field's Python type.
    is_typed: Cell<bool>,
}

impl<'s> Given<'s> {
    pub fn new(shape: &'s Shape, prefers_maps: bool) -> Self {
        Self { shape, plan: shape.contract.schema.plan(), prefers_maps, is_typed: true.into() }
    }

    pub fn is_typed(&self) -> bool {
        self.is_typed.get()
    }

    pub fn record(
        &self,
        model: &Model,
        record: &'s Record,
        dict: &Bound<'_, PyDict>,
        walk: Walk,
    ) -> PyResult<Json<'s>> {
        object(dict, |key, value| match model.field(key).map(|field| &record.fields[field.position]) {
            Some(field) => Ok((field.name.as_str().into(), self.value(field.node, value, walk)?)),
            None => Ok((key.to_owned().into(), Json::Null)),
        })
    }

    fn value(&self, declared: NodeId, value: Value<'_, '_>, walk: Walk) -> PyResult<Json<'s>> {
        let branches = self.plan.branches(&declared);
        if let Ok(dict) = value.cast::<PyDict>()
            && !branches.iter().any(|branch| matches!(self.plan.node(*branch), Node::Json))
            && let Some(json) = self.dict(declared, dict, walk.deeper()?)?
        {
            return Ok(json);
        }
        let Some(id) = self.shape.branch(branches, value)? else {
            self.is_typed.set(false);
            return plain_json(value, walk);
        };
        let Node::Array(item) = self.plan.node(id) else { return self.shape.json_in_branch(declared, id, value, walk) };
        let walk = walk.deeper()?;
        let items = value.cast::<PyList>()?.iter().map(|value| self.value(*item, &value, walk));
        Ok(Json::Array(items.collect::<PyResult<_>>()?))
    }

    /// `None` if the type has no wrapper, record or map that the dict could be.
    fn dict(&self, declared: NodeId, dict: &Bound<'_, PyDict>, walk: Walk) -> PyResult<Option<Json<'s>>> {
        let branches = self.plan.branches(&declared);
        let is_union = matches!(self.plan.node(declared), Node::Union(_));
        let name = |branch: NodeId| self.plan.node(branch).branch_name();
        let wrapped = |branch, json| Json::Object(vec![(name(branch).into(), json)]);
        let map = branches.iter().copied().find(|branch| matches!(self.plan.node(*branch), Node::Map(_)));
        if is_union
            && self.prefers_maps
            && let Some(map) = map
        {
            return Ok(self.dict(map, dict, walk)?.map(|json| wrapped(map, json)));
        }
        if is_union {
            // Only the judge can tell which branch it is.
            self.is_typed.set(false);
            for branch in self.plan.not_null(branches) {
                if let Some(inner) = only_value(dict, name(branch))? {
                    return Ok(Some(wrapped(branch, self.value(branch, &inner, walk)?)));
                }
            }
        }
        let mut records = branches.iter().copied().filter(|branch| self.plan.record(*branch).is_some());
        let suited = records.clone().find(|record| is_union && self.suits(*record, dict));
        let Some(guide) = suited.or(map).or_else(|| records.next()) else { return Ok(None) };
        match (self.plan.node(guide), self.shape.model(guide)) {
            (Node::Map(inner), _) => {
                object(dict, |key, value| Ok((key.to_owned().into(), self.value(*inner, value, walk)?))).map(Some)
            }
            (Node::Record(record), Some(model)) => {
                self.is_typed.set(false);
                self.record(model, record, dict, walk).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Whether each key is a field of the record, and each enum has one of its symbols.
    ///
    /// The answer only says by which types the values are converted. The judge chooses the branch.
    fn suits(&self, id: NodeId, dict: &Bound<'_, PyDict>) -> bool {
        let Some((model, record)) = self.shape.model(id).zip(self.plan.record(id)) else { return false };
        dict.iter().all(|(key, value)| {
            let Some(field) = key.extract::<&str>().ok().and_then(|key| model.field(key)) else { return false };
            let node = record.fields[field.position].node;
            !matches!(self.plan.node(node), Node::Enum(_)) || self.shape.holds(node, &value).unwrap_or(false)
        })
    }
}

/// The value of a dict whose only key is `key`.
fn only_value<'py>(dict: &Bound<'py, PyDict>, key: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    if dict.len() == 1 { dict.get_item(key) } else { Ok(None) }
}

impl Shape {
    /// The entries of a record that has passed, each with a typed value. `cell` is the record as it was judged.
    pub fn typed_entries<'py>(
        &self,
        model: &Model,
        given: &Bound<'py, PyDict>,
        drop: Decoded<'_>,
        cell: CellId,
    ) -> PyResult<Bound<'py, PyDict>> {
        let entries = PyDict::new(given.py());
        for (key, value) in given {
            if let Some(field) = model.field(key.extract()?) {
                entries.set_item(key, self.typed(&value, drop, drop.field(cell, field.position))?)?;
            }
        }
        Ok(entries)
    }

    /// What was typed already stays as it is, so that an instance keeps its identity, and a time its zone.
    fn typed<'py>(&self, given: Value<'_, 'py>, drop: Decoded<'_>, cell: CellId) -> Object<'py> {
        let py = given.py();
        let id = drop.cell(cell).node;
        let node = drop.node(cell);
        let dict = match given.cast::<PyDict>() {
            _ if matches!(node, Node::Json) => return Ok(given.clone()),
            Ok(dict) if only_value(dict, node.branch_name())?.is_some() => return self.value(py, drop, cell),
            dict => dict.ok(),
        };
        match (node, dict) {
            (Node::Record(_), Some(dict)) if let Some(model) = self.model(id) => {
                let mut values = HashMap::new();
                for (key, value) in self.typed_entries(model, dict, drop, cell)? {
                    values.extend(model.field(key.extract()?).map(|field| (field.position, value)));
                }
                self.instance(py, model, drop, cell, Some(values))
            }
            (Node::Map(_), Some(dict)) => {
                let entries = PyDict::new(py);
                for ((key, value), key_cell) in dict.iter().zip(drop.items(cell)) {
                    entries.set_item(key, self.typed(&value, drop, key_cell + 1)?)?;
                }
                Ok(entries.into_any())
            }
            (Node::Array(_), _) if let Ok(list) = given.cast::<PyList>() => {
                let items = list.iter().zip(drop.items(cell)).map(|(item, cell)| self.typed(&item, drop, cell));
                Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
            }
            (Node::Float, _) if given.is_instance_of::<PyFloat>() => Ok(given.clone()),
            _ if self.holds(id, given)? => Ok(given.clone()),
            _ => self.value(py, drop, cell),
        }
    }
}

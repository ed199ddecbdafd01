//! From a decoded datum to instances of the generated classes.

use std::collections::HashMap;

use dropgate_schemas::binding::{CellId, Decoded, Meaning, Node, Temporal};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PySet, PyType};
use pyo3::{IntoPyObjectExt, intern};

use crate::results::{Object, error};
use crate::shape::{Model, ModelField, Shape};

/// The class of the standard library that holds a logical type's values.
pub fn standard_class<'py>(py: Python<'py>, node: &Node) -> PyResult<Option<&'py Bound<'py, PyType>>> {
    static CLASSES: [PyOnceLock<Py<PyType>>; 5] = [const { PyOnceLock::new() }; 5];
    let (index, module, name) = match node {
        Node::Uuid => (0, "uuid", "UUID"),
        Node::Binary(binary) if matches!(binary.meaning, Meaning::Uuid) => (0, "uuid", "UUID"),
        Node::Binary(binary) if matches!(binary.meaning, Meaning::Decimal(_)) => (1, "decimal", "Decimal"),
        Node::Temporal(Temporal::Date) => (2, "datetime", "date"),
        Node::Temporal(Temporal::Time(_)) => (3, "datetime", "time"),
        Node::Temporal(Temporal::Timestamp { .. }) => (4, "datetime", "datetime"),
        _ => return Ok(None),
    };
    CLASSES[index].import(py, module, name).map(Some)
}

/// Does what pydantic's `model_construct` does, which takes several times as long.
fn construct<'py>(
    class: &Bound<'py, PyType>,
    fields: Bound<'py, PyDict>,
    set_fields: Bound<'py, PySet>,
) -> Object<'py> {
    static SET: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = class.py();
    let set = SET.get_or_try_init(py, || py.get_type::<PyAny>().getattr("__setattr__").map(Bound::unbind))?.bind(py);
    let instance = class.call_method1(intern!(py, "__new__"), (class,))?;
    set.call1((&instance, intern!(py, "__dict__"), fields))?;
    set.call1((&instance, intern!(py, "__pydantic_fields_set__"), set_fields))?;
    set.call1((&instance, intern!(py, "__pydantic_extra__"), py.None()))?;
    set.call1((&instance, intern!(py, "__pydantic_private__"), py.None()))?;
    Ok(instance)
}

impl Shape {
    pub fn body_of<'py>(&self, py: Python<'py>, drop: Decoded<'_>) -> Object<'py> {
        self.instance(py, &self.body, drop, 0, None)
    }

    pub fn stamp_of<'py>(&self, py: Python<'py>, drop: Decoded<'_>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.contract.stamp().map(|(position, _)| self.value(py, drop, drop.field(0, position))).transpose()
    }

    /// An instance that pydantic has not validated, so that a record from the sink is not judged again.
    ///
    /// `given` has values by their fields' positions. With it, only those fields count as set.
    pub fn instance<'py>(
        &self,
        py: Python<'py>,
        model: &Model,
        drop: Decoded<'_>,
        cell: CellId,
        mut given: Option<HashMap<usize, Bound<'py, PyAny>>>,
    ) -> Object<'py> {
        let fields = PyDict::new(py);
        let set_fields = PySet::empty(py)?;
        for ModelField { attribute, position } in &model.fields {
            let own = given.as_mut().and_then(|given| given.remove(position));
            if given.is_none() || own.is_some() {
                set_fields.add(attribute)?;
            }
            fields.set_item(attribute, own.map_or_else(|| self.value(py, drop, drop.field(cell, *position)), Ok)?)?;
        }
        construct(model.class.bind(py), fields, set_fields)
    }

    pub fn value<'py>(&self, py: Python<'py>, drop: Decoded<'_>, cell: CellId) -> Object<'py> {
        let node = drop.node(cell);
        let word = drop.cell(cell).word;
        match (node, standard_class(py, node)?) {
            (Node::Temporal(_), Some(class)) => {
                class.call_method1(intern!(py, "fromisoformat"), (drop.spelling(cell),))
            }
            (_, Some(class)) => class.call1((drop.spelling(cell),)),
            (Node::Boolean, _) => (word != 0).into_bound_py_any(py),
            (Node::Int | Node::Long, _) => (word as i64).into_bound_py_any(py),
            (Node::Float | Node::Double, _) => f64::from_bits(word).into_bound_py_any(py),
            (Node::Json, _) => {
                static LOADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
                LOADS.import(py, "json", "loads")?.call1((drop.text(cell),))
            }
            (Node::Binary(_), _) => Ok(PyBytes::new(py, drop.bytes(cell)).into_any()),
            (Node::Array(_), _) => {
                let items = drop.items(cell).map(|item| self.value(py, drop, item)).collect::<PyResult<Vec<_>>>()?;
                Ok(PyList::new(py, items)?.into_any())
            }
            (Node::Map(_), _) => {
                let entries = PyDict::new(py);
                for key in drop.items(cell) {
                    entries.set_item(drop.text(key), self.value(py, drop, key + 1)?)?;
                }
                Ok(entries.into_any())
            }
            (Node::Record(record), _) => {
                let model = self
                    .model(drop.cell(cell).node)
                    .ok_or_else(|| error(format_args!("no class stands for {}", record.name)))?;
                self.instance(py, model, drop, cell, None)
            }
            // A string or a symbol, or else null.
            _ => drop.spelling(cell).into_bound_py_any(py),
        }
    }
}

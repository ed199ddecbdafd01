//! From a decoded datum to instances of the generated classes.

use dropgate_schemas::binding::{CellId, Decoded, Meaning, Node, Temporal};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PyType};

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

impl Shape {
    pub fn body_of<'py>(&self, py: Python<'py>, drop: Decoded<'_>) -> Object<'py> {
        self.instance(py, &self.body, drop, 0)
    }

    pub fn stamp_of<'py>(&self, py: Python<'py>, drop: Decoded<'_>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.contract.stamp().map(|(position, _)| self.value(py, drop, drop.field(0, position))).transpose()
    }

    fn instance<'py>(&self, py: Python<'py>, model: &Model, drop: Decoded<'_>, cell: CellId) -> Object<'py> {
        let fields = PyDict::new(py);
        for ModelField { attribute, position } in &model.fields {
            fields.set_item(attribute, self.value(py, drop, drop.field(cell, *position))?)?;
        }
        model.validate.bind(py).call1((fields,))
    }

    fn value<'py>(&self, py: Python<'py>, drop: Decoded<'_>, cell: CellId) -> Object<'py> {
        let node = drop.node(cell);
        let word = drop.cell(cell).word;
        match (node, standard_class(py, node)?) {
            (Node::Temporal(_), Some(class)) => {
                class.call_method1(pyo3::intern!(py, "fromisoformat"), (drop.spelling(cell),))
            }
            (_, Some(class)) => class.call1((drop.spelling(cell),)),
            (Node::Boolean, _) => (word != 0).into_bound_py_any(py),
            (Node::Int | Node::Long, _) => (word as i64).into_bound_py_any(py),
            (Node::Float | Node::Double, _) => f64::from_bits(word).into_bound_py_any(py),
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
                self.instance(py, model, drop, cell)
            }
            // A string or a symbol, or else null.
            _ => drop.spelling(cell).into_bound_py_any(py),
        }
    }
}

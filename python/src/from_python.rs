//! From instances of the generated classes to the tree that the judge encodes.
//!
//! Pydantic has checked them once, but a list or a dict may have been changed since, so nothing is taken on trust.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use dropgate_schemas::binding::{Meaning, Node, NodeId, ROOT, Record, Temporal};
use dropgate_schemas::{Code, Json, Limits, Violation};
use pyo3::exceptions::PyRecursionError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};

use crate::shape::{Model, ModelField, Shape};
use crate::to_python::standard_class;

type Value<'a, 'py> = &'a Bound<'py, PyAny>;

fn text(text: Value<'_, '_>) -> PyResult<Json<'static>> {
    Ok(Json::String(text.str()?.to_str()?.to_owned().into()))
}

impl Shape {
    /// The tree of a drop. The inner error is a refusal.
    pub fn json_of(&self, body: Value<'_, '_>, stamp: Option<Value<'_, '_>>) -> PyResult<Result<Json<'_>, Violation>> {
        self.require(&self.body, body)?;
        let root = self.contract.schema.plan().record(ROOT).expect("a contract is a record");
        let convert = || {
            let mut drop = self.record(&self.body, root, body, 0)?;
            if let Some(stamp) = stamp
                && self.contract.stamp().is_some()
                && let Json::Object(fields) = &mut drop
            {
                fields.insert(0, ("stamp".into(), self.stamp_json(stamp)?));
            }
            PyResult::Ok(drop)
        };
        match convert() {
            Err(error) if error.is_instance_of::<PyRecursionError>(body.py()) => Ok(Err(Violation::new(
                Code::LimitExceeded,
                "",
                "needs fewer nested records, and none that holds itself",
            ))),
            converted => converted.map(Ok),
        }
    }

    /// The tree of a stamp. It is null for a contract without one.
    pub fn stamp_json(&self, stamp: Value<'_, '_>) -> PyResult<Json<'_>> {
        let Some((position, _)) = self.contract.stamp() else { return Ok(Json::Null) };
        let node = self.contract.schema.plan().record(ROOT).expect("a contract is a record").fields[position].node;
        if let Some(model) = self.model(node) {
            self.require(model, stamp)?;
        }
        self.json(node, stamp, 0)
    }

    fn record<'s>(
        &'s self,
        model: &Model,
        record: &'s Record,
        value: Value<'_, '_>,
        depth: usize,
    ) -> PyResult<Json<'s>> {
        if depth > Limits::CEILING.max_depth {
            return Err(PyRecursionError::new_err(()));
        }
        let py = value.py();
        let attributes = value.getattr(intern!(py, "__dict__"))?.cast_into::<PyDict>()?;
        // With room for the stamp.
        let mut entries = Vec::with_capacity(model.fields.len() + 1);
        for ModelField { attribute, position } in &model.fields {
            let field = &record.fields[*position];
            if let Some(value) = attributes.get_item(attribute)? {
                entries.push((field.name.as_str().into(), self.json(field.node, &value, depth + 1)?));
            }
        }
        // The fields that a subclass adds must be refused, not left out.
        if !value.get_type().is(&model.class) {
            for name in value.get_type().getattr("model_fields")?.try_iter()?.skip(model.fields.len()) {
                entries.push((name?.extract::<String>()?.into(), Json::Null));
            }
        }
        Ok(Json::Object(entries))
    }

    fn json(&self, declared: NodeId, value: Value<'_, '_>, depth: usize) -> PyResult<Json<'_>> {
        let plan = self.contract.schema.plan();
        let py = value.py();
        let Some(id) = self.branch(plan.branches(&declared), value)? else { return Ok(Json::Misfit) };
        let json = match plan.node(id) {
            Node::Null | Node::Union(_) => return Ok(Json::Null),
            Node::Boolean => Json::Bool(value.is_truthy()?),
            Node::Int | Node::Long => Json::Int(value.extract()?),
            Node::Float | Node::Double => Json::Float(value.extract()?),
            Node::String | Node::Json | Node::Enum(_) => {
                Json::String(value.cast::<PyString>()?.to_str()?.to_owned().into())
            }
            Node::Uuid => text(value)?,
            Node::Temporal(_) => text(&value.call_method0(intern!(py, "isoformat"))?)?,
            Node::Binary(binary) => match binary.meaning {
                Meaning::Uuid => text(value)?,
                Meaning::Decimal(_) => text(&value.call_method1(intern!(py, "__format__"), ("f",))?)?,
                _ => Json::String(BASE64.encode(value.cast::<PyBytes>()?.as_bytes()).into()),
            },
            Node::Array(item) => Json::Array(
                value.cast::<PyList>()?.iter().map(|value| self.json(*item, &value, depth)).collect::<PyResult<_>>()?,
            ),
            Node::Map(inner) => {
                let entry = |(key, value): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
                    Ok((key.extract::<String>()?.into(), self.json(*inner, &value, depth)?))
                };
                Json::Object(value.cast::<PyDict>()?.iter().map(entry).collect::<PyResult<_>>()?)
            }
            Node::Record(record) => {
                self.model(id).map_or(Ok(Json::Null), |model| self.record(model, record, value, depth))?
            }
        };
        let is_wrapped = plan.not_null(plan.branches(&declared)).count() > 1;
        Ok(if is_wrapped { Json::Object(vec![(plan.node(id).branch_name().into(), json)]) } else { json })
    }

    /// The first of `branches` that holds `value` exactly, or else the first that holds it as a rounded number.
    fn branch(&self, branches: &[NodeId], value: Value<'_, '_>) -> PyResult<Option<NodeId>> {
        for &branch in branches {
            if self.holds(branch, value)? {
                return Ok(Some(branch));
            }
        }
        let is_number = value.is_instance_of::<PyFloat>() || is_integer(value);
        let is_real = |branch: &NodeId| matches!(self.contract.schema.plan().node(*branch), Node::Float | Node::Double);
        Ok(branches.iter().copied().find(is_real).filter(|_| is_number))
    }

    fn holds(&self, id: NodeId, value: Value<'_, '_>) -> PyResult<bool> {
        let node = self.contract.schema.plan().node(id);
        let py = value.py();
        Ok(match (node, standard_class(py, node)?) {
            (Node::Temporal(Temporal::Timestamp { local, .. }), Some(class)) => {
                value.is_instance(class)? && value.getattr(intern!(py, "tzinfo"))?.is_none() == *local
            }
            // A datetime is a date too.
            (Node::Temporal(Temporal::Date), Some(class)) => {
                value.is_instance(class)? && !value.hasattr(intern!(py, "hour"))?
            }
            (_, Some(class)) => value.is_instance(class)?,
            (Node::Null, _) => value.is_none(),
            (Node::Boolean, _) => value.is_instance_of::<PyBool>(),
            (Node::Int, _) => is_integer(value) && value.extract::<i32>().is_ok(),
            (Node::Long, _) => is_integer(value) && value.extract::<i64>().is_ok(),
            (Node::Float, _) => {
                value.cast::<PyFloat>().is_ok_and(|number| f64::from(number.value() as f32) == number.value())
            }
            (Node::Double, _) => value.is_instance_of::<PyFloat>(),
            (Node::String, _) => is_text(value),
            (Node::Enum(symbols), _) => {
                value.extract::<&str>().is_ok_and(|text| symbols.symbols.iter().any(|own| own == text))
            }
            (Node::Binary(binary), _) => value
                .cast::<PyBytes>()
                .is_ok_and(|bytes| binary.fixed.as_ref().is_none_or(|fixed| fixed.size == bytes.as_bytes().len())),
            (Node::Array(_), _) => value.is_instance_of::<PyList>(),
            (Node::Map(_), _) => value.cast::<PyDict>().is_ok_and(|map| map.iter().all(|(key, _)| is_text(&key))),
            _ => self.model(id).map_or(Ok(false), |model| value.is_instance(model.class.bind(py)))?,
        })
    }
}

/// True for a `str` that is valid Unicode. One with half of a surrogate pair is not.
fn is_text(value: Value<'_, '_>) -> bool {
    value.cast::<PyString>().is_ok_and(|text| text.to_str().is_ok())
}

fn is_integer(value: Value<'_, '_>) -> bool {
    value.is_instance_of::<PyInt>() && !value.is_instance_of::<PyBool>()
}

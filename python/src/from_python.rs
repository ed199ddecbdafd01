//! From instances of the generated classes to the tree that the judge encodes.
//!
//! Pydantic has checked them once, but a list or a dict may have been changed since, so nothing is taken on trust.

use std::borrow::Cow;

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

pub type Value<'a, 'py> = &'a Bound<'py, PyAny>;

/// The state of a conversion at one value.
#[derive(Clone, Copy, Default)]
pub struct Walk {
    depth: usize,
    /// True if the tree will be read as the JSON form, where an object with one key may pass for a wrapper.
    is_in_json_form: bool,
}

impl Walk {
    pub const IN_JSON_FORM: Self = Self { depth: 0, is_in_json_form: true };

    /// Fails for a value that holds itself.
    pub fn deeper(self) -> PyResult<Self> {
        if self.depth > Limits::CEILING.max_depth {
            return Err(PyRecursionError::new_err(()));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

/// The inner error is the refusal of a value that was too deep to convert.
pub fn within_depth<T>(py: Python<'_>, converted: PyResult<T>) -> PyResult<Result<T, Violation>> {
    match converted {
        Err(error) if error.is_instance_of::<PyRecursionError>(py) => {
            Ok(Err(Violation::new(Code::LimitExceeded, "", "needs fewer nested records, and none that holds itself")))
        }
        converted => converted.map(Ok),
    }
}

fn text(text: Value<'_, '_>) -> PyResult<Json<'static>> {
    Ok(Json::String(text.str()?.to_str()?.to_owned().into()))
}

impl Shape {
    /// The tree of a drop. The inner error is a refusal.
    pub fn json_of(&self, body: Value<'_, '_>, stamp: Option<Value<'_, '_>>) -> PyResult<Result<Json<'_>, Violation>> {
        self.require(&self.body, body)?;
        let root = self.contract.schema.plan().record(ROOT).expect("a contract is a record");
        let convert = || {
            let mut drop = self.record(&self.body, root, body, Walk::default())?;
            if let Some(stamp) = stamp
                && self.contract.stamp().is_some()
                && let Json::Object(fields) = &mut drop
            {
                fields.insert(0, ("stamp".into(), self.stamp_json(stamp)?));
            }
            PyResult::Ok(drop)
        };
        within_depth(body.py(), convert())
    }

    /// The tree of a stamp. It is null for a contract without one.
    pub fn stamp_json(&self, stamp: Value<'_, '_>) -> PyResult<Json<'_>> {
        let Some((position, _)) = self.contract.stamp() else { return Ok(Json::Null) };
        let node = self.contract.schema.plan().record(ROOT).expect("a contract is a record").fields[position].node;
        if let Some(model) = self.model(node) {
            self.require(model, stamp)?;
        }
        self.json(node, stamp, Walk::default())
    }

    fn record<'s>(&'s self, model: &Model, record: &'s Record, value: Value<'_, '_>, walk: Walk) -> PyResult<Json<'s>> {
        let walk = walk.deeper()?;
        let py = value.py();
        let attributes = value.getattr(intern!(py, "__dict__"))?.cast_into::<PyDict>()?;
        // With room for the stamp.
        let mut entries = Vec::with_capacity(model.fields.len() + 1);
        for ModelField { attribute, position } in &model.fields {
            let field = &record.fields[*position];
            if let Some(value) = attributes.get_item(attribute)? {
                entries.push((field.name.as_str().into(), self.json(field.node, &value, walk)?));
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

    pub fn json(&self, declared: NodeId, value: Value<'_, '_>, walk: Walk) -> PyResult<Json<'_>> {
        match self.branch(self.contract.schema.plan().branches(&declared), value)? {
            Some(id) => self.json_in_branch(declared, id, value, walk),
            None => Ok(Json::Misfit),
        }
    }

    /// `id` is the branch of `declared` that holds `value`.
    pub fn json_in_branch(&self, declared: NodeId, id: NodeId, value: Value<'_, '_>, walk: Walk) -> PyResult<Json<'_>> {
        let plan = self.contract.schema.plan();
        let py = value.py();
        let json = match plan.node(id) {
            Node::Null | Node::Union(_) => return Ok(Json::Null),
            Node::Boolean => Json::Bool(value.is_truthy()?),
            Node::Int | Node::Long => Json::Int(value.extract()?),
            Node::Float | Node::Double => Json::Float(value.extract()?),
            Node::String | Node::Enum(_) => Json::String(value.cast::<PyString>()?.to_str()?.to_owned().into()),
            Node::Json if walk.is_in_json_form => return plain_json(value, walk),
            Node::Json => {
                serde_json::to_string(&plain_json(value, walk)?).map_or(Json::Misfit, |text| Json::String(text.into()))
            }
            Node::Uuid => text(value)?,
            Node::Temporal(_) => text(&value.call_method0(intern!(py, "isoformat"))?)?,
            Node::Binary(binary) => match binary.meaning {
                Meaning::Uuid => text(value)?,
                Meaning::Decimal(_) => text(&value.call_method1(intern!(py, "__format__"), ("f",))?)?,
                _ => Json::String(BASE64.encode(value.cast::<PyBytes>()?.as_bytes()).into()),
            },
            Node::Array(item) => Json::Array(
                value.cast::<PyList>()?.iter().map(|value| self.json(*item, &value, walk)).collect::<PyResult<_>>()?,
            ),
            Node::Map(inner) => {
                let entry = |(key, value): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
                    Ok((key.extract::<String>()?.into(), self.json(*inner, &value, walk)?))
                };
                Json::Object(value.cast::<PyDict>()?.iter().map(entry).collect::<PyResult<_>>()?)
            }
            Node::Record(record) => {
                self.model(id).map_or(Ok(Json::Null), |model| self.record(model, record, value, walk))?
            }
        };
        let may_pass_for_wrapper =
            walk.is_in_json_form && declared != id && matches!(&json, Json::Object(entries) if entries.len() == 1);
        let is_wrapped = may_pass_for_wrapper || plan.not_null(plan.branches(&declared)).count() > 1;
        Ok(if is_wrapped { Json::Object(vec![(plan.node(id).branch_name().into(), json)]) } else { json })
    }

    /// The first of `branches` that holds `value` exactly, or else the first that holds it as a rounded number or as JSON's null.
    pub fn branch(&self, branches: &[NodeId], value: Value<'_, '_>) -> PyResult<Option<NodeId>> {
        for &branch in branches {
            if self.holds(branch, value)? {
                return Ok(Some(branch));
            }
        }
        let is_number = value.is_instance_of::<PyFloat>() || is_integer(value);
        Ok(branches.iter().copied().find(|branch| match self.contract.schema.plan().node(*branch) {
            Node::Float | Node::Double => is_number,
            node => matches!(node, Node::Json),
        }))
    }

    pub fn holds(&self, id: NodeId, value: Value<'_, '_>) -> PyResult<bool> {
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
            (Node::Json, _) => !value.is_none(),
            (Node::Enum(symbols), _) => {
                value.extract::<&str>().is_ok_and(|text| symbols.labels.iter().any(|own| own == text))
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

/// The tree of a value that has only JSON's own types. Any other part of it is a misfit.
pub fn plain_json(value: Value<'_, '_>, walk: Walk) -> PyResult<Json<'static>> {
    Ok(if value.is_none() {
        Json::Null
    } else if let Ok(flag) = value.cast::<PyBool>() {
        Json::Bool(flag.is_true())
    } else if is_integer(value) {
        let exact = value.extract().map(Json::Int).or_else(|_| value.extract().map(Json::Unsigned));
        exact.or_else(|_| value.extract().map(Json::Float)).unwrap_or(Json::Misfit)
    } else if let Ok(number) = value.cast::<PyFloat>() {
        Json::Float(number.value())
    } else if is_text(value) {
        Json::String(value.extract::<String>()?.into())
    } else if let Ok(items) = value.cast::<PyList>() {
        let walk = walk.deeper()?;
        Json::Array(items.iter().map(|item| plain_json(&item, walk)).collect::<PyResult<_>>()?)
    } else if let Ok(entries) = value.cast::<PyDict>() {
        let walk = walk.deeper()?;
        object(entries, |key, value| Ok((key.to_owned().into(), plain_json(value, walk)?)))?
    } else {
        Json::Misfit
    })
}

/// The tree of a dict. It is a misfit unless every key is text.
pub fn object<'j>(
    dict: &Bound<'_, PyDict>,
    mut entry: impl FnMut(&str, Value<'_, '_>) -> PyResult<(Cow<'j, str>, Json<'j>)>,
) -> PyResult<Json<'j>> {
    let mut entries = Vec::with_capacity(dict.len());
    for (key, value) in dict {
        let Ok(key) = key.extract::<&str>() else { return Ok(Json::Misfit) };
        entries.push(entry(key, &value)?);
    }
    Ok(Json::Object(entries))
}

//! What the package asks of a generated class's contract: parsing, validation, JSON and schemas.

use std::collections::HashMap;

use dropgate_consumer::read_return;
use dropgate_schemas::binding::{NodeId, ROOT, body_to_json, value_to_json};
use dropgate_schemas::typed::{Class, Form, parse_body};
use dropgate_schemas::{Contract, Judge, Limits, strict};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};

use crate::from_python::{Walk, within_depth};
use crate::given::Given;
use crate::results::{Object, error, refusal};
use crate::shape::Shape;

#[pymethods]
impl Shape {
    #[new]
    fn new(
        body: Bound<'_, PyType>,
        file_name: &str,
        records: HashMap<String, Bound<'_, PyType>>,
        text: &str,
    ) -> PyResult<Self> {
        Self::tie(Contract::from_text(file_name, text).map_err(error)?, body, records)
    }

    #[getter]
    fn is_sensitive(&self) -> bool {
        self.contract.schema.plan().has_sensitive_fields()
    }

    /// The id by which other methods take one of the contract's record classes. They take `None` for the body's.
    fn record_id(&self, kind: &Bound<'_, PyType>) -> Option<NodeId> {
        let mut ids = self.contract.schema.plan().records().map(|(id, _)| id);
        ids.find(|id| self.model(*id).is_some_and(|model| kind.is(&model.class)))
    }

    fn parse<'py>(&self, py: Python<'py>, text: &[u8], is_strict: bool) -> Object<'py> {
        let form = if is_strict { Form::Strict } else { Form::Json };
        let mut judge = Judge::new(Limits::default());
        let datum =
            parse_body(&self.contract, text, form, &mut judge).map_err(|violations| self.refusal(py, violations))?;
        let drop = judge.decode(&self.contract.schema, &datum).map_err(|violations| self.refusal(py, violations))?;
        self.body_of(py, drop)
    }

    /// Judges a class's input, and gives it with typed values alone.
    fn validate<'py>(
        &self,
        record_id: Option<NodeId>,
        input: Bound<'py, PyDict>,
        prefers_maps: bool,
        is_counted: bool,
    ) -> PyResult<Bound<'py, PyDict>> {
        let py = input.py();
        let refusal = |violations| self.refusal(py, violations);
        let (model, record) = self.class_of(record_id)?;
        let given = Given::new(self, prefers_maps);
        let json = within_depth(py, given.record(model, record, &input, Walk::IN_JSON_FORM))?;
        let json = json.map_err(|violation| refusal(vec![violation]))?;
        // The door applies the limits of its config.
        let mut judge = Judge::new(Limits::CEILING);
        let class = Class { generated: &self.contract, record: record_id };
        let datum = class.validate(&json, is_counted, &mut judge).map_err(refusal)?;
        if given.is_typed() {
            return Ok(input);
        }
        let drop = judge.decode_part(&self.contract, record_id.unwrap_or(ROOT), &datum).map_err(refusal)?;
        self.typed_entries(model, &input, drop, 0)
    }

    /// The JSON form of one field's value.
    fn field_to_json(&self, record_id: Option<NodeId>, name: &str, value: &Bound<'_, PyAny>) -> PyResult<String> {
        let (model, record) = self.class_of(record_id)?;
        let field = model.field(name).ok_or_else(|| error(format_args!("{} has no field {name}", record.name)))?;
        let node = record.fields[field.position].node;
        let json =
            within_depth(value.py(), self.json(node, value, Walk::default()))?.map_err(|violation| vec![violation]);
        json.and_then(|json| value_to_json(&self.contract, node, &json))
            .map_err(|violations| self.refusal(value.py(), violations))
    }

    fn strict_schema(&self, provider: &str) -> PyResult<String> {
        Ok(strict::schema(&self.contract, provider.parse().map_err(PyValueError::new_err)?).to_string())
    }

    /// The body and the stamp of a run's result. Only the shape of `door_return` has this use.
    fn read_return<'py>(&self, py: Python<'py>, text: &[u8], door: &str) -> Object<'py> {
        // Only the last line counts, and the command may have printed anything before it.
        let read = read_return(&String::from_utf8_lossy(text), door).map_err(|refused| refusal(py, refused))?;
        let mut judge = Judge::default();
        let drop =
            judge.decode(&self.contract.schema, &read.datum).map_err(|violations| self.refusal(py, violations))?;
        Ok((self.body_of(py, drop)?, self.stamp_of(py, drop)?).into_pyobject(py)?.into_any())
    }

    fn to_json(&self, body: &Bound<'_, PyAny>) -> PyResult<String> {
        let json = self.json_of(body, None)?.map_err(|violation| vec![violation]);
        json.and_then(|json| body_to_json(&self.contract, &json))
            .map_err(|violations| self.refusal(body.py(), violations))
    }
}

//! A generated class, tied to the types of its contract.

use std::collections::HashMap;
use std::sync::Arc;

use dropgate_consumer::{Selected, read_return};
use dropgate_schemas::binding::{NodeId, body_to_json};
use dropgate_schemas::typed::parse_body;
use dropgate_schemas::{Code, Contract, Judge, Limits, Refused, Violation};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use crate::place;
use crate::results::{Object, error, new, refusal};

/// A field of a pydantic class.
pub struct ModelField {
    pub attribute: Py<PyString>,
    /// Its position in the Avro record.
    pub position: usize,
}

/// The pydantic class of an Avro record.
pub struct Model {
    pub class: Py<PyType>,
    pub fields: Vec<ModelField>,
    pub validate: Py<PyAny>,
}

impl Model {
    fn new(class: Bound<'_, PyType>, positions: impl Iterator<Item = usize>) -> PyResult<Self> {
        class.call_method0("model_rebuild")?;
        let mut fields = Vec::new();
        for (name, position) in class.getattr("model_fields")?.try_iter()?.zip(positions) {
            fields.push(ModelField { attribute: name?.cast_into::<PyString>()?.unbind(), position });
        }
        Ok(Self {
            fields,
            validate: class.getattr("__pydantic_validator__")?.getattr("validate_python")?.unbind(),
            class: class.unbind(),
        })
    }
}

#[pyclass(frozen, module = "dropgate._native")]
pub struct Shape {
    pub contract: Arc<Contract>,
    pub body: Model,
    /// The class of each record, by its node id.
    records: Vec<Option<Model>>,
}

impl Shape {
    pub fn model(&self, record: NodeId) -> Option<&Model> {
        self.records[record as usize].as_ref()
    }

    pub fn refusal(&self, py: Python<'_>, violations: Vec<Violation>) -> PyErr {
        refusal(py, Refused { contract: self.contract.to_string(), violations })
    }

    /// Fails unless `value` is an instance of `model`'s class.
    pub fn require(&self, model: &Model, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let class = model.class.bind(value.py());
        if value.is_instance(class)? {
            return Ok(());
        }
        let name = class.name()?;
        let given = value.get_type().name()?;
        let parse = if std::ptr::eq(model, &self.body) {
            format!(", or from JSON or a dict with {name}.parse(…)")
        } else {
            String::new()
        };
        Err(PyTypeError::new_err(format!(
            "{} needs a {name}, not a {given}; make one with {name}(…){parse}",
            self.contract
        )))
    }

    /// A `Drop`, or an `Undecodable`.
    pub fn item<'py>(&self, py: Python<'py>, selected: Selected, judge: &mut Judge) -> Object<'py> {
        match self.drop_of(py, &selected, judge)? {
            Ok(drop) => Ok(drop),
            Err(reason) => new!(py, "Undecodable", reason, place::to_python(py, &selected.place)?),
        }
    }

    /// A `Drop`. The inner error is the reason why the record cannot be one.
    pub fn drop_of<'py>(
        &self,
        py: Python<'py>,
        selected: &Selected,
        judge: &mut Judge,
    ) -> PyResult<Result<Bound<'py, PyAny>, String>> {
        let read = |datum: &Vec<u8>| {
            let drop = judge.decode(&self.contract.schema, datum).map_err(|violations| violations[0].to_string())?;
            // The class's own complaint would quote the record.
            let unfit = |_| "it does not fit the generated class; generate that again".to_owned();
            Ok((self.body_of(py, drop).map_err(unfit)?, self.stamp_of(py, drop).map_err(unfit)?))
        };
        match selected.datum.as_ref().map_err(ToString::to_string).and_then(read) {
            Ok((body, stamp)) => new!(py, "Drop", body, stamp, place::to_python(py, &selected.place)?).map(Ok),
            Err(reason) => Ok(Err(reason)),
        }
    }
}

#[pymethods]
impl Shape {
    #[new]
    fn new(
        body: Bound<'_, PyType>,
        file_name: &str,
        mut records: HashMap<String, Bound<'_, PyType>>,
        text: &str,
    ) -> PyResult<Self> {
        let contract = Arc::new(Contract::from_text(file_name, text).map_err(error)?);
        let plan = contract.schema.plan();
        let model = |id| {
            let record = plan.record(id)?;
            Some(Model::new(records.remove(&record.name)?, 0..record.fields.len()))
        };
        let records = (0..plan.nodes.len() as NodeId).map(model).map(Option::transpose).collect::<PyResult<_>>()?;
        Ok(Self { body: Model::new(body, contract.body_fields().map(|(position, _)| position))?, records, contract })
    }

    fn parse<'py>(&self, py: Python<'py>, text: &[u8]) -> Object<'py> {
        let text = str::from_utf8(text)
            .map_err(|_| self.refusal(py, vec![Violation::new(Code::Malformed, "", "needs to be valid UTF-8")]))?;
        let mut judge = Judge::new(Limits::default());
        let datum = parse_body(&self.contract, text, &mut judge).map_err(|violations| self.refusal(py, violations))?;
        let drop = judge.decode(&self.contract.schema, &datum).map_err(|violations| self.refusal(py, violations))?;
        self.body_of(py, drop)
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

//! A generated class, tied to the types of its contract.

use std::collections::HashMap;
use std::sync::Arc;

use dropgate_consumer::Selected;
use dropgate_schemas::binding::{Field, NodeId, ROOT, Record};
use dropgate_schemas::{Contract, Judge, Refused, Violation};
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
    /// The index of each field, by its name in the contract and by its name in Python.
    indexes: HashMap<String, usize>,
}

impl Model {
    fn new<'f>(class: Bound<'_, PyType>, declared: impl Iterator<Item = (usize, &'f Field)>) -> PyResult<Self> {
        class.call_method0("model_rebuild")?;
        let mut fields = Vec::new();
        let mut indexes = HashMap::new();
        for (attribute, (position, field)) in class.getattr("model_fields")?.try_iter()?.zip(declared) {
            let attribute = attribute?.cast_into::<PyString>()?;
            indexes.entry(attribute.to_string()).or_insert(fields.len());
            indexes.insert(field.name.clone(), fields.len());
            fields.push(ModelField { attribute: attribute.unbind(), position });
        }
        Ok(Self { class: class.unbind(), fields, indexes })
    }

    pub fn field(&self, name: &str) -> Option<&ModelField> {
        self.indexes.get(name).map(|index| &self.fields[*index])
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
    /// `records` has the classes by their Avro names.
    pub fn tie(
        contract: Contract,
        body: Bound<'_, PyType>,
        mut records: HashMap<String, Bound<'_, PyType>>,
    ) -> PyResult<Self> {
        let contract = Arc::new(contract);
        let plan = contract.schema.plan();
        let model = |id| {
            let record = plan.record(id)?;
            Some(Model::new(records.remove(&record.name)?, record.fields.iter().enumerate()))
        };
        let records = (0..plan.nodes.len() as NodeId).map(model).map(Option::transpose).collect::<PyResult<_>>()?;
        Ok(Self { body: Model::new(body, contract.body_fields())?, records, contract })
    }

    pub fn model(&self, record: NodeId) -> Option<&Model> {
        self.records[record as usize].as_ref()
    }

    pub fn class_of(&self, record_id: Option<NodeId>) -> PyResult<(&Model, &Record)> {
        let model = record_id.map_or(Some(&self.body), |id| self.records.get(id as usize)?.as_ref());
        let found =
            model.and_then(|model| Some((model, self.contract.schema.plan().record(record_id.unwrap_or(ROOT))?)));
        found.ok_or_else(|| error(format_args!("{} has no such record", self.contract)))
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

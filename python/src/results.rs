//! Outcomes, endings and errors, as the package's own classes.

use std::fmt::Display;
use std::time::Duration;

use dropgate_producer::{Outcome, Refused, RefusedBy, Violation};
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyString, PyTuple};

pyo3::import_exception!(dropgate.outcomes, DropgateError);

pub type Object<'py> = PyResult<Bound<'py, PyAny>>;

pub fn error(cause: impl Display) -> PyErr {
    DropgateError::new_err(cause.to_string())
}

/// Anything but a positive number is no wait at all.
pub fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(if seconds > 0.0 { Duration::MAX } else { Duration::ZERO })
}

/// An instance of a class in `dropgate.outcomes`.
pub fn make<'py>(class: &Bound<'py, PyString>, fields: impl PyCallArgs<'py>) -> Object<'py> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let py = class.py();
    MODULE
        .get_or_try_init(py, || py.import("dropgate.outcomes").map(Bound::unbind))?
        .bind(py)
        .getattr(class)?
        .call1(fields)
}

/// `new!(py, "Class", field, …)`.
macro_rules! new {
    ($py:expr, $class:literal $(, $field:expr)*) => {
        $crate::results::make(pyo3::intern!($py, $class), ($($field,)*))
    };
}
pub(crate) use new;

pub fn violations(py: Python<'_>, all: Vec<Violation>) -> PyResult<Bound<'_, PyTuple>> {
    let violation = |Violation { code, path, rule, fields, message }| {
        new!(py, "Violation", code.to_string(), path, message, rule, PyTuple::new(py, fields)?)
    };
    PyTuple::new(py, all.into_iter().map(violation).collect::<PyResult<Vec<_>>>()?)
}

pub fn outcome<'py>(py: Python<'py>, outcome: Outcome, drop_id: Option<&str>) -> Object<'py> {
    let retry_safe = outcome.retry_safe();
    match outcome {
        Outcome::Accepted { origin, warnings, duplicate } => {
            new!(py, "Accepted", origin, PyTuple::new(py, warnings)?, drop_id, retry_safe, duplicate)
        }
        Outcome::Refused { by, origin, violations } => {
            let violations = self::violations(py, violations)?;
            let by = match by {
                RefusedBy::Door => "door",
                RefusedBy::Gate => "gate",
            };
            new!(py, "Refused", violations, by, origin, drop_id, retry_safe)
        }
        Outcome::Pending { origin, .. } => new!(py, "Pending", origin, drop_id, retry_safe),
        Outcome::Unavailable { cause } => new!(py, "Unavailable", cause, drop_id, retry_safe),
        Outcome::Unknown { cause, .. } => new!(py, "Unknown", cause, drop_id, retry_safe),
        Outcome::Cancelled { .. } => new!(py, "Cancelled", drop_id, retry_safe),
    }
}

/// The `RefusedError` to raise, or the error that came of making it.
pub fn refusal(py: Python<'_>, refused: Refused) -> PyErr {
    let raised = || new!(py, "RefusedError", refused.to_string(), outcome(py, refused.clone().into(), None)?);
    raised().map_or_else(|error| error, PyErr::from_value)
}

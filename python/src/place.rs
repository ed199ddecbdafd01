//! A record's place, to and from the package's own class.

use dropgate_consumer::{Ancestry, Place};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyTuple};

use crate::results::{Object, new};

pub fn to_python<'py>(py: Python<'py>, place: &Place) -> Object<'py> {
    static NO_ANCESTRY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let of = |Ancestry { parent, root, depth, is_key_sensitive }: &Ancestry| {
        new!(py, "Ancestry", parent, root, depth, is_key_sensitive)
    };
    let Place { partition, offset, origin, key, version, warnings, mended_by, traceparent, ancestry } = place;
    let ancestry = if *ancestry == Ancestry::default() {
        NO_ANCESTRY.get_or_try_init(py, || of(ancestry).map(Bound::unbind))?.bind(py).clone()
    } else {
        of(ancestry)?
    };
    let key = key.as_ref().map(|key| PyBytes::new(py, key));
    let (warnings, mended_by) = (PyTuple::new(py, warnings)?, PyTuple::new(py, mended_by)?);
    new!(py, "Place", partition, offset, origin, key, version, warnings, mended_by, traceparent, ancestry)
}

/// The parts of a place that a drop inherits from its cause.
pub fn from_python(place: &Bound<'_, PyAny>) -> PyResult<Place> {
    let ancestry = place.getattr("ancestry")?;
    Ok(Place {
        origin: place.getattr("origin")?.extract()?,
        key: place.getattr("key")?.extract()?,
        traceparent: place.getattr("traceparent")?.extract()?,
        ancestry: Ancestry {
            parent: None,
            root: ancestry.getattr("root")?.extract()?,
            depth: ancestry.getattr("depth")?.extract()?,
            is_key_sensitive: ancestry.getattr("is_key_sensitive")?.extract()?,
        },
        ..Place::default()
    })
}

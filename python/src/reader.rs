//! The reader.

use dropgate_consumer::{AnyReader, Selected};
use dropgate_schemas::{Judge, Limits};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::client::Client;
use crate::fork::OwnProcess;
use crate::opening::interruptibly;
use crate::results::{duration, error};
use crate::shape::Shape;

type Item<'py> = PyResult<Option<Bound<'py, PyAny>>>;

#[pyclass(frozen, module = "dropgate._native")]
pub struct Reader {
    /// `None` once it is closed.
    reader: OwnProcess<Mutex<Option<AnyReader>>>,
    shape: Py<Shape>,
}

impl Reader {
    fn item<'py>(&self, py: Python<'py>, selected: Option<Selected>) -> Item<'py> {
        // The record has been decoded already, within the limits that apply to it.
        selected.map(|selected| self.shape.get().item(py, selected, &mut Judge::new(Limits::CEILING))).transpose()
    }
}

#[pymethods]
impl Reader {
    #[new]
    fn new(py: Python<'_>, client: &Client, shape: Py<Shape>, name: &str) -> PyResult<Self> {
        let client = client.0.get()?.clone();
        let name = name.to_owned();
        let contract = shape.get().contract.clone();
        let reader = interruptibly(py, move || AnyReader::open_generated(&client, &contract, &name))?;
        Ok(Self { reader: OwnProcess::new(Some(reader).into()), shape })
    }

    /// The next item if one came in time, and a fault of the system if there was one.
    fn next<'py>(&self, py: Python<'py>, seconds: f64) -> PyResult<(Option<Bound<'py, PyAny>>, Option<String>)> {
        let reader = self.reader.get()?;
        let next = |reader: &mut AnyReader| {
            let selected = reader.next(duration(seconds)).map(Option::<&_>::cloned);
            (selected, reader.take_client_warning())
        };
        match py.detach(|| reader.lock().as_mut().map(next)) {
            None => Ok((None, None)),
            Some((Ok(selected), warning)) => Ok((self.item(py, selected)?, warning)),
            Some((Err(fault), _)) => Ok((None, Some(fault.to_string()))),
        }
    }

    /// The next item if it has been fetched already. It never blocks.
    fn try_next<'py>(&self, py: Python<'py>) -> Item<'py> {
        let selected = self.reader.get()?.try_lock().and_then(|mut reader| reader.as_mut()?.try_next().cloned());
        self.item(py, selected)
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        let reader = self.reader.get()?;
        let finish = |reader: &mut Option<AnyReader>| reader.as_mut().map_or(Ok(()), AnyReader::finish);
        match reader.try_lock() {
            Some(mut reader) => finish(&mut reader),
            // The thread that holds the lock may need the GIL.
            None => py.detach(|| finish(&mut reader.lock())),
        }
        .map_err(error)
    }

    fn reject(&self, py: Python<'_>, reason: &str) -> PyResult<()> {
        let reader = self.reader.get()?;
        let rejected = py.detach(|| reader.lock().as_mut().map(|reader| reader.reject(reason)));
        rejected.ok_or_else(|| error("the reader is closed"))?.map_err(error)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let reader = self.reader.get()?;
        py.detach(|| reader.lock().take().map_or(Ok(()), |mut reader| reader.close())).map_err(error)
    }
}

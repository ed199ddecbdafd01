//! The client, on which doors and readers are opened.

use std::path::PathBuf;

use dropgate_producer::Overrides;
use pyo3::prelude::*;

use crate::fork::OwnProcess;
use crate::opening::interruptibly;

#[pyclass(frozen, module = "dropgate._native")]
pub struct Client(pub OwnProcess<dropgate_producer::Client>);

#[pymethods]
impl Client {
    #[new]
    fn new(
        py: Python<'_>,
        file: Option<PathBuf>,
        brokers: Option<String>,
        contracts: Option<PathBuf>,
    ) -> PyResult<Self> {
        let connect = move || dropgate_producer::Client::connect_with(&Overrides { file, brokers, contracts });
        Ok(Self(OwnProcess::new(interruptibly(py, connect)?)))
    }

    #[getter]
    fn brokers(&self) -> PyResult<&str> {
        Ok(self.0.get()?.project.config.brokers())
    }

    fn on_route(&self, route: Option<&str>) -> PyResult<Self> {
        Ok(Self(OwnProcess::new(self.0.get()?.on_route(route))))
    }
}

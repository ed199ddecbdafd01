//! The client, on which doors and readers are opened.

use std::path::PathBuf;

use dropgate_producer::Overrides;
use dropgate_schemas::typed::follow_rules;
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

    /// The client for a door, a reader or a stage.
    ///
    /// Generated classes run its folder's rules from now on, or they would refuse what the door takes.
    fn on_route(&self, route: Option<&str>) -> PyResult<Self> {
        let client = self.0.get()?;
        follow_rules(&Vec::from_iter(client.project.contracts.iter().filter(|contract| !contract.retired)));
        Ok(Self(OwnProcess::new(client.on_route(route))))
    }
}

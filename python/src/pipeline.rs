//! The embedded pipeline, for users' tests.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use dropgate_config::{DevServer, Overrides, Scope};
use dropgate_consumer::stored;
use dropgate_operator::RouteAdmin;
use dropgate_operator::dlq::Filter;
use dropgate_schemas::{Contracts, Judge, Lock, Sensitive};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::client::Client;
use crate::fork::OwnProcess;
use crate::results::error;
use crate::shape::Shape;

const TRIMMED: &str =
    "the embedded broker keeps 5 MiB a partition, and has dropped the oldest records; test with less, or on real Kafka";

#[pyclass(frozen, module = "dropgate._native")]
pub struct Pipeline {
    /// `None` once it has stopped.
    pipeline: OwnProcess<Mutex<Option<dropgate_devkit::Pipeline>>>,
    #[pyo3(get)]
    client: Py<Client>,
    #[pyo3(get)]
    url: String,
    /// The value of `DROPGATE_DEV` that leads other processes here.
    #[pyo3(get)]
    announcement: String,
}

impl Pipeline {
    /// The client, once the gate has judged all that is staged.
    fn settled(&self, py: Python<'_>) -> PyResult<&dropgate_producer::Client> {
        let pipeline = self.pipeline.get()?;
        let settled = py.detach(|| pipeline.lock().as_ref().map(|own| own.settle()));
        settled.ok_or_else(|| error("the pipeline has stopped"))?.map_err(error)?;
        self.client.get().0.get()
    }
}

#[pymethods]
impl Pipeline {
    #[new]
    fn new(py: Python<'_>, file: Option<PathBuf>, contracts: Option<PathBuf>) -> PyResult<Self> {
        let pipeline = py.detach(|| {
            let mut config = dropgate_bus::load_config(&Overrides { file, brokers: None, contracts }, Scope::Offline)
                .map_err(error)?;
            config.http.listen = (Ipv4Addr::LOCALHOST, 0).into();
            let contracts = Contracts::load(&config.contracts).map_err(error)?;
            let lock = Lock::read(&config.contracts).map_err(error)?;
            dropgate_devkit::Pipeline::start(config, &contracts, lock).map_err(error)
        })?;
        let client = Py::new(py, Client(OwnProcess::new(dropgate_producer::Client::new(pipeline.project.clone()))))?;
        let server =
            DevServer { brokers: pipeline.project.config.brokers().into(), registry_url: pipeline.registry_url() };
        Ok(Self {
            announcement: serde_json::to_string(&server).map_err(error)?,
            client,
            url: format!("http://{}", pipeline.http),
            pipeline: OwnProcess::new(Some(pipeline).into()),
        })
    }

    fn settle(&self, py: Python<'_>) -> PyResult<()> {
        self.settled(py).map(drop)
    }

    fn sink<'py>(&self, py: Python<'py>, shape: &Shape, route: Option<&str>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let client = self.settled(py)?.on_route(route);
        let contract = client.contract_like(&shape.contract).map_err(error)?;
        let route = client.route_of(contract).map_err(error)?;
        let drops =
            py.detach(|| stored(&client.project, route, contract)).map_err(error)?.ok_or_else(|| error(TRIMMED))?;
        let mut judge = Judge::new(client.project.config.limits);
        drops.into_iter().map(|selected| shape.item(py, selected, &mut judge)).collect()
    }

    /// The dead letters, each as `dropgate dlq export --reveal --state all` prints it.
    fn dead_letters(&self, py: Python<'_>, route: Option<&str>) -> PyResult<Vec<String>> {
        let project = &self.settled(py)?.project;
        py.detach(|| {
            let route = project.route(route, None).map_err(error)?;
            let admin = RouteAdmin::new(project.clone(), route, Sensitive::Reveal);
            let mut all = Vec::new();
            for (admin, filter) in admin.for_reading(&Filter::default()).map_err(error)? {
                let mut letters = admin.letters(&filter).map_err(error)?;
                if letters.is_trimmed() {
                    return Err(error(TRIMMED));
                }
                while let Some(letter) = letters.next_letter().map_err(error)? {
                    all.push(serde_json::to_string(&letter).map_err(error)?);
                }
            }
            Ok(all)
        })
    }

    fn stop(&self, py: Python<'_>) -> PyResult<()> {
        let pipeline = self.pipeline.get()?;
        py.detach(|| {
            let Some(pipeline) = pipeline.lock().take() else { return Ok(()) };
            pipeline.monitor().stop();
            pipeline.wait().map_err(error)
        })
    }
}

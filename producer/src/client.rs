//! A program's connection to its project: the config, the contracts, and Kafka.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;

use dropgate_bus::{BusError, Project, ProjectError};
use dropgate_config::{ConfigErrors, Overrides, Route, Scope};
use dropgate_schemas::Contract;

use crate::connection::Connection;

/// Why a client, a door or a reader did not open.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Config(#[from] ConfigErrors),
    #[error(transparent)]
    Project(#[from] ProjectError),
    /// Kafka or the registry is not there, or not ready for this contract.
    #[error(transparent)]
    Bus(#[from] BusError),
    #[error("{0}")]
    NotAdmitted(String),
}

/// Doors and readers are opened on it. Its doors share their Kafka clients, and so do its clones.
#[derive(Clone)]
pub struct Client {
    pub project: Arc<Project>,
    route: Option<String>,
    connections: Arc<Mutex<HashMap<String, Arc<Connection>>>>,
}

impl Client {
    /// Reads `dropgate.toml` in the current folder, and uses a `dropgate dev` that runs there.
    pub fn connect() -> Result<Self, OpenError> {
        Self::connect_with(&Overrides::default())
    }

    pub fn connect_with(overrides: &Overrides) -> Result<Self, OpenError> {
        Ok(Self::new(Arc::new(Project::open(dropgate_bus::load_config(overrides, Scope::DevOrConfigured)?)?)))
    }

    pub fn new(project: Arc<Project>) -> Self {
        Self { project, route: None, connections: Arc::default() }
    }

    /// With other contracts for the same config, and the same Kafka clients.
    pub fn with_project(&self, project: Arc<Project>) -> Self {
        Self { project, ..self.clone() }
    }

    /// Needed only for a contract that several routes list.
    pub fn on_route(&self, name: Option<&str>) -> Self {
        Self { route: name.map(Into::into), ..self.clone() }
    }

    /// The folder's contract for a generated type's. The folder has the rules that count.
    pub fn contract_like(&self, generated: &Contract) -> Result<&Arc<Contract>, OpenError> {
        let stale = |why: String| OpenError::NotAdmitted(format!("{why}; run `dropgate schemas gen` again"));
        match self.project.contracts.find(&generated.to_string()) {
            Ok(contract) if contract.schema.shape() == generated.schema.shape() => Ok(contract),
            Ok(_) => Err(stale(format!("the generated type of {generated} has another shape than its contract"))),
            Err(_) => Err(stale(format!("{} has no {generated}", self.project.config.contracts.display()))),
        }
    }

    /// The route that carries one of the folder's contracts.
    pub fn route_of(&self, contract: &Contract) -> Result<&Route, OpenError> {
        let route = self.project.route(self.route.as_deref(), Some(contract))?;
        if !self.project.carries(route, contract) {
            return Err(OpenError::NotAdmitted(format!("the route `{}` does not list {contract}", route.name)));
        }
        Ok(route)
    }

    pub(crate) fn connection(&self, route: &Route) -> Result<Arc<Connection>, BusError> {
        if let Some(open) = self.connections.lock().get(&route.name) {
            return Ok(open.clone());
        }
        // Not under the lock, or callers would queue up behind a broker that is down.
        let opened = Arc::new(Connection::open(&self.project, route)?);
        Ok(self.connections.lock().entry(route.name.clone()).or_insert(opened).clone())
    }
}

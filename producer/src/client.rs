//! A program's connection to its project: the config, the contracts, and Kafka.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use dropgate_bus::{BusError, Project};
use dropgate_config::{Overrides, Route, Scope};
use dropgate_schemas::{Contract, LOCK_FILE, is_contract_file};
use parking_lot::Mutex;

use crate::connection::Connection;
use crate::error::{NotAdmitted, OpenError};

/// The config and the contracts, on which doors and readers are opened.
///
/// The doors of a client and of its clones share their Kafka clients. A tokio program gets one from
/// [`aio::connect`](crate::aio::connect). Dropping it never blocks.
///
/// ```no_run
/// use dropgate_producer::{Client, Overrides};
///
/// let overrides = Overrides { file: Some("deploy/dropgate.toml".into()), ..Overrides::default() };
/// let client = Client::connect_with(&overrides)?.on_route(Some("research"));
/// # Ok::<(), dropgate_producer::OpenError>(())
/// ```
#[derive(Clone)]
pub struct Client {
    #[doc(hidden)]
    pub project: Arc<Project>,
    pub(crate) route: Option<String>,
    /// By the route's staging topic.
    connections: Arc<Mutex<HashMap<String, Arc<Connection>>>>,
}

impl Client {
    /// Reads `dropgate.toml` in the current folder, and uses a `dropgate dev` that runs there.
    ///
    /// `DROPGATE_BROKERS` replaces the file's brokers. Without a contracts folder, ids and rules come from the gates.
    pub fn connect() -> Result<Self, OpenError> {
        Self::connect_with(&Overrides::default())
    }

    /// The same with another config file, other brokers or another contracts folder.
    pub fn connect_with(overrides: &Overrides) -> Result<Self, OpenError> {
        let config = dropgate_bus::load_config(overrides, Scope::DevOrConfigured)?;
        let project = if overrides.contracts.is_some() || is_contracts_folder(&config.contracts) {
            Project::open(config)?
        } else if config.is_given {
            Project::without_folder(config)
        } else {
            // Brokers that were never named are only a default, so either may be what is missing.
            Project::open(config).map_err(OpenError::NoFolder)?
        };
        Ok(Self::new(Arc::new(project)))
    }

    /// The same with other brokers. A program without a contracts folder needs nothing else.
    pub fn connect_to(brokers: &str) -> Result<Self, OpenError> {
        Self::connect_with(&Overrides { brokers: Some(brokers.into()), ..Overrides::default() })
    }

    /// A client that uses the named route. Only a contract that several routes list needs this.
    pub fn on_route(&self, name: Option<&str>) -> Self {
        Self { route: name.map(Into::into), ..self.clone() }
    }

    #[doc(hidden)]
    pub fn new(project: Arc<Project>) -> Self {
        Self { project, route: None, connections: Arc::default() }
    }

    /// A client with other contracts for the same config, and the same Kafka clients.
    #[doc(hidden)]
    pub fn with_project(&self, project: Arc<Project>) -> Self {
        Self { project, ..self.clone() }
    }

    /// The folder's contract for a generated type's. The folder has the rules that count.
    #[doc(hidden)]
    pub fn contract_like(&self, generated: &Contract) -> Result<&Arc<Contract>, OpenError> {
        let contract = generated.to_string();
        let refusal = match self.project.contracts.find(&contract) {
            Ok(found) if found.schema.shape() == generated.schema.shape() => return Ok(found),
            Ok(_) => NotAdmitted::ShapeDiffers { contract },
            Err(_) => NotAdmitted::NotInFolder { folder: self.project.config.contracts.clone(), contract },
        };
        Err(refusal.into())
    }

    /// The route that carries one of the folder's contracts.
    #[doc(hidden)]
    pub fn route_of(&self, contract: &Contract) -> Result<&Route, OpenError> {
        let route = self.project.route(self.route.as_deref(), Some(contract))?;
        if !self.project.carries(route, contract) {
            return Err(NotAdmitted::NotListed { route: route.name.clone(), contract: contract.to_string() }.into());
        }
        Ok(route)
    }

    pub(crate) fn connection(&self, route: &Route) -> Result<Arc<Connection>, BusError> {
        if let Some(open) = self.connections.lock().get(&route.staging) {
            return Ok(open.clone());
        }
        // Not under the lock, or callers would queue up behind a broker that is down.
        let opened = Arc::new(Connection::open(&self.project, route)?);
        Ok(self.connections.lock().entry(route.staging.clone()).or_insert(opened).clone())
    }
}

/// False for a folder that is not there, or that only shares the name, as a package of generated code may.
fn is_contracts_folder(folder: &Path) -> bool {
    match fs::read_dir(folder) {
        Ok(entries) => entries.flatten().any(|entry| {
            let name = entry.file_name();
            name == LOCK_FILE || is_contract_file(&name.to_string_lossy())
        }),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

//! A route's contracts as of one load. A transaction is judged by one edition alone.

use std::sync::Arc;

use dropgate_bus::Project;
use dropgate_config::Route;
use dropgate_schemas::{Contract, Contracts};

pub(crate) struct Edition {
    pub project: Arc<Project>,
    pub route: Route,
    pub listed: Contracts,
    /// The same, by index.
    pub contracts: Vec<Arc<Contract>>,
}

impl Edition {
    pub fn new(project: Arc<Project>, route: &Route) -> Arc<Self> {
        let listed = project.contracts_of(route);
        Arc::new(Self { contracts: listed.iter().cloned().collect(), listed, route: route.clone(), project })
    }
}

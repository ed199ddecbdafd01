//! A route's contracts as of one load. Each transaction is judged by one snapshot alone.

use std::sync::Arc;

use dropgate_bus::Project;
use dropgate_config::Route;
use dropgate_records::RouteContracts;

use super::stamp_fields::StampFields;

pub(crate) struct ContractSnapshot {
    pub project: Arc<Project>,
    pub route: Route,
    /// The route's own staging topic, which is not that of its lane of replays.
    pub staging: String,
    pub contracts: RouteContracts,
    /// By the contract's index.
    pub stamp_fields: Vec<StampFields>,
}

impl ContractSnapshot {
    pub fn new(project: Arc<Project>, route: &Route) -> Arc<Self> {
        let contracts = RouteContracts::new(project.contracts_of(route), route.forward_tombstones);
        let stamp_fields = StampFields::of_each(contracts.listed(), &route.budgets);
        let configured = project.config.routes.iter().find(|configured| configured.name == route.name);
        let staging = configured.unwrap_or(route).staging.clone();
        Arc::new(Self { project, route: route.clone(), staging, contracts, stamp_fields })
    }
}

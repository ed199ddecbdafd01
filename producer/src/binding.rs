//! Ties a generated type to its contract and its route: by the contracts folder, or without one by the cluster.

use std::sync::Arc;

use dropgate_bus::{ContractsLogs, FoundRoute, Project, find_route};
use dropgate_config::Config;
use dropgate_records::published::Fingerprint;
use dropgate_schemas::Contract;

use crate::client::Client;
use crate::error::OpenError;

const ROUTE_VARIABLE: &str = "DROPGATE_ROUTE";

/// A contract, and a client whose project has it.
#[doc(hidden)]
pub struct Binding {
    pub client: Client,
    pub contract: Arc<Contract>,
}

impl Client {
    /// Without a contracts folder, this waits for Kafka.
    #[doc(hidden)]
    pub fn bind(&self, generated: &Contract) -> Result<Binding, OpenError> {
        match self.logs_for(generated) {
            Some(logs) => Ok(self.on_found_route(&self.find(logs, self.chosen_route(), generated)?, logs, generated)),
            None => Ok(Binding { contract: self.contract_like(generated)?.clone(), client: self.clone() }),
        }
    }

    /// The same for a request's reply or a stage's output, which the route that was chosen need not carry.
    #[doc(hidden)]
    pub fn bind_reply(&self, generated: &Contract) -> Result<Binding, OpenError> {
        let Some(logs) = self.logs_for(generated) else { return self.bind(generated) };
        let chosen = self.chosen_route();
        let mut found = self.find(logs, chosen.clone(), generated)?;
        if chosen.is_some() && !found.has_version_of(generated) {
            found = self.find(logs, None, generated)?;
        }
        Ok(self.on_found_route(&found, logs, generated))
    }

    /// `None` if the client's own project has the contract.
    pub(crate) fn logs_for(&self, generated: &Contract) -> Option<&ContractsLogs> {
        self.project.logs.as_ref().filter(|_| !self.project.has_folder && !generated.is_built_in())
    }

    fn chosen_route(&self) -> Option<String> {
        self.route.clone().or_else(|| std::env::var(ROUTE_VARIABLE).ok().filter(|name| !name.is_empty()))
    }

    fn find(
        &self,
        logs: &ContractsLogs,
        chosen: Option<String>,
        generated: &Contract,
    ) -> Result<FoundRoute, OpenError> {
        let config = &self.project.config;
        let name = chosen.or_else(|| configured_route(config, generated));
        Ok(find_route(config, logs, name.as_deref(), generated)?)
    }

    fn on_found_route(&self, found: &FoundRoute, logs: &ContractsLogs, generated: &Contract) -> Binding {
        let config = self.project.config.clone();
        logs.of(&config, &found.topic).follow_rules(Fingerprint::of_shape(&generated.schema));
        let contract = generated.to_shared();
        let project = Project::of_found_route(config, found, contract.clone(), logs.clone());
        // That project has one route, whose name in its gates' config may not be the one that was given.
        Binding { client: self.on_route(None).with_project(project.into()), contract }
    }
}

/// The only route that a config file names for the contract.
fn configured_route(config: &Config, contract: &Contract) -> Option<String> {
    let route = config.only_route_of(contract)?;
    // Every config has the default route, whether or not its file names it.
    (route.name != Config::default().routes[0].name).then(|| route.name.clone())
}

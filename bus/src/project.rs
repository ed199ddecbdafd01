//! A config together with the contracts and the registry that it names.

use std::sync::Arc;

use dropgate_schemas::{Contract, Contracts, LoadErrors, Lock, LockError, did_you_mean};

use crate::Registry;
use dropgate_config::pattern_matches;
use dropgate_config::{Config, Route};

#[derive(Debug, thiserror::Error)]
pub enum ProjectError {
    #[error(transparent)]
    Contracts(#[from] LoadErrors),
    #[error(transparent)]
    Lock(#[from] LockError),
    /// One line for each entry of a route's `contracts` that matches none, and for each budget that counts none.
    #[error("{}", .0.join("\n"))]
    UnmatchedContracts(Vec<String>),
    #[error("there is no route `{name}`; there are: {routes}")]
    NoSuchRoute { name: String, routes: String },
    #[error("no route lists the contract {contract}")]
    NotListed { contract: String },
    #[error("choose a route (on the command line, with --route): {routes}")]
    AmbiguousRoute { routes: String },
}

pub struct Project {
    pub config: Config,
    /// The folder's contracts and the built-in ones.
    pub contracts: Contracts,
    pub registry: Registry,
}

impl Project {
    pub fn open(config: Config) -> Result<Self, ProjectError> {
        let contracts = Contracts::load(&config.contracts)?;
        let lock = Lock::read(&config.contracts)?;
        // A lock freezes its shapes whichever registry is in use.
        for contract in contracts.iter() {
            lock.entry_if_any(contract)?;
        }
        let registry = Registry::of(&config, lock);
        Self::new(config, &contracts, registry)
    }

    /// The route `dropgate` alone, which needs no contracts folder.
    pub fn built_in(mut config: Config) -> Self {
        config.routes.retain(Route::is_built_in);
        Self { registry: Registry::of(&config, Lock::default()), config, contracts: Contracts::built_in().clone() }
    }

    /// Fails if the built-in registry has no id for one of the contracts, so that no producer could send it.
    pub fn require_ids(&self) -> Result<(), LockError> {
        let Registry::BuiltIn(lock) = &self.registry else { return Ok(()) };
        self.contracts.iter().try_for_each(|contract| lock.verify(contract).map(drop))
    }

    pub fn new(config: Config, contracts: &Contracts, registry: Registry) -> Result<Self, ProjectError> {
        let contracts = contracts.iter().chain(Contracts::built_in().iter()).cloned().collect();
        let project = Self { config, contracts, registry };
        let mut problems = Vec::new();
        for route in &project.config.routes {
            for pattern in route
                .contracts
                .iter()
                .filter(|pattern| !project.candidates(route).any(|contract| pattern_matches(pattern, contract)))
            {
                let suggestion =
                    did_you_mean(pattern, project.candidates(route).map(|contract| contract.name.as_str()));
                problems.push(format!(
                    "the route `{}` lists `{pattern}`, which matches no contract{suggestion}",
                    route.name
                ));
            }
            for problem in route.budgets.iter().filter_map(|budget| budget.problem_with(&project.contracts_of(route))) {
                problems.push(format!("the route `{}` {problem}", route.name));
            }
        }
        if problems.is_empty() { Ok(project) } else { Err(ProjectError::UnmatchedContracts(problems)) }
    }

    fn candidates(&self, route: &Route) -> impl Iterator<Item = &Arc<Contract>> {
        self.contracts.iter().filter(move |contract| contract.is_built_in() == route.is_built_in())
    }

    /// The contracts that a route lists, retired ones included.
    pub fn contracts_of(&self, route: &Route) -> Contracts {
        self.contracts.iter().filter(|contract| route.lists(contract)).cloned().collect()
    }

    /// Whether `contract` is one of the project's own, and the route lists it.
    pub fn carries(&self, route: &Route, contract: &Contract) -> bool {
        route.lists(contract) && self.contracts.iter().any(|own| std::ptr::eq(&**own, contract))
    }

    /// The route called `name`. With no name: the one that lists `contract`, or with no contract the user's only route.
    pub fn route(&self, name: Option<&str>, contract: Option<&Contract>) -> Result<&Route, ProjectError> {
        let all = &self.config.routes;
        let names = |routes: &[&Route]| routes.iter().map(|route| route.name.as_str()).collect::<Vec<_>>().join(", ");
        let found: Vec<&Route> = (all.iter())
            .filter(|route| match (name, contract) {
                (Some(name), _) => route.name == name,
                (None, Some(contract)) => self.carries(route, contract),
                (None, None) => !route.is_built_in(),
            })
            .collect();
        match (&found[..], name, contract) {
            ([route], ..) => Ok(route),
            ([], Some(name), _) => {
                Err(ProjectError::NoSuchRoute { name: name.into(), routes: names(&Vec::from_iter(all)) })
            }
            ([], _, Some(contract)) => Err(ProjectError::NotListed { contract: contract.to_string() }),
            _ => Err(ProjectError::AmbiguousRoute { routes: names(&found) }),
        }
    }
}

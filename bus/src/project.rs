//! A config together with the contracts and the registry that it names.

use std::collections::BTreeMap;
use std::sync::Arc;

use dropgate_records::published::{ClaimedId, ContractSet};
use dropgate_schemas::{Contract, Contracts, LoadErrors, Lock, LockError, Locked, did_you_mean};

use crate::{ContractsLog, ContractsLogs, FoundRoute, Registry, RegistryError, allow_unreadable};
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
    /// `None` if the project alone says what its ids mean, as in a pipeline that it starts itself.
    pub logs: Option<ContractsLogs>,
    /// By route: the contracts that a gate's folder lacks, and that it judges because another gate admits them.
    pub borrowed: BTreeMap<String, Contracts>,
    /// False for a program that takes its ids and rules from the gates.
    pub has_folder: bool,
}

impl Project {
    /// The built-in contract with which doors report their refusals.
    pub const REFUSAL_REPORT: &str = "door_refusal";

    pub fn open(config: Config) -> Result<Self, ProjectError> {
        let contracts = Contracts::load(&config.contracts)?;
        let lock = Lock::read(&config.contracts)?;
        // A lock freezes its shapes whichever registry is in use.
        for contract in contracts.iter() {
            lock.entry_if_any(contract)?;
        }
        let registry = Registry::of(&config, lock);
        Ok(Self { logs: Some(ContractsLogs::default()), ..Self::new(config, &contracts, registry)? })
    }

    /// The project of a program without a contracts folder. It has only the built-in contracts.
    pub fn without_folder(config: Config) -> Self {
        let registry = Registry::of(&config, Lock::default());
        let project = Self::of(config, Contracts::built_in().clone(), registry);
        Self { logs: Some(ContractsLogs::default()), has_folder: false, ..project }
    }

    /// A project of one generated contract, on a route that was found on the cluster.
    pub fn of_found_route(
        mut config: Config,
        found: &FoundRoute,
        contract: Arc<Contract>,
        logs: ContractsLogs,
    ) -> Self {
        let ContractSet { project, reports, limits, is_embedded, .. } = &*found.set;
        if *is_embedded {
            let brokers = config.brokers().to_owned();
            config.use_embedded(&brokers);
        }
        config.limits = *limits;
        // A reader keeps its group when it gives up its folder.
        config.project = project.as_deref().and_then(|name| name.parse().ok());
        config.routes.retain(Route::is_built_in);
        let mut entries = Vec::new();
        if let Some(reports) = reports {
            config.routes[0].staging = reports.staging.clone();
            let report = Contracts::built_in().find(Self::REFUSAL_REPORT).expect("it is a built-in contract");
            entries.push(Locked::new(reports.id, report));
        }
        config.routes.insert(0, found.route());
        let registry = Registry::of(&config, Lock::from_iter(entries));
        Self { logs: Some(logs), has_folder: false, ..Self::of(config, Contracts::from_iter([contract]), registry) }
    }

    fn of(config: Config, contracts: Contracts, registry: Registry) -> Self {
        Self { config, contracts, registry, logs: None, borrowed: BTreeMap::new(), has_folder: true }
    }

    /// A gate's copy, which also knows the contracts and ids of other gates.
    pub fn with_published(&self, logs: ContractsLogs, borrowed: BTreeMap<String, Contracts>, ids: Vec<Locked>) -> Self {
        let registry = match &self.registry {
            Registry::BuiltIn(own) => {
                let mut lock = own.clone();
                for locked in ids {
                    lock.adopt(locked);
                }
                Registry::BuiltIn(lock)
            }
            Registry::Remote(_) => Registry::of(&self.config, Lock::default()),
        };
        Self { logs: Some(logs), borrowed, ..Self::of(self.config.clone(), self.contracts.clone(), registry) }
    }

    /// The route's contracts topic, if gates publish to it.
    pub fn log_of(&self, route: &Route) -> Option<Arc<ContractsLog>> {
        let logs = self.logs.as_ref().filter(|_| !route.is_built_in() && !route.observes)?;
        Some(logs.of(&self.config, &route.contracts_topic))
    }

    /// Fails if the route has `id` for another shape than the contract's.
    pub fn require_agreement(&self, route: &Route, contract: &Contract, id: u32) -> Result<(), RegistryError> {
        let Some(log) = self.log_of(route) else { return Ok(()) };
        if log.revision() == 0 {
            allow_unreadable(log.await_loaded())?;
        }
        Ok(log.read(|published| published.check(&route.name, &ClaimedId::new(id, contract)))?)
    }

    /// The route `dropgate` alone, which needs no contracts folder.
    pub fn built_in(mut config: Config) -> Self {
        config.routes.retain(Route::is_built_in);
        let registry = Registry::of(&config, Lock::default());
        Self::of(config, Contracts::built_in().clone(), registry)
    }

    /// Fails if the built-in registry has no id for one of the contracts, so that no producer could send it.
    pub fn require_ids(&self) -> Result<(), LockError> {
        let Registry::BuiltIn(lock) = &self.registry else { return Ok(()) };
        self.contracts.iter().try_for_each(|contract| lock.verify(contract).map(drop))
    }

    pub fn new(config: Config, contracts: &Contracts, registry: Registry) -> Result<Self, ProjectError> {
        let contracts = contracts.iter().chain(Contracts::built_in().iter()).cloned().collect();
        let project = Self::of(config, contracts, registry);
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

    /// Those, and the ones that a gate has borrowed for the route.
    pub fn judged_on(&self, route: &Route) -> Contracts {
        let own = self.contracts_of(route);
        // The folder may have gained one since it was borrowed.
        let borrowed = self.borrowed_on(route).filter(|contract| own.matching(&contract.schema).is_none());
        own.iter().chain(borrowed).cloned().collect()
    }

    /// One version of the project's own, or of those that are borrowed for the route.
    pub fn version_on(&self, route: &str, name: &str, version: u32) -> Option<&Arc<Contract>> {
        self.contracts.version(name, version).or_else(|| self.borrowed.get(route)?.version(name, version))
    }

    fn borrowed_on(&self, route: &Route) -> impl Iterator<Item = &Arc<Contract>> {
        self.borrowed.get(&route.name).into_iter().flat_map(Contracts::iter)
    }

    /// Whether the project's own lock or registry gives the contract its id. If not, the gates do.
    pub fn gives_id(&self, route: &Route, contract: &Contract) -> bool {
        let is_borrowed = self.borrowed_on(route).any(|borrowed| std::ptr::eq(&**borrowed, contract));
        contract.is_built_in() || self.has_folder && !is_borrowed
    }

    /// Whether `contract` is one of the project's own that the route lists, or one that is borrowed for it.
    pub fn carries(&self, route: &Route, contract: &Contract) -> bool {
        let is_same = |other: &Arc<Contract>| std::ptr::eq(&**other, contract);
        route.lists(contract) && self.contracts.iter().any(is_same) || self.borrowed_on(route).any(is_same)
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

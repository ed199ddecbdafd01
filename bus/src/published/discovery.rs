//! Finding a contract's route on the cluster, for a program that has no contracts folder.

use std::sync::Arc;

use dropgate_config::{Config, Route, StageTopics};
use dropgate_records::published::{ContractSet, Fingerprint};
use dropgate_schemas::Contract;

use super::{ContractsLog, ContractsLogs, allow_unreadable};
use crate::{Admin, BusError};

/// The number of topics that a search reads at once.
const SEARCH_WIDTH: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error(transparent)]
    Bus(#[from] BusError),
    #[error(
        "there is no contracts folder here, and no gate has published the route `{route}` at {brokers}. Start its \
        gate, or name another route with DROPGATE_ROUTE"
    )]
    Unpublished { route: String, brokers: String },
    #[error(
        "there is no contracts folder here, and no route at {brokers} has {contract}. Start its gate, and see that \
        the ACLs let this program read the route's contracts topic"
    )]
    NoRoute { contract: String, brokers: String },
    #[error("several routes have {contract}: {routes}. Choose one with DROPGATE_ROUTE, or where it is opened")]
    SeveralRoutes { contract: String, routes: String },
}

/// A route as its latest gate has published it.
pub struct FoundRoute {
    pub topic: String,
    pub set: Arc<ContractSet>,
}

impl FoundRoute {
    /// Whether the route has any version of the contract.
    pub fn has_version_of(&self, contract: &Contract) -> bool {
        self.set.contracts.iter().any(|member| member.contract == contract.name)
    }

    pub fn route(&self) -> Route {
        let ContractSet { project, route, staging, sink, verdicts, .. } = ContractSet::clone(&self.set);
        Route {
            staging,
            sink,
            verdicts,
            contracts_topic: self.topic.clone(),
            stage_topics: StageTopics::beside(&self.topic),
            ..Route::named(&route, project.as_deref())
        }
    }
}

/// The route called `name`. With no name it is the one that the generated code names, or else the only one that fits.
pub fn find_route(
    config: &Config,
    logs: &ContractsLogs,
    name: Option<&str>,
    generated: &Contract,
) -> Result<FoundRoute, DiscoveryError> {
    let brokers = config.brokers().to_owned();
    let project = config.project.as_ref().map(ToString::to_string).or_else(|| generated.project());
    let (name, topics) = match (name, generated.route()) {
        (Some(name), _) => (name.to_owned(), topics_for(config, project.as_deref(), name)),
        (None, Some(name)) => (name.clone(), vec![Route::named(&name, None).contracts_topic]),
        (None, None) => {
            let mut routes = search(config)?;
            routes.retain(|found| project.is_none() || found.set.project == project);
            return choose(routes, generated, brokers);
        }
    };
    let mut denial = None;
    for topic in topics {
        let log = logs.of(config, &topic);
        match log.await_loaded() {
            Ok(()) => return route_in(&log).ok_or(DiscoveryError::Unpublished { route: name, brokers }),
            Err(BusError::MissingTopic { .. }) => {}
            Err(cause @ BusError::TopicDenied { .. }) => {
                // The caller may try again once the ACLs are mended.
                log.reread();
                denial.get_or_insert(cause);
            }
            Err(cause) => return Err(cause.into()),
        }
    }
    Err(match denial {
        Some(cause) => cause.advise(". Without a contracts folder it is needed; see `dropgate doctor --acls`").into(),
        None => DiscoveryError::Unpublished { route: name, brokers },
    })
}

/// The contracts topics that a route's name may stand for: that of the program's project, and then the name's own.
fn topics_for(config: &Config, project: Option<&str>, name: &str) -> Vec<String> {
    let is_projects_config = config.project.is_some() || project.is_none();
    if is_projects_config && let Some(route) = config.routes.iter().find(|route| route.name == name) {
        return vec![route.contracts_topic.clone()];
    }
    let mut topics = Vec::from([project, None].map(|project| Route::named(name, project).contracts_topic));
    topics.dedup();
    topics
}

fn route_in(log: &ContractsLog) -> Option<FoundRoute> {
    let set = log.read(|published| published.current_sets().next().cloned())?;
    Some(FoundRoute { topic: log.topic().into(), set })
}

/// Every route that this program may read.
fn search(config: &Config) -> Result<Vec<FoundRoute>, BusError> {
    let mut topics = Admin::connect(config)?.topic_names()?;
    topics.retain(|topic| topic.ends_with(Route::CONTRACTS_SUFFIX));
    topics.sort();
    let mut found = Vec::new();
    for topics in topics.chunks(SEARCH_WIDTH) {
        let logs: Vec<_> = topics.iter().map(|topic| ContractsLog::follow(config, topic)).collect();
        for log in logs {
            allow_unreadable(log.await_loaded())?;
            found.extend(route_in(&log));
        }
    }
    Ok(found)
}

fn choose(mut routes: Vec<FoundRoute>, contract: &Contract, brokers: String) -> Result<FoundRoute, DiscoveryError> {
    // A route that has only another version may be this program's own, whose gates are behind. So it counts too.
    let shape = Fingerprint::of_shape(&contract.schema);
    routes.retain(|found| found.has_version_of(contract) || found.set.member(&shape).is_some());
    if routes.len() > 1 {
        let names: Vec<String> = routes.iter().map(|found| found.route().cluster_name().into()).collect();
        return Err(DiscoveryError::SeveralRoutes { contract: contract.to_string(), routes: names.join(", ") });
    }
    routes.pop().ok_or(DiscoveryError::NoRoute { contract: contract.to_string(), brokers })
}

#[cfg(test)]
mod tests {
    use dropgate_records::published::SetMember;
    use dropgate_schemas::Limits;

    use super::*;

    fn contract(name: &str, version: u32) -> Contract {
        let fields = format!(r#"[{{"name": "field_{version}", "type": "int"}}]"#);
        let text = format!(r#"{{"type": "record", "name": "{name}", "stamped": false, "fields": {fields}}}"#);
        Contract::from_text(&format!("{name}.v{version}.avsc"), &text).unwrap()
    }

    fn route(name: &str, contract: &Contract) -> FoundRoute {
        let set = ContractSet {
            project: None,
            route: name.into(),
            staging: String::new(),
            sink: String::new(),
            verdicts: String::new(),
            reports: None,
            limits: Limits::default(),
            is_embedded: false,
            hash: String::new(),
            contracts: vec![SetMember::new(contract, Some(1))],
        };
        FoundRoute { topic: format!("{name}.contracts"), set: set.into() }
    }

    #[test]
    fn a_name_is_looked_for_in_the_programs_project_first() {
        let topics = |project, name| topics_for(&Config::default(), project, name);
        assert_eq!(topics(Some("shop"), "drops"), ["shop.drops.contracts", "drops.contracts"]);
        assert_eq!(topics(Some("shop"), "shop"), ["shop.contracts"]);
        assert_eq!(topics(None, "shop.refunds"), ["shop.refunds.contracts"]);
    }

    #[test]
    fn a_route_is_chosen_only_if_no_other_has_any_version_of_the_contract() {
        let wanted = contract("note", 2);
        let chosen = |routes| choose(routes, &wanted, "kafka".into()).map(|found| found.topic);
        let unrelated = || route("billing", &contract("charge", 1));
        let behind = || route("behind", &contract("note", 1));
        assert_eq!(chosen(vec![unrelated(), behind()]).unwrap(), "behind.contracts");
        assert!(matches!(chosen(vec![unrelated()]), Err(DiscoveryError::NoRoute { .. })));
        let several = chosen(vec![behind(), route("current", &wanted)]);
        assert!(matches!(several, Err(DiscoveryError::SeveralRoutes { routes, .. }) if routes == "behind, current"));
    }
}

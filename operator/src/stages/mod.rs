//! The stages and plain readers on a project's sinks: how far they are, and moving them.

pub(crate) mod audit;
mod moving;
pub(crate) mod replays;
pub(crate) mod status;
mod tally;

use std::collections::BTreeMap;
use std::sync::Arc;

use dropgate_bus::{Admin, BusError, GroupOffsets, Project};
use dropgate_config::{Config, Route};
use dropgate_consumer::stage::{StoredHeartbeat, read_heartbeats};
use dropgate_records::stage::Checkpoint;
use dropgate_schemas::{Contract, did_you_mean};

pub use moving::{Move, Target, forget, reset};
pub use status::{ConsumerState, ConsumerStatus, Kind, statuses};
pub use tally::{StageAudit, StageDiscrepancy, StageFlaw};

use crate::{AdminError, RequestError};

/// A stage or a plain reader: one consumer group on a route's sink.
#[derive(Clone)]
pub struct Consumer {
    pub name: String,
    pub route: Route,
    /// The newest version.
    pub contract: Arc<Contract>,
    pub group: String,
    /// None for a plain reader.
    heartbeats: Vec<StoredHeartbeat>,
    /// `None` if the group is not listed, as on the embedded broker.
    group_members: Option<usize>,
}

impl Consumer {
    fn new(project: &Project, route: &Route, contract: &Arc<Contract>, name: &str) -> Self {
        Self {
            name: name.into(),
            route: route.clone(),
            contract: contract.clone(),
            group: project.config.reader_group(name, &contract.name),
            heartbeats: Vec::new(),
            group_members: None,
        }
    }

    /// By partition, without waiting for an open transaction.
    fn checkpoints(&self, project: &Project) -> Result<Vec<Option<Checkpoint>>, BusError> {
        checkpoints(&project.config, &self.group, &self.route.sink)
    }
}

fn checkpoints(config: &Config, group: &str, sink: &str) -> Result<Vec<Option<Checkpoint>>, BusError> {
    let committed = GroupOffsets::settled(config, group, sink)?.committed()?;
    Ok(committed.into_iter().map(|committed| committed.map(Checkpoint::from)).collect())
}

/// Those of one route, or of all, ordered by name.
pub fn list(project: &Project, only: Option<&Route>) -> Result<Vec<Consumer>, AdminError> {
    let config = &project.config;
    let admin = Admin::connect(config)?;
    let groups = admin.groups()?;
    let mut found = BTreeMap::<String, Consumer>::new();
    for route in config.routes.iter().filter(|route| !route.observes && only.is_none_or(|only| only.name == route.name))
    {
        // A gate of an earlier release has not created the topic.
        let has_topic = admin.layout(&route.stage_topics.stages)?.is_some();
        let heartbeats = if has_topic { read_heartbeats(config, route)? } else { Vec::new() };
        let contracts = project.judged_on(route);
        let newest = BTreeMap::from_iter(contracts.iter().map(|contract| (&contract.name, contract)));
        let names = heartbeats.iter().map(|stored| &stored.heartbeat.group).chain(groups.keys());
        for (group, contract) in names.flat_map(|group| newest.values().map(move |contract| (group, contract))) {
            let Some(name) = config.reader_name(group, &contract.name) else { continue };
            // Routes may share a sink.
            if found.get(group).is_some_and(|known| !known.heartbeats.is_empty()) {
                continue;
            }
            let consumer = Consumer {
                heartbeats: heartbeats.iter().filter(|stored| stored.heartbeat.group == *group).cloned().collect(),
                group_members: groups.get(group).copied(),
                ..Consumer::new(project, route, contract, name)
            };
            if is_on_its_route(project, &consumer)? {
                found.insert(group.clone(), consumer);
            }
        }
    }
    Ok(found.into_values().collect())
}

/// A group's name alone may be that of another route's reader, or another project's.
fn is_on_its_route(project: &Project, consumer: &Consumer) -> Result<bool, BusError> {
    let config = &project.config;
    let is_surely_own = config.project.is_some() && config.only_route_of(&consumer.contract).is_some();
    if !consumer.heartbeats.is_empty() || is_surely_own {
        return Ok(true);
    }
    Ok(consumer.checkpoints(project)?.iter().any(Option::is_some))
}

pub(crate) fn require_name(all: &[Consumer], name: &str) -> Result<(), RequestError> {
    if all.iter().any(|consumer| consumer.name == name) {
        return Ok(());
    }
    let suggestion = did_you_mean(name, all.iter().map(|consumer| consumer.name.as_str()));
    Err(RequestError::UnknownStage { name: name.into(), suggestion })
}

/// The one of this name. With a `contract`, it need not have run yet.
pub fn find(
    project: &Project,
    name: &str,
    contract: Option<&str>,
    route: Option<&str>,
) -> Result<Consumer, AdminError> {
    let contract =
        contract.map(|name| project.contracts.find(name)).transpose().map_err(RequestError::UnknownContract)?;
    let only = route.map(|name| project.route(Some(name), None)).transpose()?;
    let all = list(project, only)?;
    let is_meant = |consumer: &&Consumer| {
        consumer.name == name && contract.is_none_or(|contract| contract.name == consumer.contract.name)
    };
    match (&Vec::from_iter(all.iter().filter(is_meant))[..], contract) {
        ([one], _) => Ok(Consumer::clone(one)),
        ([], Some(contract)) => Ok(Consumer::new(project, project.route(route, Some(contract))?, contract, name)),
        (several, _) => {
            require_name(&all, name)?;
            let found =
                Vec::from_iter(several.iter().map(|one| format!("{} on {}", one.contract.name, one.route.name)));
            Err(RequestError::AmbiguousStage { name: name.into(), found: found.join(", ") }.into())
        }
    }
}

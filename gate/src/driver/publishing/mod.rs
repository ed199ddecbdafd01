//! Publishing what the gate admits to each route's contracts topic, and taking up what other gates publish there.

mod lenders;
mod offer;
mod topic;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use dropgate_bus::{ContractsLogs, Project, Registry};
use dropgate_config::Route;
use dropgate_schemas::{Contracts, Locked, SchemaId};
use parking_lot::Mutex;

pub(super) use lenders::Lenders;
pub(super) use offer::Offer;
use topic::SharedSender;
pub(super) use topic::{ContractsTopic, PublishError};

/// What a route's other gates have that this gate's folder lacks.
pub(super) struct Learned {
    pub contracts: Contracts,
    pub ids: Vec<Locked>,
}

impl Learned {
    fn is_empty(&self) -> bool {
        self.ids.is_empty() && self.contracts.iter().next().is_none()
    }
}

pub(super) struct Publishing {
    logs: ContractsLogs,
    pub sender: SharedSender,
    /// The project as the contracts folder has it. The workers' also has what was learned.
    folder: ArcSwap<Project>,
    /// The topics of the routes that have started.
    joined: ArcSwap<Vec<Arc<ContractsTopic>>>,
    /// It keeps a route's start and a reload apart.
    claiming: Mutex<()>,
    /// By route. The lock is held while the workers' project is replaced.
    learned: Mutex<BTreeMap<String, Learned>>,
}

impl Publishing {
    pub fn new(folder: Arc<Project>) -> Self {
        Self {
            logs: ContractsLogs::default(),
            sender: SharedSender::default(),
            folder: folder.into(),
            joined: ArcSwap::default(),
            claiming: Mutex::default(),
            learned: Mutex::default(),
        }
    }

    pub fn folder(&self) -> Arc<Project> {
        self.folder.load_full()
    }

    /// The project that the workers judge by.
    pub fn project(&self) -> Arc<Project> {
        self.combine(&self.learned.lock())
    }

    fn combine(&self, learned: &BTreeMap<String, Learned>) -> Arc<Project> {
        let borrowed = learned.iter().map(|(route, learned)| (route.clone(), learned.contracts.clone())).collect();
        let ids = learned.values().flat_map(|learned| learned.ids.iter().cloned()).collect();
        self.folder().with_published(self.logs.clone(), borrowed, ids).into()
    }

    /// Runs a route's first claim, apart from any reload. Once it has succeeded, reloads claim their ids there too.
    pub fn join<T>(
        &self,
        topic: &Arc<ContractsTopic>,
        claim: impl FnOnce() -> Result<T, PublishError>,
    ) -> Result<T, PublishError> {
        let _claiming = self.claiming.lock();
        let claimed = claim()?;
        let mut joined = Vec::clone(&self.joined.load());
        joined.push(topic.clone());
        self.joined.store(joined.into());
        Ok(claimed)
    }

    /// `None` for a route that publishes nothing.
    pub fn topic_of(&self, route: &Route) -> Option<Arc<ContractsTopic>> {
        self.joined.load().iter().find(|topic| topic.route.name == route.name).cloned()
    }

    /// Whether the other gates have been told of the folder that is in use. It waits at most `timeout` for that.
    pub fn await_published(&self, timeout: Duration) -> bool {
        let deadline = Instant::now() + timeout;
        let folder = self.folder();
        self.joined.load_full().iter().all(|topic| topic.await_published(&folder, deadline))
    }

    /// Gives the workers a folder that was loaded anew, once its ids are the routes' too.
    pub fn replace_folder(&self, in_use: &ArcSwap<Project>, next: Arc<Project>) -> Result<(), PublishError> {
        let _claiming = self.claiming.lock();
        let joined = self.joined.load_full();
        let mut claims = Vec::new();
        for topic in joined.iter() {
            // A change of rules alone needs neither Kafka nor an external registry.
            if has_new_ids(&self.folder(), &next) {
                claims.push((topic, Offer::of(&next, &topic.route, true)));
            }
        }
        // A refused reload should leave no claim behind on another route.
        for step in [ContractsTopic::check, ContractsTopic::claim] {
            for (topic, offer) in &claims {
                step(topic, offer).or_else(|error| if error.is_denial() { Ok(()) } else { Err(error) })?;
            }
        }
        let learned = self.learned.lock();
        self.folder.store(next);
        in_use.store(self.combine(&learned));
        Ok(())
    }

    pub fn learn(&self, in_use: &ArcSwap<Project>, route: &Route, news: Learned) {
        let mut learned = self.learned.lock();
        if news.is_empty() && learned.get(&route.name).is_none_or(Learned::is_empty) {
            return;
        }
        let contracts: Vec<String> = news.contracts.iter().map(ToString::to_string).collect();
        tracing::info!(
            route = route.name,
            ?contracts,
            "judging these by the contracts that other gates have published"
        );
        learned.insert(route.name.clone(), news);
        in_use.store(self.combine(&learned));
    }
}

fn has_new_ids(current: &Project, next: &Project) -> bool {
    match (&current.registry, &next.registry) {
        (Registry::BuiltIn(current), Registry::BuiltIn(next)) => {
            next.iter().any(|locked| current.get(SchemaId::Id(locked.id)).is_none())
        }
        _ => next.contracts.iter().any(|contract| current.contracts.matching(&contract.schema).is_none()),
    }
}

//! A running gate as seen from outside.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use dropgate_bus::{Project, now_millis};
use dropgate_config::ProjectName;

use super::lane::Lane;
use super::reload;
use super::shared::{Reloads, Shared};
use crate::{ContractsHealth, Counts, Exposition, Health, RouteHealth};

/// A handle that gives a gate's metrics and health, and tells it to reload or to stop.
#[derive(Clone)]
pub struct Monitor {
    pub(super) shared: Arc<Shared>,
    /// For each route of the config: its staging lane, and then its replay lane if it has one.
    pub(super) routes: Vec<Vec<Arc<Lane>>>,
    pub(super) reloads: mpsc::Sender<()>,
}

fn route_health(lanes: &[Arc<Lane>]) -> RouteHealth {
    let route = &lanes[0].route;
    let staging = lanes[0].health();
    let replays = lanes.get(1).map(|lane| lane.health());
    let ready = replays.iter().chain([&staging]).all(|lane| lane.problem.is_none() && lane.held.is_empty());
    let is_denied = lanes[0].topology.load().as_ref().is_some_and(|topology| topology.keys().is_none());
    let keys = (!route.observes && !is_denied).then(|| lanes[0].keys.health());
    RouteHealth { route: route.name.clone(), observes: route.observes, ready, staging, replays, keys }
}

impl Monitor {
    /// The project with the contracts that are in use now.
    pub fn project(&self) -> Arc<Project> {
        self.shared.project.load_full()
    }

    pub fn health(&self) -> Health {
        let routes = Vec::from_iter(self.routes.iter().map(|lanes| route_health(lanes)));
        let stopping = self.shared.stop.is_requested();
        Health {
            ready: !stopping && routes.iter().all(|route| route.ready),
            stopping,
            gate: self.shared.options.id.clone(),
            contracts: ContractsHealth::clone(&self.shared.contracts_health.load()),
            registry_problem: Option::clone(&self.shared.registry_problem.load()),
            routes,
        }
    }

    /// The counts by route.
    pub fn counts(&self) -> BTreeMap<String, Counts> {
        self.shared.counts()
    }

    pub fn metrics(&self) -> Exposition {
        let project = self.project();
        let mut counts = self.counts();
        for route in &project.config.routes {
            let counts = counts.entry(route.name.clone()).or_default();
            counts.busiest.hide_sensitive(&project.contracts_of(route));
            counts.add_zeros(&project.judged_on(route));
        }
        let name = project.config.project.as_ref().map_or("", ProjectName::as_str);
        Exposition::of(name, &self.health(), &counts, now_millis())
    }

    /// True while the other gates have not been told of a reload, or drafts have changed since they were last loaded.
    pub fn is_reloading(&self) -> bool {
        let has_unread_drafts = self.shared.options.reloads == Reloads::Drafts && !reload::is_loaded(&self.shared);
        has_unread_drafts || !self.shared.publishing.await_published(Duration::ZERO)
    }

    /// Asks the gate to read the contracts folder now.
    pub fn reload(&self) {
        // A gate that does not reload has no receiver.
        let _ = self.reloads.send(());
    }

    /// Asks the gate to commit its open transactions and to leave its groups.
    pub fn stop(&self) {
        self.shared.stop.request(Ok(()));
    }
}

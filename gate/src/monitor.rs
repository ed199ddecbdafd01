use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};

use dropgate_bus::Project;

use crate::lane::Lane;
use crate::shared::Shared;
use crate::{Counts, Exposition, Health, RouteHealth};

/// A gate's metrics and health, and its buttons.
#[derive(Clone)]
pub struct Monitor {
    pub(crate) shared: Arc<Shared>,
    /// A route's lanes follow one another.
    pub(crate) lanes: Vec<Arc<Lane>>,
    pub(crate) reloads: mpsc::Sender<()>,
}

impl Monitor {
    /// With the contracts that are in use now.
    pub fn project(&self) -> Arc<Project> {
        self.shared.project()
    }

    pub fn health(&self) -> Health {
        let route = |lanes: &[Arc<Lane>]| {
            let (staging, replays) = (lanes[0].health(), lanes.get(1).map(|lane| lane.health()));
            let ready = replays.iter().chain([&staging]).all(|lane| lane.problem.is_none() && lane.held.is_empty());
            RouteHealth {
                route: lanes[0].route.name.clone(),
                observes: lanes[0].route.observes,
                ready,
                staging,
                replays,
            }
        };
        let routes = Vec::from_iter(self.lanes.chunk_by(|a, b| a.route.name == b.route.name).map(route));
        let stopping = self.shared.stop.is_requested();
        Health {
            ready: !stopping && routes.iter().all(|route| route.ready),
            stopping,
            gate: self.shared.options.id.clone(),
            contracts: self.shared.contracts.lock().clone(),
            registry_problem: self.shared.registry_problem.lock().clone(),
            routes,
        }
    }

    /// By route.
    pub fn counts(&self) -> BTreeMap<String, Counts> {
        self.shared.counts().clone()
    }

    pub fn metrics(&self) -> Exposition {
        let (project, mut counts) = (self.project(), self.counts());
        // A series that begins at 0 shows its first increase.
        for route in &project.config.routes {
            let (records, listed) =
                (&mut counts.entry(route.name.clone()).or_default().records, project.contracts_of(route));
            for series in listed.iter().map(|own| (own.name.clone(), Some(own.version))).chain([Default::default()]) {
                records.entry(series).or_default();
            }
        }
        Exposition::of(&self.health(), &counts)
    }

    /// Asks the gate to read the contracts folder now.
    pub fn reload(&self) {
        self.reloads.send(()).unwrap_or_default();
    }

    /// Asks the gate to commit what it has in hand and to leave its groups.
    pub fn stop(&self) {
        self.shared.stop.request(Ok(()));
    }
}

//! Starting a gate's threads, and waiting for their end.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use dropgate_bus::{Admin, Project};
use dropgate_config::Route;

use super::key_store::KeyStore;
use super::lane::Lane;
use super::provision::{ProvisionError, prepare};
use super::publisher::Publisher;
use super::shared::Shared;
use super::supervisor::supervise;
use super::{GateOptions, Monitor, Reloads, lag_monitor, reload};
use crate::GateError;

const PROVISION_RETRY_DELAY: Duration = Duration::from_millis(500);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Gate {
    pub monitor: Monitor,
    thread: JoinHandle<()>,
}

impl Gate {
    /// Returns at once. If Kafka is not there yet, the gate waits for it and says so in its health.
    pub fn start(project: Arc<Project>, options: GateOptions) -> Self {
        let shared = Arc::new(Shared::new(project, options));
        let (reloads, reload_requests) = mpsc::channel();
        if shared.options.reloads != Reloads::Never {
            let watched = shared.clone();
            shared.spawn_or_stop("reload", move || reload::watch(&watched, &reload_requests));
        }
        let watched = shared.clone();
        shared.spawn_or_stop("registry probe", move || lag_monitor::watch_registry(&watched));
        let lanes_of = |route: &Route| {
            let keys = Arc::new(KeyStore::new(route));
            route.lanes().into_iter().map(|lane| Arc::new(Lane::new(shared.clone(), lane, keys.clone()))).collect()
        };
        let routes = shared.config.routes.iter().map(lanes_of).collect();
        let monitor = Monitor { shared, routes, reloads };
        let running = monitor.clone();
        Self { monitor, thread: thread::spawn(move || run(&running)) }
    }

    /// Blocks until the gate has stopped.
    pub fn wait(self) -> Result<(), GateError> {
        self.thread.join().map_err(|_| GateError::Thread { name: "gate".into() })?;
        self.monitor.shared.stop.outcome()
    }
}

/// Starts each route's supervisors once its topics are in order, and returns when all have ended.
fn run(Monitor { shared, routes, .. }: &Monitor) {
    let admin = &match Admin::connect(&shared.config) {
        Ok(admin) => Arc::new(admin),
        Err(error) => return shared.stop.request(Err(GateError::Client(error))),
    };
    let mut publishers = Vec::new();
    thread::scope(|scope| {
        let mut waiting = Vec::from_iter(shared.config.routes.iter().zip(routes));
        let mut is_new = BTreeMap::new();
        loop {
            // One attempt tells that Kafka is away, however many routes there are.
            let reached = admin.broker_count(&shared.config.routes[0].staging).map_err(ProvisionError::from);
            for (route, lanes) in std::mem::take(&mut waiting) {
                let is_new = is_new.entry(&route.name).or_default();
                let prepared = reached.clone().and_then(|_| prepare(admin, &shared.config, route, is_new));
                let joined = prepared.and_then(|prepared| Ok((prepared, Publisher::join(shared, admin, route)?)));
                match joined {
                    Ok((prepared, publisher)) => {
                        if let Some(publisher) = publisher {
                            let admin = admin.clone();
                            publishers.extend(shared.spawn_or_stop("contracts", move || publisher.run(&admin)));
                        }
                        for lane in lanes {
                            shared.resume_route(&lane.route);
                            scope.spawn(move || supervise(lane, admin, prepared));
                        }
                    }
                    Err(error) => {
                        for lane in lanes {
                            lane.report_topics(Some(error.to_string()));
                        }
                        if let ProvisionError::Fatal(error) = error {
                            shared.stop_route(route, error);
                        }
                        waiting.push((route, lanes));
                    }
                }
            }
            if waiting.is_empty() || shared.stop.wait(PROVISION_RETRY_DELAY) {
                return;
            }
        }
    });
    for lane in routes.iter().flatten() {
        lane.keys.stop.request(Ok(()));
    }
    // Each tells the other gates that this one has gone, but may be in a call to a broker that is away.
    let deadline = Instant::now() + FAREWELL_TIMEOUT;
    while publishers.iter().any(|publisher| !publisher.is_finished()) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(5));
    }
    tracing::info!("stopped");
}

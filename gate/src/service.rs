//! Starting a gate's threads, and waiting for their end.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use dropgate_bus::{Admin, BusError, Project};
use dropgate_config::Route;

use crate::error::Fault;
use crate::lane::Lane;
use crate::shared::{Shared, big_stack};
use crate::supervisor::supervise;
use crate::{GateError, GateOptions, Monitor, lookout, provision, reload};

pub struct Gate {
    pub monitor: Monitor,
    thread: JoinHandle<()>,
}

impl Gate {
    /// Returns at once. If Kafka is not there yet, the gate waits for it and says so in its health.
    pub fn start(project: Arc<Project>, options: GateOptions) -> Self {
        let shared = Arc::new(Shared::new(project, options));
        let lanes = shared.config.routes.iter().flat_map(Route::lanes);
        let (lanes, (reloads, requests)) =
            (lanes.map(|lane| Arc::new(Lane::new(shared.clone(), lane))).collect(), mpsc::channel());
        let (reloading, probing) = (shared.clone(), shared.clone());
        if shared.options.reloads && big_stack().spawn(move || reload::watch(&reloading, &requests)).is_err() {
            shared.stop.request(Err(GateError::Internal("cannot start a thread".into())));
        }
        thread::spawn(move || lookout::watch_registry(&probing));
        let monitor = Monitor { shared, lanes, reloads };
        let running = monitor.clone();
        Self { monitor, thread: thread::spawn(move || run(&running)) }
    }

    /// Blocks until the gate has stopped.
    pub fn wait(self) -> Result<(), GateError> {
        self.thread.join().map_err(|_| GateError::Internal("the gate panicked".into()))?;
        self.monitor.shared.stop.outcome()
    }
}

fn run(Monitor { shared, lanes, .. }: &Monitor) {
    let admin = match Admin::connect(&shared.config) {
        Ok(admin) => admin,
        Err(error) => return shared.stop.request(Err(GateError::Internal(error.to_string()))),
    };
    thread::scope(|scope| {
        let mut pending = Vec::from_iter(lanes.chunk_by(|a, b| a.route.name == b.route.name));
        loop {
            // One attempt tells that Kafka is away, however many routes there are.
            let reached = admin.broker_count(&shared.config.routes[0].staging);
            pending.retain(|lanes| {
                let route = shared.config.routes.iter().find(|route| route.name == lanes[0].route.name);
                let route = route.expect("each lane has its route");
                let prepare = |_| provision::prepare(&admin, &shared.config, route);
                match reached.clone().map_err(Fault::from).and_then(prepare) {
                    Ok(prepared) => {
                        for lane in *lanes {
                            let admin = &admin;
                            shared.resume_route(&lane.route);
                            scope.spawn(move || supervise(lane, admin, prepared));
                        }
                        return false;
                    }
                    Err(Fault::Passing(error)) => lanes.iter().for_each(|lane| lane.report_topics(Err(error.clone()))),
                    Err(Fault::Fatal(error)) => {
                        lanes
                            .iter()
                            .for_each(|lane| lane.report_topics(Err(BusError::failed("go on", error.to_string()))));
                        shared.stop_route(route, error);
                    }
                }
                true
            });
            if pending.is_empty() || shared.stop.wait(Duration::from_millis(500)) {
                return;
            }
        }
    });
    tracing::info!("stopped");
}

//! What the console's requests share: the gate, and what is remembered of each route.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use dropgate_gate::Monitor;
use dropgate_operator::RouteAdmin;
use dropgate_operator::dlq::{Index, OpenLetterCounts};
use dropgate_schemas::Sensitive;
use tokio::sync::watch;

use crate::STACK_BYTES;
use crate::error::ApiError;
use crate::history::History;

/// Between two counts of one route.
const COUNTING_PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct AppState {
    pub monitor: Monitor,
    pub history: History,
    /// A second change would fence the first.
    pub changing: Mutex<()>,
    route_caches: HashMap<String, RouteCache>,
    stopping: watch::Receiver<bool>,
}

struct RouteCache {
    index: Index,
    recount: mpsc::SyncSender<()>,
    problem: Mutex<Option<String>>,
}

impl AppState {
    pub fn open(monitor: Monitor, stopping: watch::Receiver<bool>) -> std::io::Result<Arc<Self>> {
        let (mut route_caches, mut requests) = (HashMap::new(), Vec::new());
        for route in &monitor.project().config.routes {
            let (recount, asked) = mpsc::sync_channel(1);
            route_caches
                .insert(route.name.clone(), RouteCache { index: Index::default(), recount, problem: Mutex::default() });
            requests.push((route.name.clone(), asked));
        }
        let state =
            Arc::new(Self { monitor, history: History::default(), changing: Mutex::default(), route_caches, stopping });
        for (route, asked) in requests {
            let state = Arc::downgrade(&state);
            std::thread::Builder::new()
                .name("census".into())
                .stack_size(STACK_BYTES)
                .spawn(move || count(&state, &route, &asked))?;
        }
        Ok(state)
    }

    /// For the route of this name, or else the first.
    pub fn admin(&self, route: Option<&str>, sensitive: Sensitive) -> Result<RouteAdmin, ApiError> {
        let (project, stopping) = (self.monitor.project(), self.stopping.clone());
        let route =
            project.route(route.or(Some(&project.config.routes[0].name)), None).map_err(ApiError::bad_request)?;
        Ok(RouteAdmin::new(project.clone(), route, sensitive).watched(move |_, _| !*stopping.borrow()))
    }

    pub fn index(&self, admin: &RouteAdmin) -> &Index {
        &self.route_caches[&admin.route.name].index
    }

    /// The last count of a route's letters, or why it failed. Asking starts the next, so a gate that nobody watches
    /// spends nothing on it.
    pub fn census(&self, route: &str) -> Result<Option<Arc<OpenLetterCounts>>, String> {
        let cache = &self.route_caches[route];
        cache.recount.try_send(()).unwrap_or_default();
        cache.problem.lock().clone().map_or(Ok(cache.index.census()), Err)
    }
}

fn count(state: &Weak<AppState>, route: &str, asked: &mpsc::Receiver<()>) {
    // Under a flood of refusals the gate comes first. On Linux this is for this thread, and those that it starts.
    #[cfg(target_os = "linux")]
    rustix::process::setpriority_process(None, 10).unwrap_or_default();
    while let Some(state) = asked.recv().ok().and_then(|()| state.upgrade()) {
        if let Ok(admin) = state.admin(Some(route), Sensitive::Mask) {
            let cache = &state.route_caches[route];
            let problem = cache.index.refresh(&admin).err();
            *cache.problem.lock() = problem.map(|problem| problem.to_string());
        }
        drop(state);
        std::thread::sleep(COUNTING_PAUSE);
    }
}

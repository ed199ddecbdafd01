//! The state that the console's requests share: the gate, and a cache for each route.

use std::collections::HashMap;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use dropgate_gate::Monitor;
use dropgate_operator::dlq::{Index, OpenLetterCounts};
use dropgate_operator::{AdminError, RouteAdmin};
use dropgate_schemas::Sensitive;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::error::ApiError;
use crate::history::History;
use crate::stage_metrics::StageMetrics;
use crate::threads::STACK_BYTES;

/// The least time between two counts of one route's letters.
const RECOUNT_PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct AppState {
    pub monitor: Monitor,
    pub history: History,
    pub stage_metrics: StageMetrics,
    /// Held during a replay or a discard, since a second one would fence the first.
    pub change_lock: Mutex<()>,
    route_caches: HashMap<String, RouteCache>,
    stopping: watch::Receiver<bool>,
}

struct RouteCache {
    index: Index,
    /// Wakes the thread that counts the route's letters.
    recount: mpsc::SyncSender<()>,
    /// The failure of the last count.
    failure: Mutex<Option<Arc<AdminError>>>,
}

impl AppState {
    pub fn open(monitor: Monitor, stopping: watch::Receiver<bool>) -> std::io::Result<Arc<Self>> {
        let mut route_caches = HashMap::new();
        let mut recount_requests = HashMap::new();
        for route in &monitor.project().config.routes {
            let (recount, requests) = mpsc::sync_channel(1);
            route_caches
                .insert(route.name.clone(), RouteCache { index: Index::default(), recount, failure: Mutex::default() });
            recount_requests.insert(route.name.clone(), requests);
        }
        let state = Arc::new(Self {
            stage_metrics: StageMetrics::start(monitor.clone())?,
            monitor,
            history: History::default(),
            change_lock: Mutex::default(),
            route_caches,
            stopping,
        });
        for (route, requests) in recount_requests {
            let state = Arc::downgrade(&state);
            let thread = std::thread::Builder::new().name("letter-counter".into()).stack_size(STACK_BYTES);
            thread.spawn(move || count_on_request(&state, &route, &requests))?;
        }
        Ok(state)
    }

    /// A client for the route of this name, or else for the first. Its work ends when the server stops.
    pub fn admin(&self, route: Option<&str>, sensitive: Sensitive) -> Result<RouteAdmin, ApiError> {
        let project = self.monitor.project();
        let name = route.unwrap_or(&project.config.routes[0].name);
        let route = project.route(Some(name), None).map_err(ApiError::UnknownRoute)?;
        let stopping = self.stopping.clone();
        Ok(RouteAdmin::new(project.clone(), route, sensitive).on_progress(move |_, _| !*stopping.borrow()))
    }

    pub fn index(&self, route: &str) -> &Index {
        &self.route_caches[route].index
    }

    /// Has the route's index brought up to date in the background.
    pub fn request_recount(&self, route: &str) {
        // A full channel means that a count has been requested already.
        let _ = self.route_caches[route].recount.try_send(());
    }

    /// The last count of a route's letters. A call starts the next, so a gate that nobody watches spends nothing on it.
    pub fn open_letter_counts(&self, route: &str) -> Result<Option<Arc<OpenLetterCounts>>, Arc<AdminError>> {
        self.request_recount(route);
        let cache = &self.route_caches[route];
        match cache.failure.lock().clone() {
            Some(failure) => Err(failure),
            None => Ok(cache.index.counts()),
        }
    }
}

fn count_on_request(state: &Weak<AppState>, route: &str, requests: &mpsc::Receiver<()>) {
    // Under a flood of refusals the gate comes first. On Linux this is for this thread, and those that it starts.
    // If it fails, the counts are the same.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(None, 10);
    while requests.recv().is_ok()
        && let Some(state) = state.upgrade()
    {
        if let Ok(admin) = state.admin(Some(route), Sensitive::Mask) {
            let cache = &state.route_caches[route];
            let failure = admin.refresh_index(&cache.index).err();
            *cache.failure.lock() = failure.map(Arc::new);
        }
        drop(state);
        std::thread::sleep(RECOUNT_PAUSE);
    }
}

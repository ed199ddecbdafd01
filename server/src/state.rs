//! The state that the console's requests share: the gate, and a cache for each route.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use dropgate_gate::Monitor;
use dropgate_operator::dlq::{Index, OpenLetterCounts};
use dropgate_operator::{AdminError, RouteAdmin};
use dropgate_schemas::Sensitive;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::error::ApiError;
use crate::history::History;
use crate::letter_counts::Counter;
use crate::stage_metrics::StageMetrics;

/// Counting for the metrics takes at most one part in this many of one thread's time, however many routes there are.
const SCRAPE_PAUSE_FACTOR: u32 = 4;

pub(crate) struct AppState {
    pub monitor: Monitor,
    pub history: History,
    pub stage_metrics: StageMetrics,
    /// Held during a replay or a discard, since a second one would fence the first.
    pub change_lock: Mutex<()>,
    route_caches: HashMap<String, RouteCache>,
    /// Counts the letters of all routes, one after another.
    scrape_counter: Counter,
    stopping: watch::Receiver<bool>,
    this: Weak<Self>,
}

struct RouteCache {
    index: Index,
    /// Counts the route's letters while the console shows it.
    console_counter: Counter,
    /// Held during a count.
    counting: Mutex<()>,
    /// The failure of the last count.
    failure: Mutex<Option<Arc<AdminError>>>,
}

impl AppState {
    pub fn open(monitor: Monitor, stopping: watch::Receiver<bool>) -> std::io::Result<Arc<Self>> {
        let cache = || RouteCache {
            index: Index::default(),
            console_counter: Counter::new(0),
            counting: Mutex::default(),
            failure: Mutex::default(),
        };
        let route_caches = monitor.project().config.routes.iter().map(|route| (route.name.clone(), cache())).collect();
        let stage_metrics = StageMetrics::start(monitor.clone())?;
        Ok(Arc::new_cyclic(|this| Self {
            stage_metrics,
            monitor,
            history: History::default(),
            change_lock: Mutex::default(),
            route_caches,
            scrape_counter: Counter::new(SCRAPE_PAUSE_FACTOR),
            stopping,
            this: this.clone(),
        }))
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
        let state = self.this.clone();
        let name = route.to_owned();
        self.route_caches[route].console_counter.request(move || {
            if let Some(state) = state.upgrade() {
                state.recount(&name);
            }
        });
    }

    /// The same for all routes that have dead letters, at a slower pace.
    pub fn request_recount_of_all(&self) {
        let state = self.this.clone();
        self.scrape_counter.request(move || {
            let Some(state) = state.upgrade() else { return };
            for route in state.monitor.project().config.routes.iter().filter(|route| !route.observes) {
                state.recount(&route.name);
            }
        });
    }

    fn recount(&self, route: &str) {
        let cache = &self.route_caches[route];
        let _counting = cache.counting.lock();
        if !*self.stopping.borrow()
            && let Ok(admin) = self.admin(Some(route), Sensitive::Mask)
        {
            let failure = admin.refresh_index(&cache.index).err();
            *cache.failure.lock() = failure.map(Arc::new);
        }
    }

    /// The last count of a route's letters.
    pub fn open_letter_counts(&self, route: &str) -> Result<Option<Arc<OpenLetterCounts>>, Arc<AdminError>> {
        let cache = &self.route_caches[route];
        match cache.failure.lock().clone() {
            Some(failure) => Err(failure),
            None => Ok(cache.index.counts()),
        }
    }
}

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
use crate::history::History;
use crate::problem::Problem;

/// Between two counts of one route.
const COUNTING_PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct AppState {
    pub monitor: Monitor,
    pub history: History,
    /// A second change would fence the first.
    pub changing: Mutex<()>,
    shelves: HashMap<String, RouteCache>,
    stopping: watch::Receiver<bool>,
}

struct RouteCache {
    index: Index,
    recount: mpsc::SyncSender<()>,
    problem: Mutex<Option<String>>,
}

impl AppState {
    pub fn open(monitor: Monitor, stopping: watch::Receiver<bool>) -> std::io::Result<Arc<Self>> {
        let (mut shelves, mut requests) = (HashMap::new(), Vec::new());
        for route in &monitor.project().config.routes {
            let (recount, asked) = mpsc::sync_channel(1);
            shelves
                .insert(route.name.clone(), RouteCache { index: Index::default(), recount, problem: Mutex::default() });
            requests.push((route.name.clone(), asked));
        }
        let office =
            Arc::new(Self { monitor, history: History::default(), changing: Mutex::default(), shelves, stopping });
        for (route, asked) in requests {
            let office = Arc::downgrade(&office);
            std::thread::Builder::new()
                .name("census".into())
                .stack_size(STACK_BYTES)
                .spawn(move || count(&office, &route, &asked))?;
        }
        Ok(office)
    }

    /// For the route of this name, or else the first.
    pub fn desk(&self, route: Option<&str>, sensitive: Sensitive) -> Result<RouteAdmin, Problem> {
        let (project, stopping) = (self.monitor.project(), self.stopping.clone());
        let route =
            project.route(route.or(Some(&project.config.routes[0].name)), None).map_err(Problem::bad_request)?;
        Ok(RouteAdmin::new(project.clone(), route, sensitive).watched(move |_, _| !*stopping.borrow()))
    }

    pub fn index(&self, desk: &RouteAdmin) -> &Index {
        &self.shelves[&desk.route.name].index
    }

    /// The last count of a route's letters, or why it failed. Asking starts the next, so a gate that nobody watches
    /// spends nothing on it.
    pub fn census(&self, route: &str) -> Result<Option<Arc<OpenLetterCounts>>, String> {
        let shelf = &self.shelves[route];
        shelf.recount.try_send(()).unwrap_or_default();
        shelf.problem.lock().clone().map_or(Ok(shelf.index.census()), Err)
    }
}

fn count(office: &Weak<AppState>, route: &str, asked: &mpsc::Receiver<()>) {
    // Under a flood of refusals the gate comes first. On Linux this is for this thread, and those that it starts.
    #[cfg(target_os = "linux")]
    rustix::process::setpriority_process(None, 10).unwrap_or_default();
    while let Some(office) = asked.recv().ok().and_then(|()| office.upgrade()) {
        if let Ok(desk) = office.desk(Some(route), Sensitive::Mask) {
            let shelf = &office.shelves[route];
            let problem = shelf.index.refresh(&desk).err();
            *shelf.problem.lock() = problem.map(|problem| problem.to_string());
        }
        drop(office);
        std::thread::sleep(COUNTING_PAUSE);
    }
}

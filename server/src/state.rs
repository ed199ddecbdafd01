//! The state that the requests for metrics and for the console share.

use std::sync::Arc;

use dropgate_config::Route;
use dropgate_gate::Monitor;
use dropgate_operator::RouteAdmin;
use dropgate_schemas::Sensitive;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::api::Tasks;
use crate::error::ApiError;
use crate::history::History;
use crate::surveys::Surveys;

pub(crate) struct AppState {
    pub monitor: Monitor,
    pub history: History,
    pub surveys: Surveys,
    pub tasks: Tasks,
    /// Held while letters are changed, since a second change would fence the first.
    pub change_lock: Mutex<()>,
    pub stopping: watch::Receiver<bool>,
}

impl AppState {
    pub fn new(monitor: Monitor, stopping: watch::Receiver<bool>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            surveys: Surveys::new(this.clone(), &monitor.project().config.routes),
            monitor,
            history: History::default(),
            tasks: Tasks::default(),
            change_lock: Mutex::default(),
            stopping,
        })
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    /// A client for the route of this name, or else for the first.
    pub fn admin(&self, route: Option<&str>, sensitive: Sensitive) -> Result<RouteAdmin, ApiError> {
        let project = self.monitor.project();
        let name = route.unwrap_or(&project.config.routes[0].name);
        Ok(self.admin_of(project.route(Some(name), None).map_err(ApiError::UnknownRoute)?, sensitive))
    }

    /// A client whose work ends when the server stops.
    pub fn admin_of(&self, route: &Route, sensitive: Sensitive) -> RouteAdmin {
        let stopping = self.stopping.clone();
        RouteAdmin::new(self.monitor.project(), route, sensitive).on_progress(move |_, _| !*stopping.borrow())
    }
}

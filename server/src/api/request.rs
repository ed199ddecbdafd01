//! What a handler gets.

use std::sync::Arc;

use dropgate_operator::RouteAdmin;

use super::query::Query;
use crate::error::ApiError;
use crate::state::AppState;
use crate::tasks::Task;

pub(super) struct Request {
    pub state: Arc<AppState>,
    pub query: Query,
    pub task: Arc<Task>,
}

impl Request {
    pub fn new(state: Arc<AppState>, pairs: Vec<(String, String)>) -> Self {
        let query = Query { pairs };
        let task = query.first("task").map(|id| state.tasks.named(id)).unwrap_or_default();
        Self { state, query, task }
    }

    /// A client for the route that the query names, or else for the first. Its work ends when the task or the server is stopped.
    pub fn admin(&self) -> Result<RouteAdmin, ApiError> {
        let project = self.state.monitor.project();
        let name = self.query.first("route").unwrap_or(&project.config.routes[0].name);
        let route = project.route(Some(name), None).map_err(ApiError::UnknownRoute)?;
        let admin = RouteAdmin::new(project.clone(), route, self.query.sensitive());
        let task = self.task.clone();
        let stopping = self.state.stopping.clone();
        Ok(admin.on_progress(move |topic, share| task.report(topic, share) && !*stopping.borrow()))
    }
}

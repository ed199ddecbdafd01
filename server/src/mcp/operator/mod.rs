//! The operator's tools. They only read, and always mask.

mod definitions;
mod searches;

use std::sync::Arc;
use std::time::Duration;

use dropgate_config::BUILT_IN_ROUTE;
use dropgate_gate::Monitor;
use dropgate_operator::RouteAdmin;
use dropgate_schemas::Sensitive;
use serde_json::{Map, Value, json};
use tokio::sync::{Semaphore, watch};

use super::results::bounded;
use crate::door::HttpDoor;
use crate::error::ApiError;
use crate::probe::{ProbeError, ask_health};
use crate::threads::blocking;
pub(super) use definitions::OperatorTool;

/// A search may read whole topics, and a model may ask for many at once. The gate's own work comes first.
const MAX_SEARCHES: usize = 2;
/// Clients commonly give up after 60 s.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(45);

pub(super) struct OperatorTools {
    door: Arc<HttpDoor>,
    /// The gate that this process runs, if any.
    monitor: Option<Monitor>,
    searches: Arc<Semaphore>,
    stopping: watch::Receiver<bool>,
}

impl OperatorTools {
    pub fn new(door: Arc<HttpDoor>, monitor: Option<Monitor>, stopping: watch::Receiver<bool>) -> Self {
        Self { door, monitor, searches: Arc::new(Semaphore::new(MAX_SEARCHES)), stopping }
    }

    /// Runs a tool, until its time is up, the server stops or the future is dropped.
    pub async fn call(
        &self,
        tool: OperatorTool,
        arguments: Map<String, Value>,
        default_route: Option<&str>,
    ) -> Result<Value, ApiError> {
        let query = tool.query(arguments)?;
        let search = match tool {
            OperatorTool::Summary => searches::summary,
            OperatorTool::List => searches::list,
            OperatorTool::Show => searches::show,
            OperatorTool::Trace => searches::trace,
            OperatorTool::Health => return self.health().await.map(bounded),
        };
        let route = match tool {
            // A trace covers every route, so any one will do.
            OperatorTool::Trace => Some(BUILT_IN_ROUTE),
            _ => query.first("route").or(default_route),
        };
        let route = route.map(String::from);
        let door = self.door.clone();
        // The search's thread goes on only while this future holds the other reference.
        let awaited = Arc::new(());
        let is_awaited = Arc::downgrade(&awaited);
        let result = async {
            let turn = self.searches.clone().acquire_owned().await.map_err(|_| ApiError::SearchStopped)?;
            blocking(move || {
                let _turn = turn;
                let project = door.project();
                let route = project.route(route.as_deref(), None).map_err(ApiError::UnknownRoute)?;
                let admin = RouteAdmin::new(project.clone(), route, Sensitive::Mask);
                search(&admin.on_progress(move |_, _| is_awaited.strong_count() > 0), &query)
            })
            .await
        };
        let mut stopping = self.stopping.clone();
        tokio::select! {
            result = result => result,
            () = tokio::time::sleep(SEARCH_TIMEOUT) => Err(ApiError::SearchStopped),
            _ = stopping.wait_for(|stopping| *stopping) => Err(ApiError::SearchStopped),
        }
    }

    /// Without a gate of its own, it asks the one on this machine, as `dropgate ready` does.
    async fn health(&self) -> Result<Value, ApiError> {
        if let Some(monitor) = &self.monitor {
            return Ok(json!(monitor.health()));
        }
        let door = self.door.clone();
        blocking(move || {
            let settings = &door.project().config.http;
            let address = settings.listen;
            let health = ask_health(settings)?;
            if health.is_object() { Ok(health) } else { Err(ProbeError::NotAGate { address }.into()) }
        })
        .await
    }
}

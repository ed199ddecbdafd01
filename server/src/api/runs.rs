use std::collections::BTreeMap;

use axum::http::StatusCode;
use chrono::{TimeDelta, Utc};
use dropgate_runner::{RunFilter, Runs, State};
use serde_json::json;

use super::{Answer, Query};
use crate::error::ApiError;
use crate::state::AppState;

const SHOWN: usize = 200;

pub(super) fn get(state: &AppState, query: &Query) -> Answer {
    let (since, endings) =
        (query.time("since")?.or(Some(Utc::now() - TimeDelta::days(1))), query.all::<State, Vec<_>>("ending")?);
    let mut runs =
        Runs::new(RunFilter { agents: query.all("agent")?, run_ids: query.all("run")?, since, ..RunFilter::default() });
    runs.read_bus(&state.monitor.project())
        .map_err(|cause| ApiError(StatusCode::SERVICE_UNAVAILABLE, format!("{cause:#}")))?;
    let (mut runs, mut counts) = (runs.list(), BTreeMap::<String, u64>::new());
    runs.iter().for_each(|run| *counts.entry(run.ending.to_string()).or_default() += 1);
    runs.retain(|run| endings.is_empty() || endings.contains(&run.ending));
    Ok(json!({"counts": counts, "total": runs.len(), "runs": Vec::from_iter(runs.iter().rev().take(SHOWN))}))
}

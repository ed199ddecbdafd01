//! The latest runs.

use std::collections::BTreeMap;

use chrono::{TimeDelta, Utc};
use dropgate_runner::{RunFilter, Runs, State};
use serde_json::{Value, json};

use super::query::Query;
use crate::error::ApiError;
use crate::state::AppState;

const MAX_RUNS: usize = 200;

pub(super) fn get(state: &AppState, query: &Query) -> Result<Value, ApiError> {
    let since = Some(query.time("since")?.unwrap_or(Utc::now() - TimeDelta::days(1)));
    let endings = query.all::<State>("ending")?;
    let mut runs =
        Runs::new(RunFilter { agents: query.all("agent")?, run_ids: query.all("run")?, since, ..RunFilter::default() });
    runs.read_bus(&state.monitor.project())?;
    let mut runs = runs.list();

    // The counts cover every ending, so that the page can offer the others.
    let mut counts = BTreeMap::<String, u64>::new();
    for run in &runs {
        *counts.entry(run.ending.to_string()).or_default() += 1;
    }
    runs.retain(|run| endings.is_empty() || endings.contains(&run.ending));
    Ok(json!({"counts": counts, "total": runs.len(), "runs": Vec::from_iter(runs.iter().rev().take(MAX_RUNS))}))
}

//! The latest runs: those on the bus and those in the project's folder, as `dropgate runs` lists them.

use std::collections::BTreeMap;

use dropgate_runner::{RunFilter, Runs, RunsDir, State};
use serde_json::{Value, json};

use super::request::Request;
use crate::error::ApiError;

const DEFAULT_LIMIT: usize = 200;

pub(super) fn get(Request { state, query, .. }: &Request) -> Result<Value, ApiError> {
    let project = state.monitor.project();
    let endings = query.all::<State>("ending")?;
    let limit = query.all("limit")?.pop().unwrap_or(DEFAULT_LIMIT);
    let mut runs = Runs::new(RunFilter {
        agents: query.all("agent")?,
        run_ids: query.all("run")?,
        since: query.time("since")?,
        until: query.time("until")?,
        ..RunFilter::default()
    });
    let mut problems = Vec::new();
    match runs.read_bus(&project) {
        Ok(0) => {}
        Ok(unreadable) => problems.push(format!("Records of runs that cannot be read: {unreadable}")),
        Err(cause) => problems.push(format!("Only the runs in the gate's own folder are sure to be listed: {cause}")),
    }
    match runs.read_runs_dir(&RunsDir::of_project(&project.config.folder)) {
        Ok(skipped) => problems.extend(skipped.first().map(ToString::to_string)),
        Err(cause) => problems.push(cause.to_string()),
    }
    let mut runs = runs.list();

    // The counts cover every ending, so that the page can offer the others.
    let mut counts = BTreeMap::<String, u64>::new();
    for run in &runs {
        *counts.entry(run.ending.to_string()).or_default() += 1;
    }
    runs.retain(|run| endings.is_empty() || endings.contains(&run.ending));
    let latest = Vec::from_iter(runs.iter().rev().take(limit));
    Ok(json!({"counts": counts, "total": runs.len(), "runs": latest, "problems": problems}))
}

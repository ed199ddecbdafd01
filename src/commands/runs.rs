//! `run` and `runs`.

use std::num::NonZeroUsize;

use anyhow::Result;
use dropgate_bus::Project;
use dropgate_config::Scope;
use dropgate_producer::Run;
use dropgate_runner::{Plan, RunFilter, Runs, RunsDir};
use serde_json::json;

use crate::cli::{Common, RunArgs, RunsArgs, RunsCommand};
use crate::output::{Output, count, note};
use crate::status::Status;

pub fn run(common: &Common, arguments: RunArgs) -> Status {
    let agent = arguments.agent.unwrap_or_else(|| dropgate_runner::default_agent(&arguments.command[0]));
    let mut run = Run::fresh(&agent).attempt(arguments.attempt);
    run.run_id = arguments.run_id.unwrap_or(run.run_id);
    let plan = Plan {
        command: arguments.command,
        run,
        door: arguments.door,
        timeout: arguments.timeout,
        grace: arguments.grace,
        report: arguments.report,
        contract: arguments.contract,
        brief: arguments.brief,
        preflight: arguments.preflight,
        harvest: arguments.harvest,
        exit_rules: arguments.exit_rules,
        runs_dir: RunsDir::new(arguments.runs_dir.path, common.config.as_deref()),
        overrides: common.overrides(),
    };
    Status::Code(dropgate_runner::exit_code(dropgate_runner::run(&plan)))
}

pub fn list_or_flush(common: &Common, arguments: RunsArgs, out: &mut Output) -> Result<Status> {
    let RunsArgs { command, agent, ending, run_id, since, until, limit, local, runs_dir } = arguments;
    let runs_dir = RunsDir::new(runs_dir.path, common.config.as_deref());
    let bus = || anyhow::Ok(Project::built_in(common.config(Scope::DevOrConfigured)?));
    if let Some(RunsCommand::Flush) = command {
        return flush(&runs_dir, &bus()?, out);
    }
    let kept = limit.and_then(|limit| NonZeroUsize::new(limit.max(1)));
    let mut runs = Runs::new(RunFilter { agents: agent, states: ending, run_ids: run_id, since, until, limit: kept });
    if !local
        && let bus = bus()?
        && bus.config.is_given
    {
        match runs.read_bus(&bus.into()) {
            Ok(0) => {}
            Ok(unreadable) => note(&format!("warning: records on the bus that cannot be read: {unreadable}")),
            Err(cause) => note(&format!("warning: only this folder's runs are sure to be listed: {cause}")),
        }
    }
    for problem in runs.read_runs_dir(&runs_dir)? {
        note(&format!("warning: {problem}"));
    }
    let listed = runs.list();
    for run in &listed[listed.len().saturating_sub(limit.unwrap_or(usize::MAX))..] {
        out.result(run, || {
            let attempt = if run.attempt > 1 { format!(", attempt {}", run.attempt) } else { String::new() };
            let began = run.started_at.format("%Y-%m-%d %H:%M:%SZ");
            let reason = &run.reason;
            [format!("{began}  {:<18}  {}  {}{attempt}  {reason}", run.ending.to_string(), run.agent, run.run_id)]
        })?;
    }
    if listed.is_empty() {
        note("no runs match");
    }
    Ok(Status::Success)
}

fn flush(runs_dir: &RunsDir, bus: &Project, out: &mut Output) -> Result<Status> {
    let sent = dropgate_runner::flush(runs_dir, bus)?;
    out.result(&json!({"sent": sent}), || [format!("{} sent", count(sent, "record"))])?;
    if !bus.config.backend.is_durable && sent > 0 {
        note("`dropgate dev` forgets them when it stops, so they also stay on disk for real Kafka");
    }
    Ok(Status::Success)
}

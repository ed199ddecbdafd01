use anyhow::Result;
use dropgate_bus::Project;
use dropgate_config::Scope;
use dropgate_producer::Run;
use dropgate_runner::{Plan, RunFilter, Runs, RunsDir};
use serde_json::json;

use crate::Finding;
use crate::cli::{Common, RunArgs, RunsArgs, RunsCommand};
use crate::output::{Output, count, note};

pub fn run(common: &Common, arguments: RunArgs) -> Finding {
    let RunArgs {
        agent,
        run_id,
        attempt,
        door,
        timeout,
        grace,
        report,
        contract,
        brief,
        preflight,
        harvest,
        exit_table,
        home,
        command,
    } = arguments;
    let agent = agent.unwrap_or_else(|| dropgate_runner::default_agent(&command[0]));
    let mut run = Run::fresh(&agent).attempt(attempt);
    run.run_id = run_id.unwrap_or(run.run_id);
    let (home, overrides) = (RunsDir::new(home.runs_dir, common.config.as_deref()), common.overrides());
    let plan = Plan {
        command,
        run,
        door,
        timeout,
        grace,
        report,
        contract,
        brief,
        preflight,
        harvest,
        exit_table,
        home,
        overrides,
    };
    Finding::Ended(dropgate_runner::exit_code(dropgate_runner::run(&plan)))
}

pub fn list_or_flush(common: &Common, arguments: RunsArgs, out: &mut Output) -> Result<Finding> {
    let RunsArgs { command, agent, ending, run_id, since, until, limit, local, home } = arguments;
    let home = RunsDir::new(home.runs_dir, common.config.as_deref());
    let bus = || anyhow::Ok(Project::built_in(common.config(Scope::DevOrConfigured)?));
    if let Some(RunsCommand::Flush) = command {
        return flush(&home, &bus()?, out);
    }
    let mut runs = Runs::new(RunFilter { agents: agent, states: ending, run_ids: run_id, since, until });
    if !local
        && let bus = bus()?
        && bus.config.is_given
    {
        match runs.read_bus(&bus.into()) {
            Ok(0) => {}
            Ok(unreadable) => note(&format!("warning: records on the bus that cannot be read: {unreadable}")),
            Err(cause) => note(&format!("warning: only this folder's runs are sure to be listed: {cause:#}")),
        }
    }
    runs.read_runs_dir(&home)?.iter().for_each(|problem| note(&format!("warning: {problem}")));
    let listed = runs.list();
    for run in &listed[listed.len().saturating_sub(limit.unwrap_or(usize::MAX))..] {
        out.result(run, || {
            let attempt = if run.attempt > 1 { format!(", attempt {}", run.attempt) } else { String::new() };
            let (began, reason) = (run.started_at.format("%Y-%m-%d %H:%M:%SZ"), &run.reason);
            [format!("{began}  {:<18}  {}  {}{attempt}  {reason}", run.ending.to_string(), run.agent, run.run_id)]
        })?;
    }
    if listed.is_empty() {
        note("no runs match");
    }
    Ok(Finding::AllWell)
}

fn flush(home: &RunsDir, bus: &Project, out: &mut Output) -> Result<Finding> {
    let sent = dropgate_runner::flush(home, bus)?;
    out.result(&json!({"sent": sent}), || [format!("{} sent", count(sent, "record"))])?;
    if !bus.config.backend.is_durable && sent > 0 {
        note("`dropgate dev` forgets them when it stops, so they also stay on disk for real Kafka");
    }
    Ok(Finding::AllWell)
}

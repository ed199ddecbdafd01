//! A run, from its checks to its ending.

use std::ffi::OsString;
use std::io;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, SecondsFormat, Utc};
use dropgate_bus::Project;
use dropgate_config::{Config, Scope};
use dropgate_producer::built_in::{DoorReturn, Ending};
use dropgate_producer::input;
use dropgate_schemas::Contract;

use crate::ending::{Cause, Exit};
use crate::ending_writer::EndingWriter;
use crate::harvest::Harvest;
use crate::heartbeat::Heartbeat;
use crate::publisher::EventPublisher;
use crate::relay::Relay;
use crate::report::ExpectedReport;
use crate::signals::{Cancellation, signal_name};
use crate::supervision::Supervised;
use crate::{Plan, prechecks, program};

/// Runs the command, and writes its ending to the run's folder, the bus and stdout.
pub fn run(plan: &Plan) -> Ending {
    let mut writer = EndingWriter::default();
    let result = try_run(plan, &mut writer).unwrap_or_else(|refusal| {
        if let Some(folder) = writer.folder.take() {
            folder.remove();
        }
        DoorReturn::new(plan.door.clone(), Ending::Refused, format!("{refusal:#}"))
    });
    writer.write(plan, result)
}

/// Any error means that the command was not started, and becomes the reason of the ending `refused`.
fn try_run(plan: &Plan, writer: &mut EndingWriter) -> Result<DoorReturn> {
    let cancellation = Cancellation::catch()?;
    let config = dropgate_bus::load_config(&plan.overrides, Scope::DevOrConfigured)?;
    if config.is_given {
        writer.publisher = Some(EventPublisher::start(Project::built_in(config.clone()), plan.runs_dir.clone()));
    }
    let contract = report_contract(plan, &config)?;
    if let Some(brief) = &plan.brief {
        prechecks::check_brief(brief)?;
    }
    let relay = writer.relay.insert(Relay::start()?);
    prechecks::preflight(plan, relay, &cancellation)?;
    let folder = writer.folder.insert(plan.runs_dir.claim(&plan.run)?);
    if let Some(signal) = cancellation.signal() {
        let reason = format!("the runner got {} before the start", signal_name(signal));
        return Ok(DoorReturn::new(plan.door.clone(), Ending::Cancelled, reason));
    }

    let report = plan.report.as_deref().map(|path| ExpectedReport::new(path, contract, config.limits)).transpose()?;
    let mut heartbeat = Heartbeat::new(plan);
    let mut start_event = heartbeat.next_event();
    let unwritable = || format!("cannot write in {}", plan.runs_dir.path.display());
    folder.mark_started(&start_event.line).with_context(unwritable)?;
    start_event.spool(&plan.runs_dir).with_context(unwritable)?;
    let started = Supervised::start(&plan.command, plan.grace, |command| {
        set_environment(command, plan, report.as_ref(), heartbeat.deadline())?;
        relay.connect(command.env("DROPGATE_RUN_DIR", &folder.path))
    });
    if started.is_err() {
        start_event.unspool();
    }
    let mut command = started.with_context(|| program::cannot_start(&plan.command[0]))?;

    if let Some(publisher) = &writer.publisher {
        publisher.send(start_event);
    }
    let cause = command.wait(plan.timeout, &cancellation, || {
        if let Some(publisher) = &writer.publisher
            && heartbeat.is_due()
        {
            publisher.send(heartbeat.next_event());
        }
    });
    let harvest = Harvest::new(&plan.harvest, &plan.runs_dir.path, &folder.path);
    let result = finish(plan, command, cause, report.as_ref(), harvest);
    Ok(DoorReturn { started_at: Some(heartbeat.started_at), ..result })
}

fn report_contract(plan: &Plan, config: &Config) -> Result<Option<Arc<Contract>>> {
    let Some(name) = &plan.contract else { return Ok(None) };
    let contract = input::contract_named(name, &config.contracts)?;
    ensure!(!contract.retired, "{contract} is retired");
    Ok(Some(contract))
}

fn set_environment(
    command: &mut Command,
    plan: &Plan,
    report: Option<&ExpectedReport>,
    deadline: Option<DateTime<Utc>>,
) -> io::Result<()> {
    let brief = plan.brief.as_deref().map(std::path::absolute).transpose()?;
    let deadline = deadline.map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true));
    // An outer run's values must not show through.
    let mut set_or_remove = |name, value: Option<OsString>| {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    };
    set_or_remove("DROPGATE_REPORT", report.map(|report| report.path.clone().into()));
    set_or_remove("DROPGATE_BRIEF", brief.map(Into::into));
    set_or_remove("DROPGATE_DEADLINE", deadline.map(Into::into));
    command.envs(plan.run.to_env());
    Ok(())
}

/// Stops what is left of the command, decides the ending, and saves partial work.
fn finish(
    plan: &Plan,
    command: Supervised,
    cause: Cause,
    report: Option<&ExpectedReport>,
    mut harvest: Harvest<'_>,
) -> DoorReturn {
    if matches!(cause, Cause::TimedOut(_) | Cause::Cancelled(_)) {
        harvest.save();
    }
    let stopped = command.stop();
    let mut result = DoorReturn::new(plan.door.clone(), cause.ending(&plan.exit_rules), cause.reason());
    if let Some(report) = report {
        add_report(&mut result, plan, report);
    }
    if result.ending != Ending::Complete {
        harvest.save();
    }
    result.rescued = harvest.rescued();
    if let Some(failure) = harvest.failure {
        result.reason += &format!("; {failure}");
    }
    if !stopped.all_are_gone {
        result.reason += "; some of its processes outlived KILL";
    }
    match stopped.exit {
        Some(Exit::Code(code)) => result.exit_code = Some(code),
        Some(Exit::Signal(signal)) => result.signal = Some(signal_name(signal)),
        None => {}
    }
    result
}

/// Any ending names the report if there is one. Only `complete` depends on it.
fn add_report(result: &mut DoorReturn, plan: &Plan, expected: &ExpectedReport) {
    let found = expected.find();
    if result.ending == Ending::Complete {
        if let Err(error) = &found {
            result.ending = Ending::HarvestUnverified;
            result.reason = format!("the report {} {error}", expected.path.display());
        } else if let Some(breach) = expected.breach(&plan.run) {
            result.ending = Ending::ProtocolFailed;
            result.reason = breach.reason;
            result.violations = breach.violations.iter().map(Into::into).collect();
        }
    }
    result.report = found.ok();
}

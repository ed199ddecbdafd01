//! A run, from its checks to its word.

use anyhow::{Context, Result};
use chrono::SecondsFormat;
use dropgate_bus::Project;
use dropgate_config::Scope;
use dropgate_producer::built_in::{DoorReturn, Ending};

use crate::ending_writer::EndingWriter;
use crate::harvest::Harvest;
use crate::heartbeat::Heartbeat;
use crate::publisher::EventPublisher;
use crate::reaper::Exit;
use crate::relay::Relay;
use crate::report::ExpectedReport;
use crate::supervision::{Cancellation, Cause, Supervised, signal_name};
use crate::{Plan, prechecks, program};

/// Writes the ending to every channel, stdout included, and gives its word.
pub fn run(plan: &Plan) -> Ending {
    let mut writer = EndingWriter::default();
    let value = attend(plan, &mut writer).unwrap_or_else(|refusal| {
        writer.folder.take().into_iter().for_each(|folder| folder.remove());
        DoorReturn::new(plan.door.clone(), Ending::Refused, format!("{refusal:#}"))
    });
    writer.write(plan, value)
}

/// An error means that the command was not started.
fn attend(plan: &Plan, writer: &mut EndingWriter) -> Result<DoorReturn> {
    let cancellation = Cancellation::default();
    cancellation.catch()?;
    let config = dropgate_bus::load_config(&plan.overrides, Scope::DevOrConfigured)?;
    writer.publisher =
        config.is_given.then(|| EventPublisher::start(Project::built_in(config.clone()), plan.runs_dir.clone()));
    let contract = prechecks::report_contract(plan, &config)?;
    plan.brief.as_deref().map(prechecks::check_brief).transpose()?;
    let relay = writer.relay.insert(Relay::start()?);
    prechecks::preflight(plan, relay, &cancellation)?;
    let folder = writer.folder.insert(plan.runs_dir.claim(&plan.run)?);
    if let Some(signal) = cancellation.signal() {
        let reason = format!("the runner got {} before the start", signal_name(signal));
        return Ok(DoorReturn::new(plan.door.clone(), Ending::Cancelled, reason));
    }

    let (expected_report, mut heartbeat) =
        (plan.report.as_deref().map(|path| ExpectedReport::new(path, contract)).transpose()?, Heartbeat::new(plan));
    let mut start = heartbeat.event();
    (folder.mark_started(&start.line).and_then(|()| start.spool(&plan.runs_dir)))
        .with_context(|| format!("cannot write in {}", plan.runs_dir.0.display()))?;
    let started = Supervised::start(&plan.command, plan.grace, |command| {
        let optional = [
            (
                "DROPGATE_REPORT",
                expected_report.as_ref().map(|expected_report| expected_report.path.clone().into_os_string()),
            ),
            ("DROPGATE_BRIEF", plan.brief.as_deref().map(std::path::absolute).transpose()?.map(Into::into)),
            (
                "DROPGATE_DEADLINE",
                heartbeat.deadline().map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true).into()),
            ),
        ];
        // An outer run's must not show through.
        for (name, value) in optional {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        relay.connect(command.envs(plan.run.to_env()).env("DROPGATE_RUN_DIR", &folder.path))
    });
    let mut command =
        started.inspect_err(|_| start.unspool()).with_context(|| program::cannot_start(&plan.command[0]))?;
    let announce = |event| writer.publisher.as_ref().map(|publisher| publisher.send(event)).unwrap_or_default();
    announce(start);

    let cause = command.wait(plan.timeout, &cancellation, || heartbeat.due().into_iter().for_each(announce));
    let mut harvest = Harvest::new(&plan.harvest, &plan.runs_dir.0, &folder.path);
    if matches!(cause, Cause::Deadline | Cause::Cancelled(_)) {
        harvest.save();
    }
    let (exit, all_are_gone) = command.stop();
    let mut value = decide(plan, cause, expected_report.as_ref());
    if value.ending != Ending::Complete {
        harvest.save();
    }
    let survivors = (!all_are_gone).then(|| "some of its processes outlived KILL".to_owned());
    for trouble in harvest.failure.iter().chain(&survivors) {
        value.reason += &format!("; {trouble}");
    }
    (value.started_at, value.rescued) = (Some(heartbeat.started_at), harvest.rescued());
    match exit {
        Some(Exit::Code(code)) => value.exit_code = Some(code),
        Some(Exit::Signal(signal)) => value.signal = Some(signal_name(signal)),
        None => {}
    }
    Ok(value)
}

/// The word for a command that was started, once all of its processes are gone.
fn decide(plan: &Plan, cause: Cause, expected_report: Option<&ExpectedReport>) -> DoorReturn {
    let (ending, reason) = match cause {
        Cause::Exited(Exit::Code(code)) => {
            let usual = if code == 0 { Ending::Complete } else { Ending::Failed };
            let listed = plan.exit_table.iter().rfind(|(listed, _)| *listed == code);
            (listed.map_or(usual, |(_, ending)| *ending), format!("the command exited with {code}"))
        }
        Cause::Exited(Exit::Signal(signal)) => {
            (Ending::Killed, format!("the command got {}, which the runner did not send", signal_name(signal)))
        }
        Cause::Deadline => {
            let timeout = humantime::format_duration(plan.timeout.unwrap_or_default());
            (Ending::TimedOut, format!("the command outlasted its {timeout}"))
        }
        Cause::Cancelled(signal) => (Ending::Cancelled, format!("the runner got {}", signal_name(signal))),
        Cause::ReaperDied => (Ending::InfraFailed, "the process that kept the command was killed".into()),
    };
    let (mut value, report) =
        (DoorReturn::new(plan.door.clone(), ending, reason), expected_report.map(ExpectedReport::find));
    if let (Ending::Complete, Some(Err(absence))) = (ending, &report) {
        (value.ending, value.reason) = (Ending::HarvestUnverified, absence.clone());
    } else if ending == Ending::Complete
        && let Some((reason, violations)) =
            expected_report.and_then(|expected_report| expected_report.breach(&plan.run))
    {
        (value.ending, value.reason) = (Ending::ProtocolFailed, reason);
        value.violations = violations.iter().map(Into::into).collect();
    }
    DoorReturn { report: report.and_then(Result::ok), ..value }
}

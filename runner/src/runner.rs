//! A run, from its checks to its word.

use anyhow::{Context, Result};
use chrono::SecondsFormat;
use dropgate_bus::Project;
use dropgate_config::Scope;
use dropgate_producer::built_in::{DoorReturn, Ending};

use crate::courier::EventPublisher;
use crate::harvest::Harvest;
use crate::keeper::Exit;
use crate::pulse::Pulse;
use crate::relay::Relay;
use crate::report::Promise;
use crate::supervision::{Cancellation, Cause, Supervised, signal_name};
use crate::terminal::EndingWriter;
use crate::{Plan, admission, program};

/// Writes the ending to every channel, stdout included, and gives its word.
pub fn run(plan: &Plan) -> Ending {
    let mut terminal = EndingWriter::default();
    let value = attend(plan, &mut terminal).unwrap_or_else(|refusal| {
        terminal.folder.take().into_iter().for_each(|folder| folder.remove());
        DoorReturn::new(plan.door.clone(), Ending::Refused, format!("{refusal:#}"))
    });
    terminal.write(plan, value)
}

/// An error means that the command was not started.
fn attend(plan: &Plan, terminal: &mut EndingWriter) -> Result<DoorReturn> {
    let cancellation = Cancellation::default();
    cancellation.catch()?;
    let config = dropgate_bus::load_config(&plan.overrides, Scope::DevOrConfigured)?;
    terminal.courier =
        config.is_given.then(|| EventPublisher::start(Project::built_in(config.clone()), plan.home.clone()));
    let contract = admission::report_contract(plan, &config)?;
    plan.brief.as_deref().map(admission::check_brief).transpose()?;
    let relay = terminal.relay.insert(Relay::start()?);
    admission::preflight(plan, relay, &cancellation)?;
    let folder = terminal.folder.insert(plan.home.claim(&plan.run)?);
    if let Some(signal) = cancellation.signal() {
        let reason = format!("the runner got {} before the start", signal_name(signal));
        return Ok(DoorReturn::new(plan.door.clone(), Ending::Cancelled, reason));
    }

    let (promise, mut pulse) =
        (plan.report.as_deref().map(|path| Promise::new(path, contract)).transpose()?, Pulse::new(plan));
    let mut start = pulse.notice();
    (folder.mark_started(&start.line).and_then(|()| start.spool(&plan.home)))
        .with_context(|| format!("cannot write in {}", plan.home.0.display()))?;
    let started = Supervised::start(&plan.command, plan.grace, |command| {
        let optional = [
            ("DROPGATE_REPORT", promise.as_ref().map(|promise| promise.path.clone().into_os_string())),
            ("DROPGATE_BRIEF", plan.brief.as_deref().map(std::path::absolute).transpose()?.map(Into::into)),
            (
                "DROPGATE_DEADLINE",
                pulse.deadline().map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true).into()),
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
    let announce = |notice| terminal.courier.as_ref().map(|courier| courier.send(notice)).unwrap_or_default();
    announce(start);

    let cause = command.wait(plan.timeout, &cancellation, || pulse.due().into_iter().for_each(announce));
    let mut harvest = Harvest::new(&plan.harvest, &plan.home.0, &folder.path);
    if matches!(cause, Cause::Deadline | Cause::Cancelled(_)) {
        harvest.save();
    }
    let (exit, all_are_gone) = command.stop();
    let mut value = decide(plan, cause, promise.as_ref());
    if value.ending != Ending::Complete {
        harvest.save();
    }
    let survivors = (!all_are_gone).then(|| "some of its processes outlived KILL".to_owned());
    for trouble in harvest.failure.iter().chain(&survivors) {
        value.reason += &format!("; {trouble}");
    }
    (value.started_at, value.rescued) = (Some(pulse.started_at), harvest.rescued());
    match exit {
        Some(Exit::Code(code)) => value.exit_code = Some(code),
        Some(Exit::Signal(signal)) => value.signal = Some(signal_name(signal)),
        None => {}
    }
    Ok(value)
}

/// The word for a command that was started, once all of its processes are gone.
fn decide(plan: &Plan, cause: Cause, promise: Option<&Promise>) -> DoorReturn {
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
        Cause::KeeperDied => (Ending::InfraFailed, "the process that kept the command was killed".into()),
    };
    let (mut value, report) = (DoorReturn::new(plan.door.clone(), ending, reason), promise.map(Promise::find));
    if let (Ending::Complete, Some(Err(absence))) = (ending, &report) {
        (value.ending, value.reason) = (Ending::HarvestUnverified, absence.clone());
    } else if ending == Ending::Complete
        && let Some((reason, violations)) = promise.and_then(|promise| promise.breach(&plan.run))
    {
        (value.ending, value.reason) = (Ending::ProtocolFailed, reason);
        value.violations = violations.iter().map(Into::into).collect();
    }
    DoorReturn { report: report.and_then(Result::ok), ..value }
}

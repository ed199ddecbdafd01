//! `doctor`.

use anyhow::Result;
use dropgate_config::Scope;
use dropgate_operator::doctor::{Check, Grade, Principals, SINK_WRITERS, acl_commands, examine, topic_commands};

use crate::cli::{Common, DoctorArgs};
use crate::output::{Output, note};
use crate::status::Status;

pub fn run(
    common: &Common,
    DoctorArgs { gate, producer, reader, stage, operator, acls, topics }: DoctorArgs,
    out: &mut Output,
) -> Result<Status> {
    let config = common.config(Scope::Configured)?;
    if topics {
        let commands = topic_commands(&config)?;
        for topic in &commands {
            out.result(topic, || [topic.command.clone()])?;
        }
        if commands.is_empty() {
            note("all topics exist");
        }
        return Ok(Status::Success);
    }
    let principals = Principals { gate, producers: producer, readers: reader, stages: stage, operators: operator };
    let checks = if acls { Vec::new() } else { examine(&*common.project(Scope::Configured)?, &principals) };
    for check in &checks {
        out.result(check, || lines(check))?;
    }
    let is_sink_unprotected = checks.iter().any(|check| check.check == SINK_WRITERS && check.grade == Grade::Failed);
    if is_sink_unprotected {
        out.flush()?;
        note(
            "\nThese give each role what it needs. --gate, --producer, --reader, --stage and --operator name the principals.",
        );
    }
    if acls || is_sink_unprotected {
        for role in acl_commands(&config, &principals) {
            out.result(&role, || [vec![format!("# {}", role.role)], role.commands.clone()].concat())?;
        }
    }
    Ok(Status::success_if(checks.iter().all(|check| check.grade != Grade::Failed)))
}

fn lines(Check { check, route, grade, message, commands }: &Check) -> Vec<String> {
    let grade = match grade {
        Grade::Ok => "ok",
        Grade::Warning => "warning",
        Grade::Failed => "FAILED",
    };
    let subject = route.as_ref().map_or(check.to_string(), |route| format!("{route} {check}"));
    std::iter::once(format!("{grade:<8} {subject}: {message}"))
        .chain(commands.iter().map(|line| format!("           {line}")))
        .collect()
}

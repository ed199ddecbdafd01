use anyhow::Result;
use dropgate_config::Scope;
use dropgate_operator::doctor::{Check, Grade, Principals, acl_commands, examine};
use serde_json::json;

use crate::Finding;
use crate::cli::{Common, DoctorArgs};
use crate::output::{Output, note};

pub fn run(
    common: &Common,
    DoctorArgs { gate, producer, reader, operator, acls }: DoctorArgs,
    out: &mut Output,
) -> Result<Finding> {
    let config = common.config(Scope::Configured)?;

    let principals = Principals { gate, producers: producer, readers: reader, operators: operator };
    let checks = if acls { Vec::new() } else { examine(&*common.project(Scope::Configured)?, &principals) };
    for check in &checks {
        out.result(check, || lines(check))?;
    }
    let is_open = checks.iter().any(|check| check.check == "sink_writers" && check.grade == Grade::Failed);
    if is_open {
        out.flush()?;
        note("\nThese give each role what it needs. --gate, --producer, --reader and --operator name the principals.");
    }
    for (role, commands) in acl_commands(&config, &principals).into_iter().filter(|_| acls || is_open) {
        out.result(&json!({"role": role, "commands": commands}), || {
            [vec![format!("# {role}")], commands.clone()].concat()
        })?;
    }
    Ok(Finding::well_if(checks.iter().all(|check| check.grade != Grade::Failed)))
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

//! `stage`, `stages` and `audit --stage`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use dropgate_bus::Project;
use dropgate_config::Scope;
use dropgate_consumer::StageCounts;
use dropgate_consumer::stage::{Settings, StageOptions};
use dropgate_operator::stages::{
    self, Consumer, ConsumerStatus, Kind, Move, StageAudit, StageDiscrepancy, StageFlaw, Target,
};
use dropgate_producer::Client;
use serde::Serialize;
use serde_json::json;

use super::admin::open_in;
use super::table::aligned;
use crate::cli::{Common, RouteArgs, StageArgs, StageName, StagesArgs, StagesCommand};
use crate::output::{Output, count, note};
use crate::status::Status;

const HEADINGS: [&str; 11] =
    ["name", "kind", "contract", "route", "state", "members", "running", "lag", "oldest", "failures", "letters"];

pub fn serve(common: &Common, arguments: StageArgs, out: &mut Output) -> Result<Status> {
    let project = common.project(Scope::DevOrConfigured)?;
    let contract = project.contracts.find(&arguments.contract)?;
    let client = Client::new(project.clone()).on_route(arguments.route.as_deref());
    let defaults = Settings::default();
    let settings = Settings {
        concurrency: arguments.concurrency.unwrap_or(defaults.concurrency),
        attempts: arguments.attempts.unwrap_or(defaults.attempts),
        timeout: arguments.timeout.unwrap_or(defaults.timeout),
        backoff: arguments.backoff.unwrap_or(defaults.backoff),
        grace: arguments.grace.unwrap_or(defaults.grace),
    };
    let options = StageOptions { settings, id: arguments.id, until_drained: arguments.until_drained };
    let StageCounts { done, failures, set_aside, .. } =
        dropgate_server::run_post_stage(&client, contract, &arguments.name, arguments.post, options)?;
    let totals = json!({"done": done, "failures": failures, "set_aside": set_aside});
    out.result(&totals, || [format!("{} done, {set_aside} set aside", count(done, "drop"))])?;
    Ok(Status::success_if(set_aside == 0 || !arguments.until_drained))
}

pub fn run(common: &Common, arguments: StagesArgs, out: &mut Output) -> Result<Status> {
    let project = common.project(Scope::DevOrConfigured)?;
    match arguments.command {
        None => list(&project, arguments.route.as_deref(), out)?,
        Some(StagesCommand::Reset { stage, to, dry_run }) => reset(&project, &stage, to, dry_run, out)?,
        Some(StagesCommand::Forget(stage)) => {
            let consumer = find(&project, &stage)?;
            stages::forget(&project, &consumer)?;
            out.result(&json!({"forgotten": consumer.group}), || {
                [format!("{} is forgotten; it would start anew", stage.name)]
            })?;
        }
    }
    Ok(Status::Success)
}

fn find(project: &Project, StageName { name, contract, route }: &StageName) -> Result<Consumer> {
    Ok(stages::find(project, name, contract.as_deref(), route.as_deref())?)
}

fn list(project: &Arc<Project>, route: Option<&str>, out: &mut Output) -> Result<()> {
    let route = route.map(|name| project.route(Some(name), None)).transpose()?;
    let statuses = stages::statuses(project, &stages::list(project, route)?)?;
    let rows = Vec::from_iter([HEADINGS.map(String::from).into()].into_iter().chain(statuses.iter().map(cells)));
    let table = aligned(&rows, &[5, 6, 7, 8, 9, 10]);
    for (index, status) in statuses.iter().enumerate() {
        let problems =
            status.heartbeats.iter().filter_map(|own| Some(format!("  {}: {}", own.member, own.problem.as_ref()?)));
        out.result(status, || {
            table[if index == 0 { 0 } else { index + 1 }..index + 2].iter().cloned().chain(problems)
        })?;
    }
    if statuses.is_empty() {
        note("no stage or reader has run here");
    }
    Ok(())
}

fn cells(status: &ConsumerStatus) -> Vec<String> {
    let of_members = |count: fn(&StageCounts) -> u64| match status.kind {
        Kind::Stage => status.heartbeats.iter().map(|own| count(&own.counts)).sum::<u64>().to_string(),
        Kind::Reader => "-".into(),
    };
    let age = status.oldest_waiting.map(|time| Duration::from_secs((Utc::now() - time).num_seconds().max(0) as u64));
    vec![
        status.name.clone(),
        status.kind.to_string(),
        status.contract.clone(),
        status.route.clone(),
        status.state.to_string(),
        status.members.to_string(),
        of_members(|counts| counts.running as u64),
        status.lag.to_string(),
        age.map_or("-".into(), |age| humantime::format_duration(age).to_string()),
        of_members(|counts| counts.failures),
        status.open_letters.to_string(),
    ]
}

fn reset(project: &Project, stage: &StageName, target: Target, is_dry_run: bool, out: &mut Output) -> Result<()> {
    let consumer = find(project, stage)?;
    let moves = stages::reset(project, &consumer, target, is_dry_run)?;
    let (mut skipped, mut repeated) = (0, 0);
    for own @ Move { partition, from, to } in &moves {
        let distance = to - from.unwrap_or(*to);
        skipped += distance.max(0).unsigned_abs();
        repeated += distance.min(0).unsigned_abs();
        let from = from.map_or("(new)".into(), |from| from.to_string());
        out.result(own, || [format!("{}/{partition}: {from} → {to}", consumer.route.sink)])?;
    }
    out.flush()?;
    let will = if is_dry_run { "would" } else { "will" };
    note(&format!("{} {will} skip {} and handle {repeated} again", stage.name, count(skipped, "offset")));
    Ok(())
}

#[derive(Serialize)]
struct Totals<'a> {
    balances: bool,
    #[serde(flatten)]
    audit: &'a StageAudit,
}

pub fn audit(common: &Common, stage: &StageName, out: &mut Output) -> Result<Status> {
    let project = common.project(Scope::DevOrConfigured)?;
    let consumer = find(&project, stage)?;
    let admin = open_in(project, &RouteArgs::masked(Some(consumer.route.name.clone())), Arc::default())?;
    let audit = admin.audit_stage(&consumer)?;
    for discrepancy in &audit.discrepancies {
        out.result(discrepancy, || [describe(discrepancy, &consumer.route.sink)])?;
    }
    out.result(&Totals { balances: audit.balances(), audit: &audit }, || totals(&audit))?;
    Ok(Status::success_if(audit.balances()))
}

fn describe(StageDiscrepancy { flaw, count: number, inputs }: &StageDiscrepancy, sink: &str) -> String {
    let inputs = Vec::from_iter(inputs.iter().map(|input| format!("{sink}/{input}"))).join(", ");
    match flaw {
        StageFlaw::Lost => {
            format!("lost: the results of {}; among those without one are {inputs}", count(*number, "finished input"))
        }
        StageFlaw::Duplicated => format!("duplicated: {inputs} has the results of more than one run"),
        StageFlaw::Incomplete => format!("incomplete: {inputs} has only some of its outputs"),
        StageFlaw::Unmarked => format!("unmarked: {inputs} has a result, and will be handled again"),
    }
}

fn totals(audit: &StageAudit) -> Vec<String> {
    let line = |count: u64, label: &str| format!("{count:>7}  {label}");
    let mut lines = vec![
        line(audit.inputs, "inputs"),
        line(audit.done, &format!("done, with {}", count(audit.outputs, "output"))),
        line(audit.set_aside, "set aside"),
        line(audit.waiting, "waiting"),
    ];
    for (count, label) in [
        (audit.without_output, "of those done gave no output, or were retries"),
        (audit.before_start, "before the place where the stage began"),
        (audit.unverifiable, "finished, with results that may have been deleted"),
    ] {
        if count > 0 {
            lines.push(line(count, label));
        }
    }
    lines.extend(audit.flaws.iter().map(|(flaw, count)| line(*count, &format!("{flaw:?}").to_lowercase())));
    let conclusion = if !audit.balances() {
        "The audit has found discrepancies."
    } else if audit.unverifiable == 0 {
        "Every input is accounted for."
    } else {
        "Every input that can be verified is accounted for."
    };
    lines.push(conclusion.into());
    lines
}

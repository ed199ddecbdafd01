//! `backtest`.

use std::sync::Arc;

use anyhow::Result;
use dropgate_bus::Project;
use dropgate_config::Scope;
use dropgate_operator::{Change, Changes, Content};
use dropgate_schemas::Contracts;
use serde::Serialize;

use super::admin::open_in;
use super::group_table::GroupTable;
use crate::cli::{BacktestArgs, Common};
use crate::output::{Output, note};
use crate::status::Status;

const MAX_SAMPLE_BYTES: usize = 400;

#[derive(Serialize)]
struct Reported<'a> {
    change: &'a str,
    #[serde(flatten)]
    found: &'a Change,
}

pub fn run(common: &Common, arguments: &BacktestArgs, out: &mut Output) -> Result<Status> {
    // The configured folder says what the stored ids mean, and which fields are sensitive.
    let proposed = common.config(Scope::DevOrConfigured)?;
    let current = Common { contracts: None, ..common.clone() }.config(Scope::DevOrConfigured)?;
    let contracts = Contracts::load(&proposed.contracts)?;
    let has_baseline =
        current.contracts.canonicalize().is_ok_and(|own| Some(own) != proposed.contracts.canonicalize().ok());
    let project = Arc::new(Project::open(if has_baseline { current } else { proposed })?);
    let contracts = contracts.iter().chain(Contracts::built_in().iter()).cloned().collect();
    let report = open_in(project.clone(), &arguments.route, Arc::default())?.backtest(
        &contracts,
        has_baseline.then_some(&project.contracts),
        &arguments.period.filter(),
    )?;

    print_changes("newly_refused", "Would newly be refused:", &report.newly_refused, out)?;
    print_changes("now_passing", "Dead letters that would now pass:", &report.now_passing, out)?;
    out.flush()?;
    note(&format!(
        "{} of {} in the sink would be refused; {} of {} open dead letters would pass",
        report.newly_refused.total, report.in_sink, report.now_passing.total, report.open_letters
    ));
    Ok(Status::success_if(report.newly_refused.total == 0))
}

fn print_changes(change: &str, title: &str, changes: &Changes, out: &mut Output) -> Result<()> {
    let table = GroupTable::new(changes.groups.iter().map(|found| &found.group));
    for (index, (found, row)) in changes.groups.iter().zip(table.rows).enumerate() {
        out.result(&Reported { change, found }, || {
            let mut lines = if index == 0 { vec![title.into(), table.heading.clone()] } else { Vec::new() };
            lines.push(row);
            lines.extend(sample_lines(found));
            lines
        })?;
    }
    Ok(())
}

fn sample_lines(found: &Change) -> Vec<String> {
    let mut lines = vec![format!("       {}", found.group.message)];
    for sample in &found.samples {
        let json = if let Some(Content::Record(json)) = &sample.content { json.get() } else { "" };
        let cut = json.floor_char_boundary(MAX_SAMPLE_BYTES);
        let ellipsis = if cut < json.len() { "…" } else { "" };
        lines.push(format!("       {}  {}{ellipsis}", sample.origin, &json[..cut]));
    }
    lines
}

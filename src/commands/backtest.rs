use std::sync::Arc;

use anyhow::Result;
use dropgate_bus::Project;
use dropgate_config::Scope;
use dropgate_operator::{Change, Content};
use dropgate_schemas::Contracts;
use serde::Serialize;

use super::admin::open_in;
use crate::Finding;
use crate::cli::{BacktestArgs, Common};
use crate::output::{Output, note};

#[derive(Serialize)]
struct Reported<'a> {
    change: &'a str,
    #[serde(flatten)]
    found: &'a Change,
}

pub fn run(common: &Common, arguments: &BacktestArgs, out: &mut Output) -> Result<Finding> {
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

    for (change, title, (groups, _)) in [
        ("newly_refused", "Would newly be refused:", &report.newly_refused),
        ("now_passing", "Dead letters that would now pass:", &report.now_passing),
    ] {
        let mut rows =
            std::iter::once(title.to_owned()).chain(super::dlq::table(groups.iter().map(|found| &found.group)));
        for (at, found) in groups.iter().enumerate() {
            out.result(&Reported { change, found }, || {
                rows.by_ref().take(if at == 0 { 3 } else { 1 }).chain(samples(found)).collect::<Vec<_>>()
            })?;
        }
    }
    out.flush()?;
    let ((_, refused), (_, passing)) = (report.newly_refused, report.now_passing);
    note(&format!(
        "{refused} of {} in the sink would be refused; {passing} of {} open dead letters would pass",
        report.in_sink, report.open_letters
    ));
    Ok(Finding::well_if(refused == 0))
}

fn samples(found: &Change) -> impl Iterator<Item = String> {
    const WIDEST: usize = 400;
    let records = found.samples.iter().map(|sample| {
        let json = if let Some(Content::Record(json)) = &sample.content { json.get() } else { "" };
        let cut = json.floor_char_boundary(WIDEST);
        format!("       {}  {}{}", sample.origin, &json[..cut], if cut < json.len() { "…" } else { "" })
    });
    std::iter::once(format!("       {}", found.group.message)).chain(records)
}

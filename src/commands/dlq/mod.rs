mod closing;
mod look;
mod replay;

use anyhow::{Result, ensure};
use dropgate_operator::RouteAdmin;
use dropgate_operator::dlq::{Filter, Group, State};

use super::admin::open;
use crate::Finding;
use crate::cli::{Change, Common, DlqCommand};
use crate::output::{Output, TIME, note};

/// As text, a replay or a discard names no more letters than this of each kind.
const MAX_NAMED: u64 = 20;

pub fn run(common: &Common, command: DlqCommand, out: &mut Output) -> Result<Finding> {
    match command {
        DlqCommand::Summary(selection) => {
            look::summary(&open(common, &selection.route)?, &selection.filter.for_looking([]), out)
        }
        DlqCommand::Ls { selection, limit } => {
            look::list(&open(common, &selection.route)?, &selection.filter.for_looking([]), limit, look::brief, out)
        }
        DlqCommand::Show { letters, selection } => {
            let filter = selection.filter.for_looking(letters);
            ensure!(filter.is_narrowed(), "name a letter by its id, or give a filter; `dropgate dlq ls` lists them");
            look::list(&open(common, &selection.route)?, &filter, None, look::in_full, out)
        }
        DlqCommand::Export(selection) => {
            look::export(&open(common, &selection.route)?, &selection.filter.for_looking([]), out)
        }
        DlqCommand::Replay(arguments) => replay::run(common, &arguments, out),
        DlqCommand::Discard { change, why: Some(why), dry_run: false } => closing::discard(common, &change, &why, out),
        DlqCommand::Discard { change, .. } => closing::discard_dry_run(common, &change, out),
        DlqCommand::Purge(arguments) => closing::purge(common, &arguments, out),
        DlqCommand::SetAside { records, decision } => super::recovery::set_aside(common, &records, &decision, out),
    }
}

fn require_choice(filter: &Filter, change: &Change) -> Result<()> {
    ensure!(
        filter.is_narrowed() || change.all,
        "with no filter this would take every letter; say --all if you mean that"
    );
    Ok(())
}

/// Before anything is done: fails for a mistyped filter, and says which named letters it does not take.
fn check(admin: &RouteAdmin, filter: &Filter) -> Result<()> {
    const SHOWN: usize = 10;
    let passed_over = admin.check_filter(filter)?;
    for (id, state) in passed_over.iter().take(SHOWN) {
        note(&match state {
            None => format!("{id} has been purged"),
            Some(State::Replayed) => format!("{id} has been replayed already"),
            Some(state) => format!("{id} is {state}; --state {state} takes it"),
        });
    }
    if passed_over.len() > SHOWN {
        note(&format!("and {} more that were named are passed over", passed_over.len() - SHOWN));
    }
    Ok(())
}

/// A heading and a row for each group, in columns.
pub fn table<'g>(groups: impl Iterator<Item = &'g Group>) -> Vec<String> {
    const WIDEST: usize = 60;
    let row = |Group { cause, count, first_seen, last_seen, example, .. }: &Group| {
        let or_dash = |text: Option<&str>| {
            text.filter(|text| !text.is_empty()).unwrap_or("-").chars().take(WIDEST).collect::<String>()
        };
        let [first, last] = [first_seen, last_seen].map(|time| time.format(TIME).to_string());
        let reason = cause.reason.map(|code| code.to_string());
        let [contract, reason, rule, path, agent] = [
            cause.contract.as_deref(),
            reason.as_deref(),
            cause.rule.as_deref(),
            Some(&cause.path),
            cause.agent.as_deref(),
        ]
        .map(or_dash);
        [count.to_string(), contract, reason, rule, path, agent, first, last, example.to_string()]
    };
    let heading = ["count", "contract", "reason", "rule", "path", "agent", "first seen", "last seen", "example"]
        .map(String::from);
    let rows: Vec<_> = std::iter::once(heading).chain(groups.map(row)).collect();
    let widths: [usize; 9] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; 9]| {
        let rest: String = row.iter().zip(widths).skip(1).map(|(cell, width)| format!("  {cell:width$}")).collect();
        format!("{:>1$}{2}", row[0], widths[0], rest.trim_end())
    };
    rows.iter().map(line).collect()
}

//! `dlq replay`.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use dropgate_operator::FixError;
use dropgate_operator::dlq::{Difference, Fix, Replay, ReplayEvent};
use dropgate_schemas::Violation;

use super::selection::{MAX_NAMED, checked, require_filter_or_all};
use crate::cli::{Common, ReplayArgs};
use crate::commands::admin::open_stoppable;
use crate::output::{Output, count, note, with_violations};
use crate::status::Status;

fn read_fix(path: &Path, parse: fn(&[u8]) -> Result<Fix, FixError>) -> Result<Fix> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    parse(text.as_bytes()).map_err(|why| anyhow!("{} {why}", path.display()))
}

pub fn run(common: &Common, arguments: &ReplayArgs, out: &mut Output) -> Result<Status> {
    let ReplayArgs { change, dry_run, .. } = arguments;
    let fix = if let Some(path) = &arguments.patch {
        Some(read_fix(path, Fix::patch)?)
    } else if let Some(path) = &arguments.from {
        Some(read_fix(path, Fix::edits)?)
    } else {
        arguments.exec.as_deref().map(Fix::command)
    };
    let mut filter = change.selection.filter.for_change([]);
    if let Some(in_file) = fix.as_ref().and_then(Fix::ids) {
        filter.ids = in_file.filter(|id| filter.ids.is_empty() || filter.ids.contains(id)).cloned().collect();
        anyhow::ensure!(!filter.ids.is_empty(), "the file has none of the letters that --id names");
    }
    if !dry_run {
        require_filter_or_all(&filter, change)?;
    }
    let replay = Replay {
        who: change.who.name(),
        fix,
        as_contract: arguments.as_contract.clone(),
        new_id: arguments.new_id,
        force: arguments.force,
        dry_run: *dry_run,
        rate: arguments.rate,
        ..Replay::default()
    };
    let mut replayed = 0;
    let mut left = 0;
    let admin = open_stoppable(common, &change.selection.route)?;
    let mut on_event = |event: ReplayEvent<'_>| {
        let of_its_kind = if matches!(event, ReplayEvent::Left { .. }) { &mut left } else { &mut replayed };
        *of_its_kind += 1;
        out.result(&event, || if *of_its_kind <= MAX_NAMED { lines(&event) } else { Vec::new() })
    };
    let parts = checked(admin.for_change(&filter)?)?;
    let result = parts.iter().try_for_each(|(admin, filter)| admin.replay(filter, &replay, &mut on_event).map(drop));
    out.flush()?;
    if replayed.max(left) > MAX_NAMED && !out.is_json() {
        note(&format!("(the first {MAX_NAMED} of each kind; --output json shows all)"));
    }
    let would = if *dry_run { "would be " } else { "" };
    if result.is_ok() || replayed > 0 {
        note(&format!("{} {would}replayed, {left} {would}left", count(replayed, "letter")));
    }
    result?;
    Ok(Status::success_if(left == 0))
}

fn lines(event: &ReplayEvent<'_>) -> Vec<String> {
    match event {
        ReplayEvent::Replayed { origin } => vec![format!("{origin}: replayed")],
        ReplayEvent::WouldReplay { origin, diff, violations: [] } => {
            details(format!("{origin}: would pass"), &[], diff)
        }
        ReplayEvent::WouldReplay { origin, diff, violations } => {
            details(format!("{origin}: would be sent, and fail again"), violations, diff)
        }
        ReplayEvent::Left { origin, why, diff, violations } => {
            details(format!("{origin}: left, as {why}"), violations, diff)
        }
    }
}

fn details(heading: String, violations: &[Violation], differences: &[Difference]) -> Vec<String> {
    let mut lines: Vec<String> = with_violations(heading, violations).collect();
    for Difference { path, before, after } in differences {
        if let Some(before) = before {
            lines.push(format!("  - {path} {before}"));
        }
        if let Some(after) = after {
            lines.push(format!("  + {path} {after}"));
        }
    }
    lines
}

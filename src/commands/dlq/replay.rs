use std::path::Path;

use anyhow::{Context, Result, anyhow};
use dropgate_operator::dlq::{Difference, Fix, Replay, ReplayEvent};
use dropgate_schemas::Violation;

use super::MAX_NAMED;
use crate::Finding;
use crate::cli::{Common, ReplayArgs};
use crate::commands::admin::open_stoppable;
use crate::output::{Output, count, note, with_violations};

fn read(path: &Path, parse: fn(&[u8]) -> Result<Fix, String>) -> Result<Fix> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    parse(text.as_bytes()).map_err(|why| anyhow!("{} {why}", path.display()))
}

pub fn run(common: &Common, arguments: &ReplayArgs, out: &mut Output) -> Result<Finding> {
    let ReplayArgs { change, dry_run, .. } = arguments;
    let fix = match (&arguments.patch, &arguments.from, &arguments.exec) {
        (Some(path), ..) => Some(read(path, Fix::patch)?),
        (_, Some(path), _) => Some(read(path, Fix::edits)?),
        (.., command) => command.as_deref().map(Fix::command),
    };
    let mut filter = change.selection.filter.for_change([]);
    if let Some(in_file) = fix.as_ref().and_then(Fix::ids) {
        filter.ids = in_file.filter(|id| filter.ids.is_empty() || filter.ids.contains(id)).cloned().collect();
        anyhow::ensure!(!filter.ids.is_empty(), "the file has none of the letters that --id names");
    }
    if !dry_run {
        super::require_choice(&filter, change)?;
    }
    let (as_contract, force, rate) = (arguments.as_contract.clone(), arguments.force, arguments.rate);
    let replay = Replay { who: change.who.name(), fix, as_contract, force, dry_run: *dry_run, rate };

    let (mut replayed, mut left) = (0, 0);
    let admin = open_stoppable(common, &change.selection.route)?;
    super::check(&admin, &filter)?;
    let ended = admin.replay(&filter, &replay, &mut |event| {
        let kind = if matches!(event, ReplayEvent::Left { .. }) { &mut left } else { &mut replayed };
        *kind += 1;
        out.result(&event, || if *kind <= MAX_NAMED { lines(&event) } else { Vec::new() })
    });
    out.flush()?;
    if replayed.max(left) > MAX_NAMED && !out.is_json() {
        note(&format!("(the first {MAX_NAMED} of each kind; --output json shows all)"));
    }
    let [sent, stay] = if *dry_run { ["would be replayed", "would be left"] } else { ["replayed", "left"] };
    if ended.is_ok() || replayed > 0 {
        note(&format!("{} {sent}, {left} {stay}", count(replayed, "letter")));
    }
    Ok(Finding::well_if(ended?.left == 0))
}

fn lines(event: &ReplayEvent<'_>) -> Vec<String> {
    let (heading, diff, violations): (_, &[Difference], &[Violation]) = match event {
        ReplayEvent::Replayed { origin } => (format!("{origin}: replayed"), &[], &[]),
        ReplayEvent::WouldReplay { origin, diff, violations: [] } => (format!("{origin}: would pass"), diff, &[]),
        ReplayEvent::WouldReplay { origin, diff, violations } => {
            (format!("{origin}: would be sent, and fail again"), diff, violations)
        }
        ReplayEvent::Left { origin, why, diff, violations } => (format!("{origin}: left, as {why}"), diff, violations),
    };
    let changes = diff.iter().flat_map(|Difference { path, before, after }| {
        [("-", before), ("+", after)]
            .into_iter()
            .filter_map(move |(sign, value)| Some(format!("  {sign} {path} {}", value.as_ref()?)))
    });
    with_violations(heading, violations).chain(changes).collect()
}

//! `discard`, `reopen` and `purge`.

use anyhow::Result;
use dropgate_operator::dlq::{Filter, Purge, State};
use serde::Serialize;
use serde_json::json;

use super::selection::{MAX_NAMED, checked, require_filter_or_all};
use crate::cli::{Change, Common, PurgeArgs, RouteArgs};
use crate::commands::admin::{open, open_stoppable};
use crate::output::{Output, count, note};
use crate::status::Status;

pub fn discard(common: &Common, change: &Change, why: &str, out: &mut Output) -> Result<Status> {
    let filter = change.selection.filter.for_change([]);
    require_filter_or_all(&filter, change)?;
    let admin = open_stoppable(common, &change.selection.route)?;
    let mut discarded = 0;
    for (admin, filter) in checked(admin.for_change(&filter)?)? {
        discarded += admin.discard(&filter, &change.who.name(), why)?;
    }
    out.result(&json!({"discarded": discarded}), || [format!("{} discarded", count(discarded, "letter"))])?;
    Ok(Status::Success)
}

pub fn discard_dry_run(common: &Common, change: &Change, out: &mut Output) -> Result<Status> {
    let filter = change.selection.filter.for_change([]);
    let admin = open(common, &change.selection.route)?;
    let mut total = 0;
    for (admin, filter) in checked(admin.for_change(&filter)?)? {
        admin.would_discard(&filter, |origin| {
            total += 1;
            let line = || (total <= MAX_NAMED).then(|| format!("{origin}: would be discarded"));
            out.result(&json!({"result": "would_discard", "origin": origin}), line)
        })?;
    }
    if total > MAX_NAMED && !out.is_json() {
        out.flush()?;
        note(&format!("(the first {MAX_NAMED}; --output json shows all)"));
    }
    out.result(&json!({"would_discard": total}), || [format!("{} would be discarded", count(total, "letter"))])?;
    Ok(Status::Success)
}

pub fn reopen(common: &Common, change: &Change, out: &mut Output) -> Result<Status> {
    let filter = Filter { states: vec![State::Discarded], ..change.selection.filter.for_change([]) };
    require_filter_or_all(&filter, change)?;
    let admin = open_stoppable(common, &change.selection.route)?;
    let mut reopened = 0;
    for (admin, filter) in admin.for_change(&filter)? {
        admin.check_names(&filter)?;
        reopened += admin.reopen(&filter, &change.who.name())?;
    }
    out.result(&json!({"reopened": reopened}), || [format!("{} reopened", count(reopened, "letter"))])?;
    Ok(Status::Success)
}

pub fn purge(common: &Common, arguments: &PurgeArgs, out: &mut Output) -> Result<Status> {
    let admin = open_stoppable(common, &RouteArgs::masked(arguments.route.clone()))?;
    let verb = if arguments.dry_run { "would be purged" } else { "purged" };
    let (mut purged, mut open) = (0, 0);
    for (admin, _) in admin.for_reading(&Filter::default())? {
        let mut partitions = admin.would_purge(arguments.before)?;
        // With nothing to delete, there is no cause to fence another operator.
        if !arguments.dry_run && partitions.iter().any(|purge| purge.purged > 0) {
            partitions = admin.purge(arguments.before, &arguments.who.name())?;
        }
        let topic = admin.letters_topic();
        for purge in partitions.iter().filter(|purge| purge.purged + purge.open > 0) {
            out.result(&PurgeOfTopic { topic, purge }, || purge_lines(topic, purge, verb))?;
            purged += purge.purged;
            open += purge.open;
        }
    }
    if !arguments.dry_run {
        admin.purge_finished_replays(arguments.before)?;
    }
    out.flush()?;
    note(&format!("{} {verb}", count(purged, "letter")));
    Ok(Status::success_if(open == 0))
}

#[derive(Serialize)]
struct PurgeOfTopic<'a> {
    topic: &'a str,
    #[serde(flatten)]
    purge: &'a Purge,
}

fn purge_lines(topic: &str, purge: &Purge, verb: &str) -> Vec<String> {
    let Purge { partition, purged, held_back, open, open_ids } = purge;
    let mut lines = vec![format!("{topic}/{partition}: {purged} {verb}")];
    if *open > 0 {
        lines.push(format!("  {} still open, with {held_back} closed behind:", count(*open, "old letter")));
    }
    lines.extend(open_ids.iter().map(|id| format!("    {id}")));
    if *open > open_ids.len() as u64 {
        lines.push("    …".into());
    }
    lines
}

//! `discard` and `purge`.

use anyhow::Result;
use dropgate_operator::dlq::Purge;
use serde_json::json;

use super::MAX_NAMED;
use crate::Finding;
use crate::cli::{Change, Common, PurgeArgs, RouteArgs};
use crate::commands::admin::{open, open_stoppable};
use crate::output::{Output, count, note};

pub fn discard(common: &Common, change: &Change, why: &str, out: &mut Output) -> Result<Finding> {
    let filter = change.selection.filter.for_change([]);
    super::require_choice(&filter, change)?;
    let admin = open_stoppable(common, &change.selection.route)?;
    super::check(&admin, &filter)?;
    let discarded = admin.discard(&filter, &change.who.name(), why)?;
    out.result(&json!({"discarded": discarded}), || [format!("{} discarded", count(discarded, "letter"))])?;
    Ok(Finding::AllWell)
}

pub fn discard_dry_run(common: &Common, change: &Change, out: &mut Output) -> Result<Finding> {
    let filter = change.selection.filter.for_change([]);
    let admin = open(common, &change.selection.route)?;
    super::check(&admin, &filter)?;
    let mut total = 0;
    admin.would_discard(&filter, |origin| {
        total += 1;
        let line = || (total <= MAX_NAMED).then(|| format!("{origin}: would be discarded"));
        out.result(&json!({"result": "would_discard", "origin": origin}), line)
    })?;
    if total > MAX_NAMED && !out.is_json() {
        out.flush()?;
        note(&format!("(the first {MAX_NAMED}; --output json shows all)"));
    }
    out.result(&json!({"would_discard": total}), || [format!("{} would be discarded", count(total, "letter"))])?;
    Ok(Finding::AllWell)
}

pub fn purge(common: &Common, arguments: &PurgeArgs, out: &mut Output) -> Result<Finding> {
    let admin = open_stoppable(common, &RouteArgs { route: arguments.route.clone(), reveal: false })?;
    let mut partitions = admin.purge(arguments.before, None)?;
    // With nothing to delete, there is no cause to fence another operator.
    if !arguments.dry_run && partitions.iter().any(|purge| purge.purged > 0) {
        partitions = admin.purge(arguments.before, Some(&arguments.who.name()))?;
    }
    let verb = if arguments.dry_run { "would be purged" } else { "purged" };
    for purge in partitions.iter().filter(|purge| purge.purged + purge.open > 0) {
        let Purge { partition, purged, held_back, open, open_ids, .. } = purge;
        out.result(purge, || {
            let ids = open_ids
                .iter()
                .map(|id| format!("    {id}"))
                .chain((*open > open_ids.len() as u64).then(|| "    …".into()));
            let blocked = (*open > 0)
                .then(|| format!("  {} still open, with {held_back} closed behind:", count(*open, "old letter")));
            [format!("{}/{partition}: {purged} {verb}", admin.route.dead)].into_iter().chain(blocked).chain(ids)
        })?;
    }
    out.flush()?;
    note(&format!("{} {verb}", count(partitions.iter().map(|purge| purge.purged).sum(), "letter")));
    Ok(Finding::well_if(partitions.iter().all(|purge| purge.open == 0)))
}

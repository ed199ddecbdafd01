//! `audit`.

use anyhow::Result;
use dropgate_operator::{Audit, Discrepancy, Flaw};
use dropgate_records::Origin;
use serde::Serialize;

use super::admin::open;
use crate::cli::{Common, RouteArgs};
use crate::output::Output;
use crate::status::Status;

#[derive(Serialize)]
struct Totals<'a> {
    balances: bool,
    #[serde(flatten)]
    audit: &'a Audit,
}

pub fn run(common: &Common, route: Option<String>, from: &[Origin], out: &mut Output) -> Result<Status> {
    let admin = open(common, &RouteArgs::masked(route))?;
    let audit = admin.audit_from(from)?;
    for discrepancy in &audit.discrepancies {
        out.result(discrepancy, || [describe(discrepancy)])?;
    }
    let route = admin.route();
    out.result(&Totals { balances: audit.balances(), audit: &audit }, || {
        totals(&audit, &route.staging, route.replay_target())
    })?;
    Ok(Status::success_if(audit.balances()))
}

fn describe(Discrepancy { flaw, origin, at }: &Discrepancy) -> String {
    let origin = origin.as_deref().unwrap_or("");
    let at = at.join(" and ");
    match flaw {
        Flaw::Lost => format!("lost: {origin} is neither in the sink nor among the dead letters"),
        Flaw::Expired => format!("expired: {origin} were deleted, and no gate is known to have judged them"),
        Flaw::Duplicated => format!("duplicated: {origin} is at {at}"),
        Flaw::Altered => format!("altered: {at} is not as {origin} was staged"),
        Flaw::Bypass if origin.is_empty() => format!("bypass: {at} did not come through the gate"),
        Flaw::Bypass => format!("bypass: {at} claims to come from {origin}, where the gate judged nothing"),
        Flaw::IdConflict => format!("id conflict: {at}"),
        Flaw::Unbalanced => format!("unbalanced: {origin}, which this audit had no room to look into"),
    }
}

pub fn totals(audit: &Audit, staging: &str, replays: &str) -> Vec<String> {
    let line = |count: u64, label: &str| format!("{count:>7}  {label}");
    let mut lines = vec![
        line(audit.staged, "staged and judged"),
        line(audit.in_sink, "in the sink"),
        line(audit.dead_letters, "dead letters"),
    ];
    for (count, label) in [
        (audit.truncated, "of them truncated, so their bytes are in staging alone"),
        (audit.duplicates, "retries of a drop in the sink, not forwarded again"),
        (audit.purged, "purged"),
        (audit.compacted, "removed from the sink by compaction"),
        (audit.unjudged, "not judged yet"),
    ] {
        if count > 0 {
            lines.push(line(count, label));
        }
    }
    for (flaw, count) in &audit.flaws {
        let label = if *flaw == Flaw::IdConflict { "id conflicts".into() } else { format!("{flaw:?}").to_lowercase() };
        lines.push(line(*count, &label));
    }
    for (topic, ranges) in [(staging, &audit.unverifiable), (replays, &audit.unverifiable_replays)] {
        for (partition, range) in ranges {
            lines.push(format!(
                "unverifiable: {topic}/{partition}, offsets {} to {}, where records or their copies have expired",
                range.first, range.last
            ));
        }
    }
    let conclusion = if !audit.balances() {
        "The audit has found discrepancies."
    } else if audit.unverifiable.is_empty() && audit.unverifiable_replays.is_empty() {
        "Every record is accounted for."
    } else {
        "Every record that can be verified is accounted for."
    };
    lines.push(conclusion.into());
    lines
}

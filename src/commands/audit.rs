use anyhow::Result;
use dropgate_operator::{Audit, Discrepancy, Flaw};
use dropgate_records::Origin;
use serde::Serialize;

use super::admin::open;
use crate::Finding;
use crate::cli::{Common, RouteArgs};
use crate::output::Output;

#[derive(Serialize)]
struct Totals<'a> {
    balances: bool,
    #[serde(flatten)]
    audit: &'a Audit,
}

pub fn run(common: &Common, route: Option<String>, from: &[Origin], out: &mut Output) -> Result<Finding> {
    let admin = open(common, &RouteArgs { route, reveal: false })?;
    let audit = admin.audit_from(from)?;
    for discrepancy in &audit.discrepancies {
        out.result(discrepancy, || [describe(discrepancy)])?;
    }
    out.result(&Totals { balances: audit.balances(), audit: &audit }, || {
        totals(&audit, &admin.route.staging, admin.route.replay_target())
    })?;
    Ok(Finding::well_if(audit.balances()))
}

fn describe(Discrepancy { flaw, origin, at }: &Discrepancy) -> String {
    let (origin, at) = (origin.as_deref(), at.join(" and "));
    match (flaw, origin.unwrap_or_default()) {
        (Flaw::Lost, origin) => format!("lost: {origin} is neither in the sink nor among the dead letters"),
        (Flaw::Expired, offsets) => {
            format!("expired: {offsets} were deleted, and no gate is known to have judged them")
        }
        (Flaw::Duplicated, origin) => format!("duplicated: {origin} is at {at}"),
        (Flaw::Altered, origin) => format!("altered: {at} is not as {origin} was staged"),
        (Flaw::Bypass, "") => format!("bypass: {at} did not come through the gate"),
        (Flaw::Bypass, origin) => format!("bypass: {at} claims to come from {origin}, where the gate judged nothing"),
        (Flaw::Unbalanced, offsets) => format!("unbalanced: {offsets}, which this audit had no room to look into"),
    }
}

pub fn totals(audit: &Audit, staging: &str, replays: &str) -> Vec<String> {
    let counts = [
        (audit.staged, "staged and judged"),
        (audit.in_sink, "in the sink"),
        (audit.dead_letters, "dead letters"),
        (audit.truncated, "of them truncated, so their bytes are in staging alone"),
        (audit.purged, "purged"),
        (audit.compacted, "removed from the sink by compaction"),
        (audit.unjudged, "not judged yet"),
    ];
    let counts = counts
        .into_iter()
        .enumerate()
        .filter(|(at, (count, _))| *at < 3 || *count > 0)
        .map(|(_, (count, what))| format!("{count:>7}  {what}"));
    let flaws = audit.flaws.iter().map(|(flaw, count)| format!("{count:>7}  {}", format!("{flaw:?}").to_lowercase()));
    let expired = [(staging, &audit.unverifiable), (replays, &audit.unverifiable_replays)];
    let expired = expired.into_iter().flat_map(|(topic, ranges)| ranges.iter().map(move |range| (topic, range)));
    let is_whole = expired.clone().next().is_none();
    let expired = expired.map(|(topic, (partition, range))| {
        format!(
            "unverifiable: {topic}/{partition}, offsets {} to {}, where records or their copies have expired",
            range.first, range.last
        )
    });
    let verdict = match (audit.balances(), is_whole) {
        (true, true) => "The books balance.",
        (true, false) => "The books balance as far as they can be verified.",
        (false, _) => "The books do not balance.",
    };
    counts.chain(flaws).chain(expired).chain([verdict.into()]).collect()
}

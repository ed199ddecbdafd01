//! Proves that every staged record is in the sink or among the dead letters exactly once, with the same bytes.
//!
//! One pass adds up a keyed hash of each record over ranges of offsets, staging's with the opposite sign, so it keeps
//! only a bit for each record. Only ranges that do not come to zero are read again, record by record.

mod balance;
mod compaction;
mod duplicates;
mod position_set;
mod reader;
mod report;
mod snapshot;

use std::collections::{BTreeMap, HashSet};

use dropgate_config::Route;
use dropgate_records::{Origin, RecordView};

use crate::agreement::id_conflicts;
use crate::context::RouteContext;
use crate::{AdminError, RequestError};
use balance::{Balances, Detail, RangeId};
use compaction::CompactedRetries;
use duplicates::DuplicateSearch;
pub(crate) use position_set::PositionSet;
use reader::LaneReader;
use report::Explanation;
pub use report::{Audit, Discrepancy, Flaw};
pub(crate) use snapshot::Position;
use snapshot::{Entry, Side};

/// The most offsets that the second pass looks at.
const MAX_DETAILED_OFFSETS: i64 = 500_000;

pub(crate) fn run(context: &RouteContext, starts: &[Origin]) -> Result<Audit, AdminError> {
    let route = &context.route;
    if let Some(start) = starts.iter().find(|start| !route.reads(&start.topic)) {
        return Err(RequestError::StartNotInStaging { start: start.clone(), route: route.name.clone() }.into());
    }
    if route.observes {
        return Err(RequestError::NothingToAudit { route: route.name.clone() }.into());
    }
    let lanes = route.lanes();
    let mut audit = audit_lane(context, &lanes[0], starts)?;
    for lane in &lanes[1..] {
        audit.add_replays(audit_lane(context, lane, starts)?);
    }
    match id_conflicts(&context.project, route) {
        Ok(conflicts) => {
            for conflict in conflicts {
                audit.add_discrepancy(Discrepancy {
                    flaw: Flaw::IdConflict,
                    origin: None,
                    at: vec![conflict.to_string()],
                });
            }
        }
        // The records can be audited while an external registry is away.
        Err(cause) => tracing::warn!(%cause, "the schema ids were not compared with the route's"),
    }
    audit.discrepancies.sort_by_key(|discrepancy| discrepancy.flaw);
    Ok(audit)
}

/// The result of reading a lane once.
struct FirstPass {
    balances: Balances,
    /// The keyed records that need no copy. They are not in the balances.
    excused: PositionSet,
}

impl FirstPass {
    fn read(
        context: &RouteContext,
        lane: &Route,
        reader: &mut LaneReader<'_>,
        audit: &mut Audit,
    ) -> Result<Self, AdminError> {
        let balances = Balances::for_offsets(reader.snapshot.staged_offsets());
        let mut pass = Self { balances, excused: PositionSet::default() };
        let mut copied = PositionSet::default();
        let mut duplicates = DuplicateSearch::new(context, lane);
        reader.read(audit, |entry, record, snapshot, audit| {
            pass.balances.add(&entry);
            if entry.side != Side::Staging {
                copied.insert(entry.origin);
            } else if record.is_idempotent()
                && !copied.contains(entry.origin)
                && entry.origin.offset >= snapshot.complete_from(entry.origin.partition)
            {
                duplicates.add(entry, record, |entry, explanation| pass.excuse(entry, explanation, audit))?;
            }
            Ok(())
        })?;
        duplicates.search_sink(|entry, explanation| pass.excuse(entry, explanation, audit))?;
        Ok(pass)
    }

    fn excuse(&mut self, staged: Entry, explanation: Explanation, audit: &mut Audit) {
        self.balances.excuse(&staged);
        self.excused.insert(staged.origin);
        audit.add_explained(staged.origin.partition, staged.origin.offset, explanation);
    }
}

fn audit_lane(context: &RouteContext, lane: &Route, starts: &[Origin]) -> Result<Audit, AdminError> {
    let mut reader = LaneReader::open(context, lane, starts)?;
    let mut audit = Audit::default();
    let FirstPass { balances, excused } = FirstPass::read(context, lane, &mut reader, &mut audit)?;

    let snapshot = &reader.snapshot;
    let uneven = balances.uneven_ranges(|partition| snapshot.complete_from(partition));
    let max_detailed = (MAX_DETAILED_OFFSETS / balances.width).max(1) as usize;
    let (detailed, rest) = uneven.split_at(uneven.len().min(max_detailed));
    for range in rest {
        let partition = range.id.partition;
        if range.has_expired_copies || snapshot.is_sink_compacted && range.missing_copies > 0 {
            audit.add_unverifiable(partition, range.offsets.clone(), range.missing_copies as u64);
        } else {
            audit.add_discrepancy(Discrepancy::in_range(
                Flaw::Unbalanced,
                &lane.staging,
                partition,
                range.offsets.clone(),
            ));
        }
    }
    if detailed.is_empty() {
        return Ok(audit);
    }

    let ranges: HashSet<RangeId> = detailed.iter().map(|range| range.id).collect();
    let mut details = BTreeMap::<Position, Detail>::new();
    let mut retries = CompactedRetries::new(reader.snapshot.cut_partitions(), lane.key_window);
    let mut decoder = context.decoder();
    // The first pass has made the counts already.
    reader.read(&mut Audit::default(), |entry, record, snapshot, _| {
        let may_be_compacted = entry.side == Side::Staging && snapshot.is_sink_compacted;
        if may_be_compacted {
            retries.horizon.add(record);
        }
        if !ranges.contains(&balances.range_of(entry.origin)) || excused.contains(entry.origin) {
            return Ok(());
        }
        let detail = details.entry(entry.origin).or_default();
        detail.add(entry);
        if may_be_compacted
            && detail.copies.is_empty()
            && record.is_idempotent()
            && let Some(drop) = decoder.fingerprint(record)?
        {
            retries.add_absent(entry.origin, drop.identity(), record.timestamp());
        }
        Ok(())
    })?;
    if reader.snapshot.is_sink_compacted {
        let absent = details.iter().filter(|(_, detail)| detail.copies.is_empty()).map(|(origin, _)| *origin).collect();
        let compacted = compaction::superseded(context, lane, &absent)?;
        for origin in &compacted {
            details.remove(origin);
            audit.compacted += 1;
        }
        for (origin, explanation) in retries.explain(&compacted) {
            details.remove(&origin);
            audit.add_explained(origin.partition, origin.offset, explanation);
        }
    }
    for (origin, detail) in details {
        match detail.flaw() {
            None => {}
            Some(Flaw::Lost) if origin.offset < reader.snapshot.complete_from(origin.partition) => {
                audit.add_unverifiable(origin.partition, origin.offset..origin.offset + 1, 1);
            }
            Some(flaw) => audit.add_discrepancy(Discrepancy {
                flaw,
                origin: Some(origin.in_topic(&lane.staging)),
                at: detail.copies.iter().map(|copy| reader.snapshot.location(copy.side, copy.at)).collect(),
            }),
        }
    }
    Ok(audit)
}

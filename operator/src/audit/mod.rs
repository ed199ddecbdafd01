//! Proves that every staged record is in the sink or among the dead letters exactly once, with the same bytes.
//!
//! One pass adds up a keyed hash of each record over ranges of offsets, staging's with the opposite sign, so memory does
//! not grow with the topics. Only ranges that do not come to zero are read again, record by record.

mod compaction;
mod report;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};

pub use report::{Audit, Discrepancy, Flaw};
use snapshot::{AuditSnapshot, Entry, Side};

use dropgate_config::Route;
use dropgate_records::Origin;

use crate::{AdminError, RouteAdmin};

const MOST_RANGES: i64 = 1 << 16;
const NARROWEST_RANGE: i64 = 256;
/// How many offsets the second pass looks at.
const MOST_IN_DETAIL: i64 = 500_000;

/// A range's partition and number.
type RangeId = (i32, i64);

#[derive(Clone, Copy, Default, PartialEq)]
struct Balance {
    hashes: u64,
    /// Staged records less their copies.
    records: i64,
}

/// All that was found for one offset.
#[derive(Default)]
struct Detail {
    staged: Option<u64>,
    copies: Vec<Entry>,
}

impl RouteAdmin {
    /// It covers what the gates had judged when it began, so they may go on meanwhile.
    pub fn audit(&self) -> Result<Audit, AdminError> {
        self.audit_from(&[])
    }

    /// The same, leaving out what lies before these offsets.
    pub fn audit_from(&self, starts: &[Origin]) -> Result<Audit, AdminError> {
        if let Some(start) = starts.iter().find(|start| !self.route.reads(&start.topic)) {
            return Err(AdminError::Request(format!(
                "{start} is in no staging topic of the route `{}`",
                self.route.name
            )));
        }
        if self.route.observes {
            return Err(AdminError::Request(format!(
                "the route `{}` only observes, so it has no books",
                self.route.name
            )));
        }
        let lanes = self.route.lanes();
        lanes[1..].iter().try_fold(self.audit_lane(&lanes[0], starts)?, |audit, lane| {
            Ok(audit.with_replays(self.audit_lane(lane, starts)?))
        })
    }

    fn audit_lane(&self, lane: &Route, starts: &[Origin]) -> Result<Audit, AdminError> {
        let (mut books, mut audit) = (AuditSnapshot::open(self, lane, starts)?, Audit::default());
        let width = (books.offsets() / MOST_RANGES).max(NARROWEST_RANGE);
        let mut balances = foldhash::HashMap::<RangeId, Balance>::default();
        books.read(Some(&mut audit), |entry| {
            let (balance, sign) = (
                balances.entry((entry.partition, entry.offset / width)).or_default(),
                if entry.side == Side::Staging { 1 } else { -1 },
            );
            *balance = Balance {
                hashes: balance.hashes.wrapping_add(entry.hash.wrapping_mul(sign as u64)),
                records: balance.records + sign,
            };
        })?;

        // Where copies have expired, a shortfall is to be expected. The other ranges come first.
        let is_expired = |(partition, number): RangeId, balance: &Balance| {
            balance.records > 0 && (number + 1) * width <= books.complete_from(partition)
        };
        let mut uneven: Vec<_> = balances.into_iter().filter(|(_, balance)| *balance != Balance::default()).collect();
        uneven.sort_by_key(|(range, balance)| (is_expired(*range, balance), *range));
        let (detailed, rest) = uneven.split_at(uneven.len().min((MOST_IN_DETAIL / width).max(1) as usize));
        for ((partition, number), balance) in rest {
            let offsets = number * width..(number + 1) * width;
            match is_expired((*partition, *number), balance) || books.is_sink_compacted && balance.records > 0 {
                true => audit.cannot_verify(*partition, offsets, balance.records as u64),
                false => audit.found(Discrepancy::in_range(Flaw::Unbalanced, &lane.staging, *partition, offsets)),
            }
        }
        if !detailed.is_empty() {
            let (ranges, mut details) =
                (BTreeSet::from_iter(detailed.iter().map(|(range, _)| *range)), BTreeMap::<_, Detail>::new());
            books.read(None, |entry| {
                if ranges.contains(&(entry.partition, entry.offset / width)) {
                    let detail = details.entry((entry.partition, entry.offset)).or_default();
                    match entry.side {
                        Side::Staging => detail.staged = Some(entry.hash),
                        // Two are enough to tell, however many there are.
                        _ => detail.copies.extend((detail.copies.len() < 2).then_some(entry)),
                    }
                }
            })?;
            if books.is_sink_compacted {
                let absent = details.iter().filter(|(_, detail)| detail.copies.is_empty()).map(|(at, _)| *at).collect();
                for position in compaction::superseded(self, lane, &absent)? {
                    details.remove(&position);
                    audit.compacted += 1;
                }
            }
            details
                .into_iter()
                .for_each(|((partition, offset), detail)| self.explain(partition, offset, detail, &books, &mut audit));
        }
        Ok(audit.sorted())
    }

    fn explain(
        &self,
        partition: i32,
        offset: i64,
        Detail { staged, copies }: Detail,
        books: &AuditSnapshot<'_>,
        audit: &mut Audit,
    ) {
        let flaw = match (staged, &copies[..]) {
            (Some(_), []) if offset < books.complete_from(partition) => {
                return audit.cannot_verify(partition, offset..offset + 1, 1);
            }
            (Some(_), []) => Flaw::Lost,
            (Some(hash), [copy]) if copy.hash == hash => return,
            (Some(_), [_]) => Flaw::Altered,
            (Some(_), _) => Flaw::Duplicated,
            (None, _) => Flaw::Bypass,
        };
        let origin = format!("{}/{partition}/{offset}", books.route.staging);
        audit.found(Discrepancy {
            flaw,
            origin: Some(origin),
            at: copies.iter().map(|copy| books.place_of(copy)).collect(),
        });
    }
}

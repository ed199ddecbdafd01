//! Reading what the sink and the dead letters tell of partitions whose offsets are gone.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use dropgate_bus::{BusError, Extent, Scan, ScanRange, judged_until};
use dropgate_records::{Origin, RecordView};
use foldhash::quality::FixedState;

use super::lane::Lane;
use super::slot::Heartbeat;
use crate::core::{History, LastCopy};

/// What a copy has kept of its staged record. A part that it has lost is `None`.
struct Fingerprint {
    origin: Origin,
    staged_at: Option<i64>,
    content_hash: Option<u64>,
}

fn content_hash(record: &impl RecordView) -> u64 {
    FixedState::default().hash_one((record.key(), record.value()))
}

impl Fingerprint {
    fn of(origin: Origin, copy: &impl RecordView) -> Self {
        let refusal = copy.refusal();
        let staged_at = match &refusal {
            Some(refusal) => Some(refusal.staged_at.timestamp_millis()),
            None => copy.broker_timestamp().is_none().then(|| copy.timestamp()),
        };
        let is_truncated = refusal.is_some_and(|refusal| refusal.truncated);
        Self {
            origin,
            // A timestamp of 0 is not copied exactly.
            staged_at: staged_at.filter(|time| *time > 1),
            content_hash: (!is_truncated).then(|| content_hash(copy)),
        }
    }

    fn matches(&self, staged: &impl RecordView) -> bool {
        self.staged_at.is_none_or(|time| time == staged.timestamp())
            && self.content_hash.is_none_or(|hash| hash == content_hash(staged))
    }
}

/// The history of each of these staging partitions.
pub(super) fn read(
    lane: &Lane,
    heartbeat: Heartbeat<'_>,
    partitions: &[i32],
    with_observed: bool,
) -> Result<Vec<History>, BusError> {
    let config = &lane.shared.config;
    let route = &lane.route;
    let (mut copies, sink) = last_copies(lane, heartbeat, &route.sink, |number| partitions.contains(&number))?;
    // The dead-letter partition that a record went to depends on how many there were at the time.
    let (letters, _) = last_copies(lane, heartbeat, &route.dead, |_| true)?;
    copies.extend(letters);
    let observed = if with_observed { judged_until(config, &route.observer())? } else { Vec::new() };
    let mut histories = Vec::new();
    for &partition in partitions {
        let mut history = History {
            last_copies: Vec::new(),
            sink: sink.get(&partition).cloned().unwrap_or_default(),
            observed: observed.get(partition as usize).copied().flatten(),
        };
        for copy in copies.iter().filter(|copy| copy.origin.partition == partition) {
            heartbeat.beat()?;
            let matches_staging = Scan::fetch_one(config, &copy.origin)?.is_some_and(|staged| copy.matches(&staged));
            history.last_copies.push(LastCopy { offset: copy.origin.offset, matches_staging });
        }
        histories.push(history);
    }
    Ok(histories)
}

/// The last copy from each staging partition in each chosen partition of `topic`, and the offsets that those hold.
fn last_copies(
    lane: &Lane,
    heartbeat: Heartbeat<'_>,
    topic: &str,
    is_chosen: impl Fn(i32) -> bool,
) -> Result<(Vec<Fingerprint>, Extent), BusError> {
    let choose = |count: usize| (0..count as i32).filter(|number| is_chosen(*number)).collect();
    let mut scan = Scan::open_partitions(&lane.shared.config, topic, ScanRange::Stored, choose)?;
    let mut last = BTreeMap::new();
    while let Some(record) = scan.next_stored()? {
        heartbeat.beat()?;
        if let Some(origin) = record.origin().filter(|origin| origin.topic == lane.route.staging) {
            last.insert((origin.partition, record.partition()), Fingerprint::of(origin, &record));
        }
    }
    Ok((last.into_values().collect(), scan.stored.clone()))
}

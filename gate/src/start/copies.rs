//! What the sink and the dead letters tell of partitions whose offsets are gone.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use dropgate_bus::{BusError, Record, Scan, ScanRange, now_millis};
use dropgate_records::RecordView;
use dropgate_records::{CopiesFrom, Origin};
use foldhash::quality::FixedState;

use super::choice::Known;
use crate::lane::{Lane, Pulse};

/// The last copy of a staging partition's records in one partition of the sink or the dead letters.
struct LastCopy {
    origin: Origin,
    /// `None` where the copy has lost it.
    staged_at: Option<i64>,
    content: Option<u64>,
}

fn content(record: &Record) -> u64 {
    FixedState::default().hash_one((record.key(), record.value()))
}

impl LastCopy {
    fn of(origin: Origin, copy: &Record) -> Self {
        let refusal = copy.refusal();
        let staged_at = match &refusal {
            Some(refusal) => Some(refusal.staged_at.timestamp_millis()),
            None => copy.broker_timestamp().is_none().then(|| copy.timestamp()),
        };
        let is_truncated = refusal.is_some_and(|refusal| refusal.truncated);
        // A time of 0 is not copied exactly.
        Self { origin, staged_at: staged_at.filter(|time| *time > 1), content: (!is_truncated).then(|| content(copy)) }
    }

    fn is_copy_of(&self, staged: &Record) -> bool {
        self.staged_at.is_none_or(|time| time == staged.timestamp())
            && self.content.is_none_or(|hash| hash == content(staged))
    }
}

/// Fills in what was forwarded. Gives, by partition, where copies would begin if it started anew.
pub(super) fn examine(lane: &Lane, pulse: &Pulse, open: &mut [Known]) -> Result<BTreeMap<i32, CopiesFrom>, BusError> {
    let (config, route) = (&lane.shared.config, &lane.route);
    let partitions = Vec::from_iter(open.iter().map(|known| known.partition));
    let mut last = BTreeMap::new();
    let mut sink = BTreeMap::new();
    for topic in [&route.sink, &route.dead] {
        // Which dead-letter partition a record went to depends on how many there were at the time.
        let choose = |count: usize| {
            (0..count as i32).filter(|partition| *topic == route.dead || partitions.contains(partition)).collect()
        };
        let mut scan = Scan::open_partitions(config, topic, ScanRange::Stored, choose)?;
        while let Some(record) = scan.next_stored()? {
            pulse.beat()?;
            if let Some(origin) = record.origin().filter(|origin| origin.topic == route.staging) {
                last.insert((origin.partition, topic, record.partition()), LastCopy::of(origin, &record));
            }
        }
        if *topic == route.sink {
            sink = scan.stored.clone();
        }
    }
    let mut next_copies = BTreeMap::new();
    for known in open {
        let stored = sink.remove(&known.partition).unwrap_or_default();
        known.is_sink_trimmed = stored.start > 0;
        next_copies.insert(known.partition, CopiesFrom { sink_offset: stored.end, letter_time: now_millis() });
        let mut has_foreign_copy = false;
        for copy in last.values().filter(|copy| copy.origin.partition == known.partition) {
            pulse.beat()?;
            // Offsets belong to one topic, so a copy counts only if staging has that very record, or has deleted it.
            let has_expired = copy.origin.offset < known.low;
            if has_expired || Scan::fetch_one(config, &copy.origin)?.is_some_and(|staged| copy.is_copy_of(&staged)) {
                known.forwarded = known.forwarded.max(Some(copy.origin.offset));
            } else {
                has_foreign_copy = true;
            }
        }
        known.is_replaced |= has_foreign_copy && known.forwarded.is_none();
    }
    Ok(next_copies)
}

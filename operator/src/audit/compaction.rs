//! Tells the records that a compacted sink has removed from those that are lost.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use dropgate_bus::Record;
use dropgate_config::Route;
use dropgate_records::RecordView;
use foldhash::HashMap;

use crate::{AdminError, RouteAdmin};

/// A staging partition and an offset in it.
pub(super) type Position = (i32, i64);

/// Those of the staged records without a copy that are a tombstone, or whose key has a later record.
pub(super) fn superseded(
    admin: &RouteAdmin,
    lane: &Route,
    absent: &BTreeSet<Position>,
) -> Result<BTreeSet<Position>, AdminError> {
    let hasher = RandomState::new();
    let key_of = |record: &Record| Some((record.partition(), hasher.hash_one(record.key()?)));
    // By partition and key: the offsets that are still unexplained, in order.
    let mut unexplained = HashMap::<(i32, u64), Vec<i64>>::default();
    let mut explained = BTreeSet::new();
    let mut explain_before = |offsets: &mut Vec<i64>, partition: i32, end: i64| {
        let count = offsets.partition_point(|offset| *offset < end);
        explained.extend(offsets.drain(..count).map(|offset| (partition, offset)));
    };
    let mut from_first = BTreeMap::new();
    for (partition, offset) in absent {
        from_first.entry(*partition).or_insert(*offset..i64::MAX);
    }
    let mut staging = admin.pass_within(&lane.staging, Some(&from_first))?;
    while let Some(record) = staging.next()? {
        let Some(key) = key_of(&record) else { continue };
        if absent.contains(&(record.partition(), record.offset())) {
            unexplained.entry(key).or_default().push(record.offset());
        }
        // The sink removes a tombstone too, after a while.
        if lane.forward_tombstones
            && record.value().is_none()
            && let Some(offsets) = unexplained.get_mut(&key)
        {
            explain_before(offsets, record.partition(), record.offset() + 1);
        }
    }
    let mut sink = admin.pass(&lane.sink)?;
    while let Some(record) = sink.next()? {
        if let Some(offsets) = key_of(&record).and_then(|key| unexplained.get_mut(&key)) {
            // Another lane's record has no place among these offsets.
            let own = record.origin().filter(|origin| origin.topic == lane.staging);
            explain_before(offsets, record.partition(), own.map_or(i64::MAX, |origin| origin.offset));
        }
    }
    Ok(explained)
}

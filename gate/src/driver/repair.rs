//! The calls to Kafka with which a takeover repairs what a lost transaction marker leaves behind.

use std::collections::BTreeMap;
use std::time::Duration;

use dropgate_bus::{BusError, GroupConsumer, Scan, TransactionalProducer, await_transactions_on};
use dropgate_config::TopicRole;
use dropgate_records::{CopiesFrom, RecordView};

use super::lane::Lane;
use super::offsets::{settled_offsets, with_metadata};
use super::slot::Heartbeat;
use crate::core::{NotedOffset, Topology};

/// The time for which a transaction may stay open in a destination before it counts as hanging.
const OPEN_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(5);
/// The number of offsets that a backward search reads first.
const FIRST_SEARCH_WIDTH: i64 = 1 << 16;

pub(super) fn find_unsettled(
    lane: &Lane,
    heartbeat: Heartbeat<'_>,
    consumer: &GroupConsumer,
) -> Result<Vec<(i32, Option<NotedOffset>)>, BusError> {
    let mut unsettled = Vec::new();
    for (partition, settled) in (0..).zip(settled_offsets(lane)?) {
        heartbeat.beat()?;
        if !consumer.is_settled(partition) {
            unsettled.push((partition, settled));
        }
    }
    Ok(unsettled)
}

/// The session's own producer is fenced after this.
pub(super) fn write_abort_markers(
    lane: &Lane,
    topology: &Topology,
    transactional_id: &str,
    consumer: &GroupConsumer,
    dummy_offset: &NotedOffset,
) -> Result<(), BusError> {
    let route = &lane.route;
    let Some(destinations) = &topology.destinations else { return Ok(()) };
    let mut topics = vec![
        (route.sink.as_str(), destinations.sink.layout.partitions()),
        (&route.dead, destinations.dead.layout.partitions()),
        (&route.verdicts, destinations.verdicts.layout.partitions()),
    ];
    if destinations.keys.is_some() {
        // Only its first partition, the log, is written in transactions.
        topics.push((&route.keys, 1));
    }
    let offsets = with_metadata(std::slice::from_ref(dummy_offset));
    TransactionalProducer::write_abort_markers(&lane.shared.config, transactional_id, &topics, consumer, &offsets)
}

/// The offsets of a staging partition, from `start` on, whose records are in the sink or among the dead letters.
pub(super) fn find_copies(
    lane: &Lane,
    heartbeat: Heartbeat<'_>,
    topology: &Topology,
    partition: i32,
    start: i64,
    copies_from: Option<CopiesFrom>,
) -> Result<BTreeMap<i64, TopicRole>, BusError> {
    let config = &lane.shared.config;
    let route = &lane.route;
    let mut copied = BTreeMap::new();
    let Some(destinations) = &topology.destinations else { return Ok(copied) };
    let dead_partition = destinations.dead_partition(partition);
    for (role, topic, number) in
        [(TopicRole::Sink, &route.sink, partition), (TopicRole::Dead, &route.dead, dead_partition)]
    {
        heartbeat.beat()?;
        await_transactions_on(config, topic, |found| *found == number, OPEN_TRANSACTION_TIMEOUT)?;
        let mut unread = Scan::extent(config, topic)?.remove(&number).unwrap_or_default();
        let mut width = FIRST_SEARCH_WIDTH;
        // It reads backwards, until a copy from before the start shows.
        while !unread.is_empty() {
            let range = (unread.end - width).max(unread.start)..unread.end;
            unread.end = range.start;
            width *= 4;
            let mut scan = Scan::open_ranges(config, topic, &[(number, range)].into())?;
            while let Some(record) = scan.next_stored()? {
                heartbeat.beat()?;
                let origin = record.origin().filter(|from| from.topic == route.staging && from.partition == partition);
                let Some(origin) = origin else { continue };
                let is_current = copies_from.is_none_or(|from| from.includes(&record, role == TopicRole::Dead));
                if is_current && origin.offset >= start {
                    copied.insert(origin.offset, role);
                } else {
                    unread.end = unread.start;
                }
            }
        }
    }
    Ok(copied)
}

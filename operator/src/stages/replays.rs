//! The replayed letters in a route's requeued topic: which still wait, and deleting those that are finished.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use chrono::{DateTime, Utc};
use dropgate_bus::{Admin, BusError, Scan, ScanRange};
use dropgate_config::{Config, Route};
use dropgate_consumer::stage::{StoredHeartbeat, read_heartbeats, requeued_progress, requeued_start};
use dropgate_records::stage::{Checkpoint, LogProgress, Requeue};
use dropgate_records::{RecordView, TopicId};

use super::{Consumer, checkpoints};

/// A route's requeued topic as it is now.
pub(super) struct RequeuedTopic {
    id: Option<TopicId>,
    stored: Range<i64>,
}

impl RequeuedTopic {
    pub fn read(config: &Config, route: &Route) -> Result<Self, BusError> {
        let (id, mut extent) = Scan::identified_extent(config, &route.stage_topics.requeued)?;
        Ok(Self { id, stored: extent.remove(&0).unwrap_or_default() })
    }
}

/// The place where a group would go on in the requeued topic, for each partition of the sink that has one.
pub(super) struct ReplayProgress(HashMap<i32, LogProgress>);

impl ReplayProgress {
    /// `checkpoints` are by partition. They must be read before `topic`, or they may lie beyond its end.
    pub fn new(checkpoints: &[Option<Checkpoint>], heartbeats: &[StoredHeartbeat], topic: &RequeuedTopic) -> Self {
        let known = (0..).zip(checkpoints).filter_map(|(partition, checkpoint)| {
            let progress = requeued_progress(checkpoint.as_ref(), heartbeats, partition)?;
            Some((partition, requeued_start(Some(&progress), topic.id, &topic.stored)))
        });
        Self(known.collect())
    }

    /// Whether the group has yet to finish the replay at `offset`.
    pub fn is_waiting(&self, replay: &Requeue, offset: i64) -> bool {
        self.0.get(&replay.input.partition).is_some_and(|progress| progress.is_unfinished(offset))
    }
}

#[derive(Default)]
pub(super) struct Waiting {
    pub count: i64,
    /// The time of the first replay, in milliseconds.
    pub oldest: Option<i64>,
}

/// False for a group that has never had a letter. Its route may lack the topic.
pub(super) fn may_have_had_any(consumer: &Consumer, checkpoints: &[Option<Checkpoint>]) -> bool {
    !consumer.heartbeats.is_empty() || checkpoints.iter().flatten().any(|checkpoint| checkpoint.requeued.is_some())
}

pub(super) fn waiting(
    config: &Config,
    consumer: &Consumer,
    checkpoints: &[Option<Checkpoint>],
    topic: &RequeuedTopic,
) -> Result<Waiting, BusError> {
    let mut waiting = Waiting::default();
    let progress = ReplayProgress::new(checkpoints, &consumer.heartbeats, topic);
    let first = progress.0.values().map(LogProgress::first_unfinished).min();
    let Some(first) = first.filter(|first| *first < topic.stored.end) else { return Ok(waiting) };
    let unfinished = BTreeMap::from([(0, first..topic.stored.end)]);
    let mut scan = Scan::open_ranges(config, &consumer.route.stage_topics.requeued, &unfinished)?;
    while let Some(record) = scan.next_stored()? {
        if let Some(replay) = Requeue::of(&record).filter(|replay| replay.group == consumer.group)
            && progress.is_waiting(&replay, record.offset())
        {
            waiting.count += 1;
            waiting.oldest.get_or_insert(record.timestamp());
        }
    }
    Ok(waiting)
}

/// Deletes the replays that were made before a time, up to the first that still waits.
pub(crate) fn purge(config: &Config, route: &Route, before: DateTime<Utc>) -> Result<(), BusError> {
    let topic = &route.stage_topics.requeued;
    let mut all_heartbeats = read_heartbeats(config, route)?;
    let mut progress_of = |group: &str| {
        let heartbeats = Vec::from_iter(all_heartbeats.extract_if(.., |stored| stored.heartbeat.group == group));
        let checkpoints = checkpoints(config, group, &route.sink)?;
        Ok::<_, BusError>(ReplayProgress::new(&checkpoints, &heartbeats, &RequeuedTopic::read(config, route)?))
    };
    let mut by_group = HashMap::new();
    let mut first_kept = None;
    let mut scan = Scan::open(config, topic, ScanRange::Stored)?;
    while let Some(record) = scan.next_stored()?.filter(|record| record.timestamp() < before.timestamp_millis()) {
        if let Some(replay) = Requeue::of(&record) {
            if !by_group.contains_key(&replay.group) {
                by_group.insert(replay.group.clone(), progress_of(&replay.group)?);
            }
            if by_group[&replay.group].is_waiting(&replay, record.offset()) {
                break;
            }
        }
        first_kept = Some(record.offset() + 1);
    }
    first_kept.map_or(Ok(()), |offset| Admin::connect(config)?.delete_before(topic, [(0, offset)]))
}

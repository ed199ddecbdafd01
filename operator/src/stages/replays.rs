//! The replayed letters in a route's requeued topic: which still wait, and deleting those that are finished.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use dropgate_bus::{Admin, BusError, Project, Scan, ScanRange};
use dropgate_config::{Config, Route};
use dropgate_records::stage::{Checkpoint, Requeue};
use dropgate_records::{RecordView, TopicId};

use super::{Consumer, checkpoints};

#[derive(Default)]
pub(super) struct Waiting {
    pub count: i64,
    /// The time of the first replay, in milliseconds.
    pub oldest: Option<i64>,
}

/// Whether a group has yet to finish the replay at `offset`, whose input was in this partition of the sink.
fn is_waiting(checkpoints: &[Option<Checkpoint>], topic_id: Option<TopicId>, partition: i32, offset: i64) -> bool {
    let checkpoint = checkpoints.get(partition as usize).and_then(Option::as_ref);
    let progress = checkpoint.and_then(|checkpoint| checkpoint.requeued.as_ref());
    progress.is_some_and(|progress| TopicId::differ(progress.topic_id, topic_id) || progress.log.is_unfinished(offset))
}

pub(super) fn waiting(
    project: &Project,
    consumer: &Consumer,
    checkpoints: &[Option<Checkpoint>],
) -> Result<Waiting, BusError> {
    let mut waiting = Waiting::default();
    let progress = Vec::from_iter(checkpoints.iter().flatten().filter_map(|checkpoint| checkpoint.requeued.as_ref()));
    if progress.is_empty() {
        return Ok(waiting);
    }
    let topic = &consumer.route.stage_topics.requeued;
    let (topic_id, _) = Scan::identified_extent(&project.config, topic)?;
    let firsts = progress
        .iter()
        .map(|progress| if TopicId::differ(progress.topic_id, topic_id) { 0 } else { progress.log.first_unfinished() });
    let unfinished = BTreeMap::from([(0, firsts.min().unwrap_or(0)..i64::MAX)]);
    let mut scan = Scan::open_ranges(&project.config, topic, &unfinished)?;
    while let Some(record) = scan.next_stored()? {
        if let Some(Requeue { input, .. }) = Requeue::of(&record).filter(|requeue| requeue.group == consumer.group)
            && is_waiting(checkpoints, topic_id, input.partition, record.offset())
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
    let (topic_id, _) = Scan::identified_extent(config, topic)?;
    let mut by_group = HashMap::new();
    let mut first_kept = None;
    let mut scan = Scan::open(config, topic, ScanRange::Stored)?;
    while let Some(record) = scan.next_stored()?.filter(|record| record.timestamp() < before.timestamp_millis()) {
        if let Some(Requeue { group, input, .. }) = Requeue::of(&record) {
            if !by_group.contains_key(&group) {
                by_group.insert(group.clone(), checkpoints(config, &group, &route.sink)?);
            }
            if is_waiting(&by_group[&group], topic_id, input.partition, record.offset()) {
                break;
            }
        }
        first_kept = Some(record.offset() + 1);
    }
    first_kept.map_or(Ok(()), |offset| Admin::connect(config)?.delete_before(topic, [(0, offset)]))
}

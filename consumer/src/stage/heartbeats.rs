//! Reading and erasing the heartbeats in a route's stages topic.

use std::collections::BTreeMap;

use dropgate_bus::{BusError, Detached, ProducerRecord, Scan, ScanRange, Sender, TopicSettings};
use dropgate_config::{Config, Route};
use dropgate_records::RecordView;
use dropgate_records::stage::{Checkpoint, Heartbeat, LogProgress, RequeuedProgress};

#[derive(Clone, Debug)]
pub struct StoredHeartbeat {
    pub heartbeat: Heartbeat,
    /// The broker's time in milliseconds.
    pub at: i64,
}

/// The last heartbeat of each member, whether or not it still runs.
pub fn read_heartbeats(config: &Config, route: &Route) -> Result<Vec<StoredHeartbeat>, BusError> {
    let mut scan = Scan::open(config, &route.stage_topics.stages, ScanRange::Stored)?;
    let mut latest = BTreeMap::new();
    while let Some(record) = scan.next_stored()? {
        let key = record.key().unwrap_or_default().to_vec();
        match record.value() {
            Some(value) => latest.insert(key, (value.to_vec(), record.timestamp())),
            None => latest.remove(&key),
        };
    }
    let parse = |(value, at): (Vec<u8>, i64)| Some(StoredHeartbeat { heartbeat: Heartbeat::parse(&value)?, at });
    Ok(latest.into_values().filter_map(parse).collect())
}

/// A stage's progress through the replays for one partition of the sink.
///
/// The last heartbeat stands in for a checkpoint that has expired, or that another tool has replaced with a bare offset.
pub fn requeued_progress(
    checkpoint: Option<&Checkpoint>,
    own: &[StoredHeartbeat],
    partition: i32,
) -> Option<RequeuedProgress> {
    if let Some(committed) = checkpoint.and_then(|checkpoint| checkpoint.requeued.as_ref()) {
        return Some(committed.clone());
    }
    let owners = own.iter().filter(|stored| stored.heartbeat.partitions.contains(&partition));
    let offset = owners.max_by_key(|stored| stored.at)?.heartbeat.requeued?;
    Some(RequeuedProgress { topic_id: None, log: LogProgress::at(offset) })
}

pub fn erase_heartbeats<'h>(
    config: &Config,
    route: &Route,
    heartbeats: impl Iterator<Item = &'h StoredHeartbeat>,
) -> Result<(), BusError> {
    let keys = Vec::from_iter(heartbeats.map(|stored| stored.heartbeat.key()));
    if keys.is_empty() {
        return Ok(());
    }
    let topic = &route.stage_topics.stages;
    let tombstones = Vec::from_iter(keys.iter().map(|key| ProducerRecord {
        topic,
        key: Some(key.as_bytes()),
        ..ProducerRecord::default()
    }));
    Detached::new(Sender::open(config, TopicSettings::default().batch_bytes())?).write_all(&tombstones).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_progress_through_replays_is_that_of_the_partitions_last_owner() {
        let stored = |at, partition, requeued| {
            let heartbeat =
                Heartbeat { partitions: [partition].into(), requeued: Some(requeued), ..Heartbeat::default() };
            StoredHeartbeat { heartbeat, at }
        };
        let own = [stored(1, 0, 2), stored(2, 0, 4), stored(3, 1, 9)];
        let found =
            [0, 1, 2].map(|partition| requeued_progress(None, &own, partition).map(|progress| progress.log.until));
        assert_eq!(found, [Some(4), Some(9), None]);
    }
}

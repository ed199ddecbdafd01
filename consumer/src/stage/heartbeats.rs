//! Reading and erasing the heartbeats in a route's stages topic.

use std::collections::BTreeMap;

use dropgate_bus::{BusError, Detached, ProducerRecord, Scan, ScanRange, Sender, TopicSettings};
use dropgate_config::{Config, Route};
use dropgate_records::RecordView;
use dropgate_records::stage::Heartbeat;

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

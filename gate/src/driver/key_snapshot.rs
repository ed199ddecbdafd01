//! Writing and loading snapshots of a route's keys. With them, a start takes time for the keys that are remembered, and
//! not for all that there have been.

use std::ops::Range;

use dropgate_bus::{BusError, ProducerRecord, Record, Scan, Sender};
use dropgate_records::{KeyBatch, KeyBatchError, KeySnapshot, RecordView};

use super::lane::Lane;
use crate::core::{KeysTopic, SnapshotCursor};

/// `None` for a record that no gate has written.
pub(super) fn parse_batch(lane: &Lane, record: &Record) -> Result<Option<KeyBatch>, BusError> {
    let place = || format!("{}/{}/{}", lane.route.keys, record.partition(), record.offset());
    match KeyBatch::parse(record.value().unwrap_or_default()) {
        Ok(batch) => Ok(Some(batch)),
        Err(cause @ KeyBatchError::Foreign) => {
            tracing::warn!(route = lane.route.name, record = place(), %cause, "passing over a record");
            Ok(None)
        }
        Err(cause @ KeyBatchError::Newer(_)) => Err(BusError::failed(format!("read {}", place()), cause)),
    }
}

pub(super) fn has_any_key(lane: &Lane) -> Result<bool, BusError> {
    Ok(Scan::extent(&lane.shared.config, &lane.route.keys)?.values().any(|stored| !stored.is_empty()))
}

fn scan(lane: &Lane, partition: i32, offsets: Range<i64>) -> Result<Scan, BusError> {
    Scan::open_ranges(&lane.shared.config, &lane.route.keys, &[(partition, offsets)].into())
}

/// Loads the last snapshot if there is one, and sets the offset from which the log is to be read.
pub(super) fn load(lane: &Lane) -> Result<(), BusError> {
    let mut extent = Scan::extent(&lane.shared.config, &lane.route.keys)?;
    let log = extent.remove(&KeyBatch::LOG_PARTITION).unwrap_or_default();
    let mut snapshot = None;
    if let Some(stored) = extent.remove(&KeySnapshot::PARTITION).filter(|stored| !stored.is_empty()) {
        let last = scan(lane, KeySnapshot::PARTITION, stored.end - 1..stored.end)?.next_stored()?;
        // Without a snapshot that can be used, the whole log gives the same keys.
        snapshot = last.and_then(|record| serde_json::from_slice::<KeySnapshot>(record.value()?).ok());
    }
    let snapshot = snapshot.filter(|snapshot| snapshot.v == KeySnapshot::FORMAT && snapshot.log_offset <= log.end);
    let offset = snapshot.as_ref().map_or(0, |snapshot| snapshot.log_offset).max(log.start);
    lane.keys.update(|memory| memory.on_log_opened(offset));
    let Some(snapshot) = snapshot else { return Ok(()) };
    let mut batches = scan(lane, KeyBatch::SNAPSHOT_PARTITION, snapshot.batches)?;
    while let Some(record) = batches.next_stored()? {
        if let Some(batch) = parse_batch(lane, &record)?.filter(|batch| batch.label == snapshot.label) {
            lane.keys.update(|memory| memory.on_snapshot_batch(&batch));
        }
    }
    Ok(())
}

/// Only the thread that takes committed batches may call this, so that none comes meanwhile.
pub(super) fn write_if_due(lane: &Lane, topic: &KeysTopic) {
    let Some(cursor) = lane.keys.memory.lock().take_due_snapshot() else { return };
    if let Err(cause) = write(lane, topic, cursor) {
        tracing::warn!(route = lane.route.name, %cause, "a snapshot of the keys has failed; the log still has them");
    }
}

fn write(lane: &Lane, topic: &KeysTopic, mut cursor: SnapshotCursor) -> Result<(), BusError> {
    let name = &lane.route.keys;
    let sender = Sender::open(&lane.shared.config, topic.max_value_bytes)?;
    sender.look_up(name)?;
    let append = |partition, value: &[u8]| {
        let record =
            ProducerRecord { topic: name, partition: Some(partition), value: Some(value), ..Default::default() };
        sender.write_all(&[record]).map(|offsets| offsets[0])
    };
    let label = lane.keys.memory.lock().new_label();
    let log_offset = lane.keys.memory.lock().settled_offset();
    let mut first = None;
    loop {
        let batch = lane.keys.memory.lock().read_snapshot(&mut cursor, KeyBatch::capacity(topic.max_value_bytes));
        let batch = KeyBatch { label, ..batch };
        let offset = append(KeyBatch::SNAPSHOT_PARTITION, &batch.to_bytes())?;
        let batches = *first.get_or_insert(offset)..offset + 1;
        if batch.is_last {
            let snapshot = KeySnapshot { v: KeySnapshot::FORMAT, label, batches, log_offset };
            let value = serde_json::to_vec(&snapshot).expect("a snapshot has only strings for keys");
            return append(KeySnapshot::PARTITION, &value).map(drop);
        }
    }
}

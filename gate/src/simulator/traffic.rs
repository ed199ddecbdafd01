//! The records that producers and operators stage.

use std::rc::Rc;

use chrono::DateTime;
use dropgate_records::{Action, LedgerAction, LedgerEntry, OwnedRecord, SetAside, header};
use dropgate_schemas::{SchemaId, frame};
use rand::prelude::*;

use super::budget::run_of;
use super::cluster::{Cluster, Expected, Staged, unix_millis};
use super::fixtures::{FIXTURES, INVALID_DATUM, NOTE_DATUM, VALID_DATUM};
use super::record::SimRecord;
use super::registry::{
    ALERT_ID, BROKEN_ID, FOREIGN_ID, LAGGING_ID, LATE_ID, LATE_ID_REGISTERED_AT, NOTE_ID, TASK_ID, UNKNOWN_ID,
};
use super::transactions::Log;

const LINEAGE: &[u8] = br#"{"first_origin":"drops.staging/0/0","replays":1}"#;

/// Stages one record of a random kind.
pub(super) fn stage(cluster: &mut Cluster, partition: i32) {
    if cluster.rng.random_bool(0.1) {
        // A producer's transaction marker takes an offset.
        cluster.staging[partition as usize].end += 1;
    }
    let key = cluster.staged.len().to_string();
    let mut record = OwnedRecord {
        partition,
        offset: cluster.staging[partition as usize].end,
        timestamp: unix_millis(cluster.now),
        is_log_append_time: true,
        key: Some(key.clone().into()),
        ..OwnedRecord::default()
    };
    let mut expected = if cluster.rng.random_bool(cluster.plan.keyed_share) {
        record = record.with_header(header::IDEMPOTENT, "");
        fill_keyed_value(&mut record, cluster)
    } else {
        fill_value(&mut record, cluster)
    };
    if cluster.rng.random_bool(0.2) {
        record = record.with_header(header::WAIT, key);
    }
    let is_replay = cluster.rng.random_bool(0.03);
    let is_genuine_replay = is_replay && cluster.rng.random_bool(0.5);
    if is_replay {
        let key = if is_genuine_replay { &FIXTURES.operators_key } else { &FIXTURES.forged_key };
        let proof = key.sign([Some(LINEAGE), record.key.as_deref(), record.value.as_deref()]);
        record = record.with_header(header::REPLAY, LINEAGE).with_header(header::PROOF, proof);
    }
    if is_genuine_replay {
        cluster.ledger.push(LedgerEntry { key: Some(FIXTURES.operators_key.clone()), ..entry(Action::Replayed) });
    }
    let is_large = cluster.plan.has_large_records && expected != Expected::SinkOrUnknownSchema;
    let claimed_size = if is_large && cluster.rng.random_bool(0.2) { 5 << 20 } else { 100 };
    if expected == Expected::Sink && claimed_size > cluster.limit(Log::Sink(partition)) {
        expected = Expected::Dead("unforwardable");
    }
    let record = SimRecord { inner: Rc::new(record), claimed_size };
    let log = &mut cluster.staging[partition as usize];
    log.records.push(record.clone());
    log.end += if cluster.rng.random_bool(0.1) { 2 } else { 1 };
    cluster.staged.push(Staged { record, expected, is_genuine_replay, is_deleted: false });
}

/// Records that are staged close together often share their `drop_id`, so that gates race for it.
fn fill_keyed_value(record: &mut OwnedRecord, cluster: &mut Cluster) -> Expected {
    let newest = (cluster.staged.len() / 4) as u8;
    let mut drop = if cluster.rng.random_bool(0.8) { newest } else { cluster.rng.random_range(0..=newest) };
    // Lost markers may let a retry in another partition through; see docs/guarantees.md.
    if cluster.plan.rates.lost_markers > 0.0 {
        drop = drop / 2 * 5 + record.partition as u8;
    }
    let body = cluster.rng.random_bool(0.3).into();
    let mut datum = format!("\x06{drop:03}\x02{}", run_of(drop)).into_bytes();
    let is_valid = cluster.rng.random_bool(0.9);
    if is_valid {
        datum.push(body);
    }
    record.value = Some(frame(TASK_ID, &datum));
    if is_valid { Expected::Keyed { drop, body } } else { Expected::Dead("malformed") }
}

fn fill_value(record: &mut OwnedRecord, cluster: &mut Cluster) -> Expected {
    let is_reloaded = cluster.plan.reload_at.is_some_and(|time| time <= cluster.now);
    let (id, datum, expected) = match cluster.rng.random_range(0..100) {
        0..2 => return Expected::Dead("tombstone"),
        2..14 => (NOTE_ID, INVALID_DATUM, Expected::Dead("malformed")),
        14..17 => (FOREIGN_ID, VALID_DATUM, Expected::Dead("schema_not_admitted")),
        17..19 => (UNKNOWN_ID, VALID_DATUM, Expected::Dead("unknown_schema")),
        19..22 => {
            cluster.registry.lagging_id_registered_at.get_or_insert(cluster.now);
            (LAGGING_ID, NOTE_DATUM, Expected::Sink)
        }
        22..28 if cluster.now >= LATE_ID_REGISTERED_AT => (LATE_ID, NOTE_DATUM, Expected::Sink),
        22..28 => (LATE_ID, NOTE_DATUM, Expected::SinkOrUnknownSchema),
        28 => {
            let records = SetAside {
                topic_id: cluster.topic_ids().staging.unwrap(),
                partition: record.partition,
                offsets: record.offset..record.offset + 1,
                schema: SchemaId::Id(BROKEN_ID).to_string(),
            };
            cluster.ledger.push(LedgerEntry { records: Some(records), ..entry(Action::SetAside) });
            (BROKEN_ID, VALID_DATUM, Expected::Dead("unknown_schema"))
        }
        29..45 if is_reloaded => (ALERT_ID, VALID_DATUM, Expected::Sink),
        _ => (NOTE_ID, NOTE_DATUM, Expected::Sink),
    };
    record.value = Some(frame(id, datum));
    expected
}

fn entry(action: Action) -> LedgerEntry {
    LedgerEntry::new(LedgerAction::new(action, "operator", DateTime::UNIX_EPOCH))
}

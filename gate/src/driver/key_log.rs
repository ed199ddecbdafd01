//! The two threads that read a route's log of keys into its memory.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use dropgate_bus::{BusError, Isolation, PartitionTail, Tailed};
use dropgate_records::{KeyBatch, RecordView};

use super::key_snapshot::{self, parse_batch};
use super::lane::Lane;
use crate::core::KeysTopic;

/// The time after which a waiting thread looks whether it should stop.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const UNNEEDED_POLL_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// Returns once the gate's workers have stopped.
pub(super) fn follow(lane: &Lane) {
    let stop = &lane.keys.stop;
    // A route that has no keyed drops needs no readers. Kafka may be away, and the first keyed drop then starts them.
    let has_keys = keys_topic(lane).is_some() && key_snapshot::has_any_key(lane).unwrap_or(false);
    while !has_keys && !lane.keys.await_need(UNNEEDED_POLL_INTERVAL) {
        if stop.is_requested() {
            return;
        }
    }
    // The topic in which the memory's offset counts.
    let mut opened: Option<KeysTopic> = None;
    while !stop.is_requested() {
        let Some(topic) = keys_topic(lane) else {
            stop.wait(RETRY_DELAY);
            continue;
        };
        let mut outcome = Ok(());
        if opened.as_ref().is_none_or(|opened| opened.id != topic.id) {
            outcome = key_snapshot::load(lane).map(|()| opened = Some(topic.clone()));
        }
        let failure = outcome.and_then(|()| read(lane, &topic)).err();
        lane.keys.update(|memory| memory.on_interrupted(failure.as_ref().map(BusError::to_string)));
        if let Some(cause) = failure {
            tracing::warn!(route = lane.route.name, %cause, "cannot read the log of keys");
            if matches!(cause, BusError::OffsetOutOfRange { .. }) {
                opened = None;
            }
            stop.wait(RETRY_DELAY);
        }
    }
}

fn keys_topic(lane: &Lane) -> Option<KeysTopic> {
    lane.topology.load().as_ref()?.keys().cloned()
}

fn open_tail(lane: &Lane, isolation: Isolation) -> Result<PartitionTail, BusError> {
    let offset = lane.keys.memory.lock().settled_offset();
    PartitionTail::open_at(&lane.shared.config, &lane.route.keys, KeyBatch::LOG_PARTITION, offset, isolation)
}

/// Reads on from the settled offset, until the gate stops or the topic is replaced.
fn read(lane: &Lane, topic: &KeysTopic) -> Result<(), BusError> {
    let is_ending = AtomicBool::new(false);
    let goes_on = || {
        let is_same_topic = keys_topic(lane).is_some_and(|now| now.id == topic.id);
        is_same_topic && !is_ending.load(Ordering::Relaxed) && !lane.keys.stop.is_requested()
    };
    let mut committed = open_tail(lane, Isolation::ReadCommitted)?;
    let mut end = None;
    while end.is_none() {
        if !goes_on() {
            return Ok(());
        }
        let settled = lane.keys.memory.lock().settled_offset();
        end = if settled >= committed.stored.end { Some(settled) } else { read_committed(lane, &mut committed)? };
    }
    let mut written = open_tail(lane, Isolation::ReadUncommitted)?;
    let repeat = |step: &mut dyn FnMut() -> Result<(), BusError>| {
        let mut outcome = Ok(());
        while outcome.is_ok() && goes_on() {
            outcome = step();
        }
        is_ending.store(true, Ordering::Relaxed);
        outcome
    };
    thread::scope(|scope| {
        let claims = thread::Builder::new().name("key claims".into());
        let claims = claims.spawn_scoped(scope, || repeat(&mut || read_written(lane, &mut written)));
        let claims = claims.map_err(|error| BusError::failed("start a thread", error))?;
        let outcome = repeat(&mut || {
            if let Some(offset) = end {
                lane.keys.update(|memory| memory.on_caught_up(offset));
            }
            key_snapshot::write_if_due(lane, topic);
            end = read_committed(lane, &mut committed)?;
            Ok(())
        });
        outcome.and(claims.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Takes one batch, or gives the last stable offset if the reader has reached it.
fn read_committed(lane: &Lane, tail: &mut PartitionTail) -> Result<Option<i64>, BusError> {
    match tail.next(POLL_INTERVAL)? {
        Some(Tailed::End(offset)) => return Ok(Some(offset)),
        Some(Tailed::Record(record)) => {
            if let Some(mut batch) = parse_batch(lane, &record)? {
                batch.group_by_agent();
                lane.keys.update(|memory| memory.on_committed(record.offset(), &batch));
            }
        }
        None => {}
    }
    Ok(None)
}

fn read_written(lane: &Lane, tail: &mut PartitionTail) -> Result<(), BusError> {
    if let Some(Tailed::Record(record)) = tail.next(POLL_INTERVAL)?
        && let Some(batch) = parse_batch(lane, &record)?
    {
        lane.keys.update(|memory| memory.on_written(record.offset(), &batch));
    }
    Ok(())
}

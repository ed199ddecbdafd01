//! Pausing partitions that cannot go on, resuming them, and reporting on both.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use dropgate_bus::BusError;
use dropgate_records::{KeyBatch, Origin, RecordView};
use dropgate_schemas::SchemaId;

use super::action::KafkaCall;
use super::inbox::Inbox;
use super::keys::KeyWait;
use super::partitions::{Hold, Partition, Partitions};
use super::reads::{ReadNumber, Reads};
use super::resolver::Unresolved;
use super::state::WorkerState;
use super::status::WorkerStatus;

/// Longer than Kafka takes to abort the transaction of a gate that has died.
const KEYS_TIMEOUT: Duration = Duration::from_secs(25);

enum Review {
    Resume,
    /// The partition flows, or waits for an answer that is on its way.
    Keep,
    Fault(String),
}

/// Pauses the partition, unless it is held already.
pub(super) fn hold<R: RecordView>(
    partition: &mut Partition,
    hold: Hold,
    inbox: &mut Inbox<R>,
    state: &mut WorkerState,
) {
    if partition.hold.is_none() {
        partition.hold = Some(hold);
        inbox.discard(partition.number);
        state.push(KafkaCall::Pause(partition.number));
    }
}

/// Holds the partitions that have nowhere to go, resumes those that can go on, and reports on all.
///
/// `replaced_topic` is a fault that holds every partition.
pub(super) fn review_all<R: RecordView>(
    partitions: &mut Partitions,
    inbox: &mut Inbox<R>,
    replaced_topic: Option<&str>,
    state: &mut WorkerState,
) {
    let mut lag = BTreeMap::new();
    let mut held = state.fetch_errors.clone();
    for partition in partitions.iter_mut() {
        let number = partition.number;
        let obstacle =
            replaced_topic.map(Into::into).or_else(|| state.topology.obstacle(&state.settings.route, number));
        let review = match (obstacle, partition.hold) {
            (Some(cause), _) => {
                hold(partition, Hold::Topics, inbox, state);
                Review::Fault(cause)
            }
            (None, Some(hold)) => review(hold, number, state),
            (None, None) if inbox.take_resumable(number) => Review::Resume,
            (None, None) => Review::Keep,
        };
        match review {
            Review::Resume => {
                partition.hold = None;
                state.push(KafkaCall::Resume { partition: number, offset: partition.next });
            }
            Review::Keep => {}
            Review::Fault(cause) => _ = held.insert(number, cause),
        }
        lag.insert(number, partition.lag());
    }
    let unfetched = partitions.iter().filter(|partition| partition.end.is_none() && !partition.has_reached_end);
    let unfetched = unfetched.map(|partition| partition.number).collect();
    let status = WorkerStatus { problem: state.status().problem.clone(), lag, unfetched, held };
    log_changes(&state.settings.route.name, state.status(), &status);
    state.set_status(status);
}

/// The partition's sink and dead-letter partitions are in order.
fn review(hold: Hold, partition: i32, state: &mut WorkerState) -> Review {
    match hold {
        Hold::Fetch => Review::Keep,
        Hold::Topics => Review::Resume,
        Hold::Schema { id, offset } => review_schema(id, partition, offset, state),
        Hold::Ledger(read) => review_read(read, &state.ledger.reads),
        Hold::Contracts(read) => review_read(read, &state.contracts_reads),
        Hold::Verdicts(needed) if state.topology.lacks_verdicts_leader(needed) => {
            Review::Fault(format!("{}/{needed} has no leader", state.settings.route.verdicts))
        }
        Hold::Verdicts(_) => Review::Resume,
        Hold::KeysLeader if state.topology.keys().is_some_and(|keys| !keys.has_leader) => {
            Review::Fault(format!("{}/{} has no leader", state.settings.route.keys, KeyBatch::LOG_PARTITION))
        }
        Hold::KeysLeader => Review::Resume,
        Hold::Keys { wait, since } => review_keys(wait, since, state),
    }
}

fn review_read(read: ReadNumber, reads: &Reads) -> Review {
    if reads.is_finished(read) {
        return Review::Resume;
    }
    reads.failure().map_or(Review::Keep, |cause| Review::Fault(cause.into()))
}

fn review_keys(wait: KeyWait, since: Instant, state: &WorkerState) -> Review {
    let topic = &state.settings.route.keys;
    let memory = state.keys.memory.lock();
    if memory.is_over(wait) || state.topology.keys().is_none() {
        Review::Resume
    } else if let Some(problem) = memory.problem() {
        Review::Fault(problem.into())
    } else if state.now.instant - since < KEYS_TIMEOUT {
        Review::Keep
    } else if wait == KeyWait::Loaded {
        Review::Fault(format!("{topic} is still being read"))
    } else {
        Review::Fault(
            BusError::OpenTransaction { topic: topic.clone(), partition: KeyBatch::LOG_PARTITION }.to_string(),
        )
    }
}

fn review_schema(id: SchemaId, partition: i32, offset: i64, state: &mut WorkerState) -> Review {
    let cause = match state.resolver.unresolved(id) {
        None => return Review::Resume,
        Some(Unresolved::Waiting) => return Review::Keep,
        Some(Unresolved::Failing(cause)) => cause,
    };
    let route = &state.settings.route;
    if route.observes {
        return Review::Fault(cause.into());
    }
    if state.ledger.who_set_aside(state.topology.ids.staging, partition, offset, id).is_some() {
        return Review::Resume;
    }
    state.ledger.reads.poll(state.now.instant);
    let origin = Origin { topic: route.staging.clone(), partition, offset };
    let command = format!("dropgate dlq set-aside {origin} --route {} --why TEXT", route.name);
    Review::Fault(format!("{cause}. If the record is at fault and not the registry, run: {command}"))
}

fn log_changes(route: &str, before: &WorkerStatus, after: &WorkerStatus) {
    for (partition, cause) in &after.held {
        if before.held.get(partition) != Some(cause) {
            tracing::warn!(route, partition, cause, "holding a partition");
        }
    }
    for partition in before.held.keys() {
        if !after.held.contains_key(partition) && after.lag.contains_key(partition) {
            tracing::info!(route, partition, "resumed a partition");
        }
    }
}

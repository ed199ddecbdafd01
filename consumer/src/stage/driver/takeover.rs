//! Reading what Kafka holds for the partitions that a member is offered.

use dropgate_bus::{GroupConsumer, Scan, now_millis};
use dropgate_records::TopicId;
use dropgate_records::stage::Checkpoint;

use super::fault::Fault;
use crate::stage::core::{AssignedPartition, Assignment, Topics};
use crate::stage::error::StageError;
use crate::stage::heartbeats::{read_heartbeats, requeued_progress};
use crate::stage::shared::Shared;

pub(super) fn read(shared: &Shared, consumer: &GroupConsumer, offered: &[i32]) -> Result<Assignment, Fault> {
    let sink_id = consumer.topic_id()?;
    let read_checkpoints = || {
        Ok::<_, Fault>(Vec::from_iter(consumer.committed(offered)?.into_iter().map(|own| own.map(Checkpoint::from))))
    };
    let mut checkpoints = read_checkpoints()?;
    let mut heartbeats = Vec::new();
    if checkpoints.iter().any(|checkpoint| checkpoint.as_ref().is_none_or(|own| own.requeued.is_none())) {
        heartbeats = read_heartbeats(shared.config(), &shared.route)?;
        heartbeats.retain(|stored| {
            stored.heartbeat.group == shared.identity.group && !TopicId::differ(stored.heartbeat.sink_id, sink_id)
        });
        // Another member may have committed since, if this one has lost its place.
        checkpoints = read_checkpoints()?;
    }
    let mut partitions = Vec::new();
    for (&partition, mut committed) in offered.iter().zip(checkpoints) {
        if let Some(checkpoint) = &mut committed {
            checkpoint.requeued = requeued_progress(Some(checkpoint), &heartbeats, partition);
        } else if heartbeats.iter().any(|stored| stored.heartbeat.partitions.contains(&partition)) {
            return Err(Fault::Fatal(StageError::OffsetsLost { stage: shared.identity.name.clone(), partition }));
        }
        let (low, high) = consumer.watermarks(partition)?;
        partitions.push(AssignedPartition { partition, committed, stored: low..high });
    }
    let (requeued_id, extent) = Scan::identified_extent(shared.config(), &shared.route.stage_topics.requeued)?;
    let topics = Topics { sink_id, requeued_id, requeued: extent.get(&0).cloned().unwrap_or_default() };
    Ok(Assignment { partitions, topics, epoch: now_millis() })
}

/// Whether the sink may have gained partitions that no member has. A static member that returns within its session gets
/// its old assignment, and nothing else would start a rebalance.
pub(super) fn may_lack_owner(consumer: &GroupConsumer, assignment: &Assignment) -> Result<bool, Fault> {
    let last = consumer.partition_count()? as i32 - 1;
    let has_run = assignment.partitions.iter().any(|assigned| assigned.committed.is_some());
    let owns_last = assignment.partitions.iter().any(|assigned| assigned.partition == last);
    Ok(has_run && !owns_last && consumer.committed(&[last])?.contains(&None))
}

//! Moving a stage or a reader that is stopped, and forgetting one.

use std::str::FromStr;

use chrono::{DateTime, Utc};
use dropgate_bus::{Admin, BusError, GroupOffsets, Project, Scan, now_millis};
use dropgate_consumer::stage::{erase_heartbeats, requeued_progress};
use dropgate_records::stage::Checkpoint;
use serde::Serialize;

use super::Consumer;
use crate::{AdminError, RequestError, parse_time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Earliest,
    Latest,
    /// The first drop that was staged at or after this.
    Time(DateTime<Utc>),
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => parse_time(text).map(Self::Time).map_err(|cause| format!("say earliest or latest, or {cause}")),
        }
    }
}

/// The change of one partition's offset.
#[derive(Debug, Serialize)]
pub struct Move {
    pub partition: i32,
    pub from: Option<i64>,
    pub to: i64,
}

fn require_stopped(consumer: &Consumer) -> Result<(), RequestError> {
    match consumer.members(now_millis()) {
        0 => Ok(()),
        _ => Err(RequestError::StageIsRunning { name: consumer.name.clone() }),
    }
}

/// From `target` on, all is handled again; before it, nothing. Letters that were replayed still come once.
pub fn reset(
    project: &Project,
    consumer: &Consumer,
    target: Target,
    is_dry_run: bool,
) -> Result<Vec<Move>, AdminError> {
    let config = &project.config;
    let sink = &consumer.route.sink;
    let (sink_id, mut extent) = Scan::identified_extent(config, sink)?;
    if let Target::Time(time) = target {
        if !config.backend.has_admin_api {
            return Err(RequestError::CannotSeekTime.into());
        }
        extent = Scan::extent_since(config, sink, Some(time))?;
    }
    let offsets = GroupOffsets::of_group(config, &consumer.group, sink)?;

    let mut moves = Vec::new();
    let mut checkpoints = Vec::new();
    for ((partition, stored), before) in extent.into_iter().zip(offsets.committed()?) {
        let before = before.map(Checkpoint::from);
        let offset = if target == Target::Latest { stored.end } else { stored.start };
        moves.push(Move { partition, from: before.as_ref().map(|before| before.offset), to: offset });
        let requeued = requeued_progress(before.as_ref(), &consumer.heartbeats, partition);
        checkpoints
            .push((partition, (&Checkpoint { offset, window_start: offset, sink_id, stage: None, requeued }).into()));
    }
    if !is_dry_run {
        require_stopped(consumer)?;
        match offsets.commit(&checkpoints) {
            Err(BusError::Rebalanced) => {
                return Err(RequestError::StageIsRunning { name: consumer.name.clone() }.into());
            }
            committed => committed?,
        }
    }
    Ok(moves)
}

/// Deletes its group's offsets and its heartbeats. Its letters stay.
pub fn forget(project: &Project, consumer: &Consumer) -> Result<(), AdminError> {
    require_stopped(consumer)?;
    if !project.config.backend.has_admin_api {
        return Err(RequestError::CannotDelete("groups").into());
    }
    Admin::connect(&project.config)?.delete_group(&consumer.group)?;
    Ok(erase_heartbeats(&project.config, &consumer.route, consumer.heartbeats.iter())?)
}

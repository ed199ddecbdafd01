//! Reads what the audit of a stage needs. The stage may keep running.

use std::collections::BTreeSet;

use dropgate_bus::{GroupOffsets, Record, await_transactions};
use dropgate_consumer::Versions;
use dropgate_records::stage::{Checkpoint, Requeue, StageProgress};
use dropgate_records::{Origin, RecordView, header};
use foldhash::HashMap;

use super::Consumer;
use super::replays::{ReplayProgress, RequeuedTopic};
use super::tally::{StageAudit, Tally};
use crate::audit::Position;
use crate::context::RouteContext;
use crate::{AdminError, RequestError};

pub(crate) fn run(context: &RouteContext, stage: &Consumer) -> Result<StageAudit, AdminError> {
    let config = context.config();
    let route = &stage.route;
    let offsets = GroupOffsets::of_group(config, &stage.group, &route.sink)?;
    let read_checkpoints =
        || offsets.committed().map(|all| Vec::from_iter(all.into_iter().map(|own| own.map(Checkpoint::from))));
    let checkpoints = read_checkpoints()?;
    let progress = progress_of(&checkpoints);
    if progress.is_empty() {
        return Err(RequestError::NotAStage { name: stage.name.clone() }.into());
    }
    let mut tally = Tally::new(progress);
    let replays = ReplayProgress::new(&checkpoints, &stage.heartbeats, &RequeuedTopic::read(config, route)?);

    for topic in output_topics(context, stage) {
        read_results(context, topic, &mut tally, |tally, record| {
            // An output that the gate has refused is staged again by its replay.
            if let Some(output) = record.parent().and_then(|parent| parent.output)
                && output.group == stage.group
                && record.header(header::REPLAY).is_none()
            {
                tally.add_output(&output);
            }
        })?;
    }
    read_results(context, &route.stage_topics.failed, &mut tally, |tally, record| {
        if let Some(refusal) = record.refusal()
            && let Some(failed_in) = refusal.stage.filter(|failed_in| failed_in.group == stage.group)
        {
            tally.add_letter(position_of(&failed_in.input), refusal.staged_at.timestamp_millis());
        }
    })?;
    // Read last, so that each replay whose result has been seen is there.
    read_results(context, &route.stage_topics.requeued, &mut tally, |tally, record| {
        if let Some(replay) = Requeue::of(record).filter(|replay| replay.group == stage.group) {
            let is_waiting = replays.is_waiting(&replay, record.offset());
            tally.add_replay(position_of(&replay.input), record.timestamp(), is_waiting);
        }
    })?;
    tally.after = progress_of(&read_checkpoints()?);

    let mut versions = Versions::new(&context.project, route, stage.contract.clone());
    let mut sink = context.read(&route.sink)?;
    while let Some(record) = sink.next()? {
        if versions.select(&record, |_, _| {})?.is_some() {
            tally.add_input(Position::of(&record), record.timestamp());
        }
    }
    Ok(tally.finish())
}

fn position_of(input: &Origin) -> Position {
    Position { partition: input.partition, offset: input.offset }
}

fn progress_of(checkpoints: &[Option<Checkpoint>]) -> HashMap<i32, StageProgress> {
    (0..).zip(checkpoints).filter_map(|(partition, own)| Some((partition, own.as_ref()?.stage.clone()?))).collect()
}

/// A topic that is another route's sink would have copies of the same outputs.
fn output_topics<'a>(context: &'a RouteContext, stage: &'a Consumer) -> BTreeSet<&'a str> {
    let routes = &context.config().routes;
    let configured = routes.iter().filter(|route| !route.observes).map(|route| &route.staging);
    let reported = stage.heartbeats.iter().flat_map(|stored| &stored.heartbeat.outputs);
    configured
        .filter(|topic| routes.iter().all(|route| route.sink != **topic))
        .chain(reported)
        .map(String::as_str)
        .collect()
}

/// Visits a topic's records, and notes from which time on it has lost none.
fn read_results(
    context: &RouteContext,
    topic: &str,
    tally: &mut Tally,
    mut visit: impl FnMut(&mut Tally, &Record),
) -> Result<(), AdminError> {
    await_transactions(context.config(), topic)?;
    let mut reader = context.read(topic)?;
    let mut trimmed = BTreeSet::from_iter(
        reader.scan.stored.iter().filter(|(_, stored)| stored.start > 0).map(|(partition, _)| *partition),
    );
    while let Some(record) = reader.next()? {
        if !trimmed.is_empty() && trimmed.remove(&record.partition()) {
            tally.verifiable_from = tally.verifiable_from.max(record.timestamp() + 1);
        }
        visit(tally, &record);
    }
    if !trimmed.is_empty() {
        tally.verifiable_from = i64::MAX;
    }
    Ok(())
}

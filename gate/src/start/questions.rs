//! The partitions that `--start-from` answers for, and the wait of a route that has no answer.

use std::collections::BTreeMap;
use std::time::Duration;

use dropgate_bus::{BusError, Scan, last_settled};

use super::is_of_another_topic;
use crate::GateError;
use crate::lane::{Lane, Pulse, Report};

const LOOK_EVERY: Duration = Duration::from_secs(2);

/// By partition: the group's unusable offset when the gate started. What was said then does not answer a later question.
#[derive(Default)]
pub(crate) struct OpenQuestions(BTreeMap<i32, Option<i64>>);

impl OpenQuestions {
    pub fn find(lane: &Lane) -> Result<Self, BusError> {
        let (config, route) = (&lane.shared.config, &lane.route);
        let mut open = BTreeMap::new();
        if lane.shared.options.start_from.is_empty() && !lane.is_new() {
            return Ok(Self(open));
        }
        let ids = lane.topology.lock().as_ref().map(|topology| topology.ids).unwrap_or_default();
        let bookmarks = last_settled(config, route)?;
        for ((partition, stored), bookmark) in Scan::extent(config, &route.staging)?.into_iter().zip(bookmarks) {
            let is_usable = bookmark.as_ref().is_some_and(|bookmark| {
                (stored.start..=stored.end).contains(&bookmark.offset) && !is_of_another_topic(bookmark, ids)
            });
            if !is_usable {
                open.insert(partition, bookmark.map(|bookmark| bookmark.offset));
            }
        }
        Ok(Self(open))
    }

    pub fn contains(&self, partition: i32, committed: Option<i64>) -> bool {
        self.0.get(&partition) == Some(&committed)
    }

    pub fn close(&mut self, partitions: &[i32]) {
        self.0.retain(|partition, _| !partitions.contains(partition));
    }

    /// Closes those that another gate has answered, given the group's offsets.
    pub fn close_moved(&mut self, offsets: &[Option<i64>]) {
        self.0.retain(|partition, at_start| offsets.get(*partition as usize) == Some(at_start));
    }
}

/// Returns once another gate, which was told where to start, has moved the group's offsets, or when this one stops.
pub(crate) fn await_answer(lane: &Lane, pulse: &Pulse, question: GateError) {
    let (shared, route) = (&lane.shared, &lane.route);
    *pulse.report.lock() = Report { problem: Some(question.to_string()), ..Report::default() };
    shared.stop_route(route, question.clone());
    if shared.stop.is_requested() {
        return;
    }
    tracing::error!(route = route.name, cause = %question, "the route has stopped; the others go on");
    let asked_about =
        if let GateError::NeedsStart(doubts) = &question { Vec::from_iter(doubts.keys()) } else { Vec::new() };
    let mut before = None;
    while pulse.beat().is_ok() {
        if let Ok(all) = last_settled(&shared.config, route) {
            let offsets = Vec::from_iter(asked_about.iter().map(|partition| all.get(**partition as usize).cloned()));
            if *before.get_or_insert(offsets.clone()) != offsets {
                return shared.resume_route(route);
            }
        }
        if shared.stop.wait(LOOK_EVERY) {
            return;
        }
    }
}

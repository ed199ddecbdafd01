//! The state of each stage and reader, for `stages` and for the gate's metrics.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use dropgate_bus::{Backlog, Extent, Project, Scan, now_millis};
use dropgate_consumer::Versions;
use dropgate_consumer::stage::StoredHeartbeat;
use dropgate_records::stage::{Checkpoint, Heartbeat, LogProgress};
use dropgate_records::{RecordView, TopicId};
use dropgate_schemas::Sensitive;
use serde::Serialize;

use super::Consumer;
use super::replays::{self, RequeuedTopic};
use crate::parallel::in_parallel;
use crate::{AdminError, RouteAdmin};

/// Three heartbeats.
const SILENCE_MILLIS: i64 = 15_000;
/// After this many records of other contracts in a partition, the next counts as waiting.
const MAX_SKIPPED: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Stage,
    Reader,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ConsumerState {
    Running,
    /// Nearly all drops fail, so it only probes.
    Failing,
    /// It waits out a fault of the system.
    Held,
    /// It has no member. A stage's last one has stopped in order.
    Stopped,
    /// A stage's last member has ended without a word.
    Gone,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for ConsumerState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ConsumerStatus {
    pub name: String,
    pub kind: Kind,
    pub route: String,
    pub contract: String,
    pub group: String,
    pub state: ConsumerState,
    pub members: usize,
    /// The sink's unfinished offsets, from its first waiting drop on, and the replayed letters that wait. Other
    /// contracts' records and markers count too.
    pub lag: i64,
    /// The time at which the oldest drop that waits was staged.
    pub oldest_waiting: Option<DateTime<Utc>>,
    pub open_letters: u64,
    /// The last heartbeat of each running member of a stage.
    pub heartbeats: Vec<Heartbeat>,
}

/// How far a consumer has got in its sink.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Progress {
    /// These two are as in [`ConsumerStatus`].
    pub lag: i64,
    pub oldest_waiting: Option<DateTime<Utc>>,
    /// The sum of the sink's end offsets.
    pub sink_offsets: i64,
}

impl Consumer {
    /// The heartbeats of its running members.
    pub(crate) fn live_heartbeats(&self, now: i64) -> impl Iterator<Item = &StoredHeartbeat> {
        // The group knows whether there is a member, and then no clock of this host is needed.
        let now = match self.group_members {
            Some(0) => i64::MAX,
            Some(_) => self.heartbeats.iter().map(|stored| stored.at).max().unwrap_or(now),
            None => now,
        };
        self.heartbeats.iter().filter(move |stored| !stored.heartbeat.stopped && stored.at > now - SILENCE_MILLIS)
    }

    pub(super) fn members(&self, now: i64) -> usize {
        self.group_members.unwrap_or_else(|| self.live_heartbeats(now).count())
    }

    fn state(&self, now: i64) -> ConsumerState {
        let live = || self.live_heartbeats(now).map(|stored| &stored.heartbeat);
        if self.members(now) == 0 {
            let last = self.heartbeats.iter().max_by_key(|stored| stored.at);
            if last.is_none_or(|last| last.heartbeat.stopped) { ConsumerState::Stopped } else { ConsumerState::Gone }
        } else if live().any(|heartbeat| heartbeat.problem.is_some()) {
            ConsumerState::Held
        } else if live().any(|heartbeat| heartbeat.in_outage) {
            ConsumerState::Failing
        } else {
            ConsumerState::Running
        }
    }

    pub(crate) fn status(&self, progress: Progress, open_letters: u64) -> ConsumerStatus {
        let now = now_millis();
        ConsumerStatus {
            name: self.name.clone(),
            kind: if self.heartbeats.is_empty() { Kind::Reader } else { Kind::Stage },
            route: self.route.name.clone(),
            contract: self.contract.name.clone(),
            group: self.group.clone(),
            state: self.state(now),
            members: self.members(now),
            lag: progress.lag,
            oldest_waiting: progress.oldest_waiting,
            open_letters,
            heartbeats: self.live_heartbeats(now).map(|stored| stored.heartbeat.clone()).collect(),
        }
    }
}

pub fn statuses(project: &Arc<Project>, consumers: &[Consumer]) -> Result<Vec<ConsumerStatus>, AdminError> {
    let mut letters_by_route = HashMap::new();
    let mut all = Vec::new();
    for (consumer, progress) in consumers.iter().zip(measure(project, consumers)?) {
        let Consumer { route, group, .. } = consumer;
        if !letters_by_route.contains_key(&route.name) {
            let admin = RouteAdmin::new(project.clone(), route, Sensitive::Mask);
            letters_by_route.insert(&route.name, admin.open_letters_by_group()?);
        }
        all.push(consumer.status(progress, letters_by_route[&route.name].get(group).copied().unwrap_or(0)));
    }
    Ok(all)
}

/// The ends of a route's topics.
struct RouteTopics {
    sink_id: Option<TopicId>,
    sink: Extent,
    /// `None` if no consumer of the route can have had a replay.
    requeued: Option<RequeuedTopic>,
}

/// The progress of each consumer.
pub(crate) fn measure(project: &Arc<Project>, consumers: &[Consumer]) -> Result<Vec<Progress>, AdminError> {
    // Checkpoints are read first, or they might lie beyond the topics' ends.
    let checkpoints = in_parallel(consumers, |consumer| consumer.checkpoints(project));
    let all = Vec::from_iter(consumers.iter().zip(checkpoints.into_iter().collect::<Result<Vec<_>, _>>()?));
    let mut by_route = HashMap::new();
    for (consumer, checkpoints) in &all {
        let route = &consumer.route;
        let topics = match by_route.entry(&route.name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let (sink_id, sink) = Scan::identified_extent(&project.config, &route.sink)?;
                place.insert(RouteTopics { sink_id, sink, requeued: None })
            }
        };
        if topics.requeued.is_none() && replays::may_have_had_any(consumer, checkpoints) {
            topics.requeued = Some(RequeuedTopic::read(&project.config, route)?);
        }
    }
    in_parallel(&all, |(consumer, checkpoints)| {
        progress_of(project, consumer, checkpoints, &by_route[&consumer.route.name])
    })
    .into_iter()
    .collect()
}

fn progress_of(
    project: &Arc<Project>,
    consumer: &Consumer,
    checkpoints: &[Option<Checkpoint>],
    topics: &RouteTopics,
) -> Result<Progress, AdminError> {
    let sink = &consumer.route.sink;
    let RouteTopics { sink_id, sink: extent, requeued } = topics;
    let replays = match requeued {
        Some(topic) => replays::waiting(&project.config, consumer, checkpoints, topic)?,
        None => replays::Waiting::default(),
    };
    let mut progress = BTreeMap::new();
    let mut unfinished = extent.clone();
    for ((partition, stored), checkpoint) in
        unfinished.iter_mut().zip(checkpoints.iter().map(Option::as_ref).chain(std::iter::repeat(None)))
    {
        let checkpoint = checkpoint.filter(|checkpoint| checkpoint.is_of_sink(*sink_id, stored.end));
        let mut log = checkpoint.map_or_else(LogProgress::default, |checkpoint| checkpoint.sink_progress());
        log.skip_to(stored.start);
        stored.start = log.first_unfinished();
        progress.insert(*partition, (log, 0));
    }
    let mut versions = Versions::new(project, &consumer.route, consumer.contract.clone());
    let firsts = Backlog(unfinished).first_records(&project.config, sink, |record| {
        let Some((log, skipped)) = progress.get_mut(&record.partition()) else { return false };
        *skipped += 1;
        // A record whose schema is unavailable holds every reader up.
        log.is_unfinished(record.offset())
            && (*skipped > MAX_SKIPPED || !matches!(versions.select(record, |_, _| {}), Ok(None)))
    })?;
    let lag = firsts.iter().map(|(partition, first)| {
        let (log, _) = &progress[partition];
        log.pending.0.len() as i64 + (extent[partition].end - log.until.max(first.offset)).max(0)
    });
    let oldest = firsts.values().map(|first| first.timestamp).chain(replays.oldest).min();
    Ok(Progress {
        lag: lag.sum::<i64>() + replays.count,
        oldest_waiting: oldest.and_then(DateTime::from_timestamp_millis),
        sink_offsets: extent.values().map(|stored| stored.end).sum(),
    })
}

#[cfg(test)]
mod tests {
    use dropgate_config::Route;
    use dropgate_schemas::Contracts;

    use super::*;

    /// A heartbeat, by its time and a change to it.
    type Beat = (i64, fn(&mut Heartbeat));

    fn state(group_members: Option<usize>, heartbeats: &[Beat]) -> ConsumerState {
        let stored = |(at, change): &Beat| {
            let mut heartbeat = Heartbeat::default();
            change(&mut heartbeat);
            StoredHeartbeat { heartbeat, at: *at }
        };
        let consumer = Consumer {
            name: "a".into(),
            route: Route::named("drops", None),
            contract: Contracts::built_in().iter().next().unwrap().clone(),
            group: "a".into(),
            heartbeats: heartbeats.iter().map(stored).collect(),
            group_members,
        };
        consumer.state(100_000)
    }

    #[test]
    fn a_stage_without_members_is_gone_unless_its_last_one_has_stopped() {
        assert_eq!(state(Some(0), &[(99_000, |_| {})]), ConsumerState::Gone);
        assert_eq!(state(Some(0), &[(1, |_| {}), (2, |own| own.stopped = true)]), ConsumerState::Stopped);
        assert_eq!(state(None, &[(80_000, |_| {})]), ConsumerState::Gone);
        assert_eq!(state(None, &[(99_000, |_| {})]), ConsumerState::Running);
        assert_eq!(state(Some(0), &[]), ConsumerState::Stopped);
    }

    #[test]
    fn only_the_trouble_of_a_running_member_counts_whatever_this_hosts_clock_says() {
        assert_eq!(state(Some(1), &[(1, |own| own.in_outage = true)]), ConsumerState::Failing);
        assert_eq!(state(Some(1), &[(1, |own| own.in_outage = true), (20_000, |_| {})]), ConsumerState::Running);
        assert_eq!(state(Some(1), &[(1, |own| own.problem = Some(String::new()))]), ConsumerState::Held);
    }
}

//! A route's topics as they were last seen.

use std::time::Duration;

use dropgate_bus::{TopicLayout, TopicSettings};
use dropgate_config::Route;
use dropgate_records::{RecordView, TopicId, TopicIds, header, verdict_partition};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Topology {
    pub ids: TopicIds,
    pub staging_partitions: usize,
    pub staging_retention: Option<Duration>,
    /// `None` for a route that only observes.
    pub destinations: Option<Destinations>,
}

/// The topics that the gate writes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Destinations {
    pub sink: Destination,
    pub dead: Destination,
    pub verdicts: Destination,
    /// `None` if the gate may not use it. Keyed drops are then forwarded like any others.
    pub keys: Option<KeysTopic>,
    /// The reason why the sink has fewer partitions than staging.
    pub sink_too_narrow: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    pub layout: TopicLayout,
    pub settings: TopicSettings,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeysTopic {
    pub id: Option<TopicId>,
    pub has_leader: bool,
    /// The size of the largest value that it surely takes.
    pub max_value_bytes: usize,
}

impl Topology {
    #[inline]
    pub fn keys(&self) -> Option<&KeysTopic> {
        self.destinations.as_ref()?.keys.as_ref()
    }

    /// The partition that this record's verdict goes to, if that has no leader.
    #[inline]
    pub(super) fn leaderless_verdicts_partition(&self, record: &impl RecordView) -> Option<i32> {
        let token = record.header(header::WAIT)?;
        let partition = verdict_partition(token, self.destinations.as_ref()?.verdicts.layout.partitions());
        self.lacks_verdicts_leader(partition).then_some(partition)
    }

    pub(super) fn lacks_verdicts_leader(&self, partition: i32) -> bool {
        let has_leader =
            self.destinations.as_ref().and_then(|to| to.verdicts.layout.has_leader.get(partition as usize));
        has_leader == Some(&false)
    }

    /// The reason why the records of a staging partition have nowhere to go just now.
    pub fn obstacle(&self, route: &Route, partition: i32) -> Option<String> {
        self.destinations.as_ref()?.obstacle(route, partition)
    }
}

impl Destinations {
    pub fn dead_partition(&self, staging_partition: i32) -> i32 {
        staging_partition % self.dead.layout.partitions() as i32
    }

    fn obstacle(&self, route: &Route, partition: i32) -> Option<String> {
        let Some(&sink_has_leader) = self.sink.layout.has_leader.get(partition as usize) else {
            let unexplained = || format!("{} has no partition {partition} yet", route.sink);
            return Some(self.sink_too_narrow.clone().unwrap_or_else(unexplained));
        };
        if !sink_has_leader {
            return Some(format!("{}/{partition} has no leader", route.sink));
        }
        let dead = self.dead_partition(partition);
        (!self.dead.layout.has_leader[dead as usize]).then(|| format!("{}/{dead} has no leader", route.dead))
    }

    fn all(&self) -> [&Destination; 3] {
        [&self.sink, &self.dead, &self.verdicts]
    }

    /// The size of a batch that all of them take.
    pub(super) fn batch_bytes(&self) -> usize {
        let keys = self.keys.as_ref().map_or(usize::MAX, |keys| keys.max_value_bytes);
        self.all().iter().map(|topic| topic.settings.batch_bytes()).fold(keys, usize::min)
    }

    /// Whether a producer made for `earlier` must be replaced. Its batch size is fixed, and it is slow to learn of new
    /// partitions.
    pub(super) fn needs_new_producer(&self, earlier: &Self) -> bool {
        let partitions = |of: &Self| of.all().map(|topic| topic.layout.partitions());
        let keys_id = |of: &Self| of.keys.as_ref().map(|keys| keys.id);
        self.batch_bytes() != earlier.batch_bytes()
            || partitions(self) != partitions(earlier)
            || keys_id(self) != keys_id(earlier)
    }
}

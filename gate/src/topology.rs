//! What the gate keeps knowing about a route's topics.

use std::time::Duration;

use dropgate_bus::{Admin, BusError, Record, TopicLayout, TopicSettings, recovery_advice};
use dropgate_config::{Config, Route};
use dropgate_records::RecordView;
use dropgate_records::{TopicIds, header, verdict_partition};

/// A topic that the gate writes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    pub layout: TopicLayout,
    pub settings: TopicSettings,
}

/// A route's topics as last seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Topology {
    pub ids: TopicIds,
    pub staging_partitions: usize,
    pub staging_retention: Option<Duration>,
    /// `None` for a route that only observes.
    pub outlets: Option<Outlets>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Outlets {
    pub sink: Destination,
    pub dead: Destination,
    pub verdicts: Destination,
    /// Why the sink has fewer partitions than staging.
    sink_too_narrow: Option<String>,
    lacks_a_verdicts_leader: bool,
}

pub(crate) fn missing(route: &Route, topic: &str) -> BusError {
    let recovery_advice = if route.observes { String::new() } else { format!(". {}", recovery_advice(route, topic)) };
    BusError::failed("go on", format!("the topic {topic} does not exist{recovery_advice}"))
}

impl Topology {
    /// Also adds to the sink any partitions that staging has gained. A topic that has gone is not created again: that
    /// would hide its loss.
    pub fn survey(admin: &Admin, config: &Config, route: &Route) -> Result<Self, BusError> {
        let layout = |topic: &str| {
            admin.layout(topic)?.filter(|layout| layout.partitions() > 0).ok_or_else(|| missing(route, topic))
        };
        let destination =
            |topic: &str| Ok::<_, BusError>(Destination { layout: layout(topic)?, settings: admin.settings(topic)? });
        let staging_partitions = layout(&route.staging)?.partitions();
        let staging_retention = admin.settings(&route.staging)?.retention;
        if route.observes {
            let ids = TopicIds { staging: admin.ids(&[&route.staging])?[0], ..TopicIds::default() };
            return Ok(Self { ids, staging_partitions, staging_retention, outlets: None });
        }
        // A replay keeps its partition. If this fails, the replay that needs the partition says so.
        if let Some(replays) = &route.replays
            && layout(replays).is_ok_and(|layout| layout.partitions() < staging_partitions)
        {
            admin.grow(replays, staging_partitions).unwrap_or_default();
        }
        let sink = destination(&route.sink)?;
        let sink_too_narrow = (sink.layout.partitions() < staging_partitions).then(|| match admin.grow(&route.sink, staging_partitions) {
            Ok(()) => format!("{} is getting more partitions", route.sink),
            Err(error) => {
                let (brokers, sink) = (config.brokers(), &route.sink);
                format!("{error}; run: kafka-topics.sh --bootstrap-server {brokers} --alter --topic {sink} --partitions {staging_partitions}")
            }
        });
        let verdicts = destination(&route.verdicts)?;
        let lacks_a_verdicts_leader = verdicts.layout.has_leader.contains(&false);
        let outlets =
            Outlets { sink, dead: destination(&route.dead)?, verdicts, sink_too_narrow, lacks_a_verdicts_leader };
        let found = admin.ids(&[&route.staging, &route.sink, &route.dead, &route.ledger])?;
        let ids = TopicIds { staging: found[0], sink: found[1], dead: found[2], ledger: found[3] };
        Ok(Self { ids, staging_partitions, staging_retention, outlets: Some(outlets) })
    }

    /// The partition that this record's verdict goes to, if that has no leader.
    #[inline]
    pub fn leaderless_verdicts_partition(&self, record: &Record) -> Option<i32> {
        let outlets = self.outlets.as_ref().filter(|outlets| outlets.lacks_a_verdicts_leader)?;
        let partition = verdict_partition(record.header(header::WAIT)?, outlets.verdicts.layout.partitions());
        self.lacks_verdicts_leader(partition).then_some(partition)
    }

    pub fn lacks_verdicts_leader(&self, partition: i32) -> bool {
        self.outlets
            .as_ref()
            .is_some_and(|outlets| outlets.verdicts.layout.has_leader.get(partition as usize) == Some(&false))
    }

    /// Why the records of a staging partition have nowhere to go just now.
    pub fn obstacle(&self, route: &Route, partition: i32) -> Option<String> {
        self.outlets.as_ref()?.obstacle(route, partition)
    }
}

impl Outlets {
    pub fn dead_partition(&self, partition: i32) -> i32 {
        partition % self.dead.layout.partitions() as i32
    }

    fn obstacle(&self, route: &Route, partition: i32) -> Option<String> {
        let dead = self.dead_partition(partition);
        match self.sink.layout.has_leader.get(partition as usize) {
            None => {
                Some(self.sink_too_narrow.clone().unwrap_or(format!("{} has no partition {partition} yet", route.sink)))
            }
            Some(false) => Some(format!("{}/{partition} has no leader", route.sink)),
            Some(true) => {
                (!self.dead.layout.has_leader[dead as usize]).then(|| format!("{}/{dead} has no leader", route.dead))
            }
        }
    }

    /// The size of a batch that all three destinations take.
    pub fn batch_bytes(&self) -> usize {
        self.sink.settings.batch_bytes().min(self.dead.settings.batch_bytes()).min(self.verdicts.settings.batch_bytes())
    }
}

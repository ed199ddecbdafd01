//! The start-up check, and what the gate keeps knowing about a route's topics.

use std::time::{Duration, Instant};

use dropgate_bus::{Admin, BusError, Config, NewTopic, Route, TopicLayout, TopicSettings, hazards};

use crate::GateError;
use crate::service::Fault;

const VERDICT_RETENTION: Duration = Duration::from_secs(24 * 3600);

/// Creates the missing topics of every route, and refuses those that could lose a record.
pub(crate) fn prepare(admin: &Admin, config: &Config) -> Result<(), Fault> {
    let mut problems = Vec::new();
    for route in config.routes.iter().filter(|route| !route.observes) {
        let layouts =
            route.topics().into_iter().map(|(_, topic)| admin.layout(topic)).collect::<Result<Vec<_>, _>>()?;
        // Staging comes first in the list, and the sink second.
        let partitions =
            layouts[..2].iter().flatten().next().map_or(route.partitions, |layout| layout.partitions() as i32);
        let replicas = admin.broker_count(&route.staging)?.clamp(1, 3) as i32;
        let mut missing = Vec::new();
        for ((role, topic), layout) in route.topics().into_iter().zip(&layouts) {
            match layout {
                Some(layout) => problems.extend(hazards(role, topic, layout, &admin.settings(topic)?)),
                None => missing.push(new_topic(config, route, role, topic, partitions, replicas)),
            }
        }
        if problems.is_empty() && !missing.is_empty() {
            admin.create(&missing)?;
            missing.iter().for_each(|topic| {
                tracing::info!(topic = topic.name, partitions = topic.partitions, replicas, "created a topic")
            });
            await_visible(admin, &missing);
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(Fault::Fatal(GateError::UnsafeTopics(problems))) }
}

/// A new topic takes a moment to show on the brokers, which is no cause for a warning.
fn await_visible(admin: &Admin, topics: &[NewTopic]) {
    let deadline = Instant::now() + Duration::from_secs(3);
    while Instant::now() < deadline && topics.iter().any(|topic| admin.settings(&topic.name).is_err()) {
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn new_topic(config: &Config, route: &Route, role: &str, name: &str, partitions: i32, replicas: i32) -> NewTopic {
    let retention = match role {
        "verdicts" => Some(VERDICT_RETENTION),
        // A letter that outlived its entry would be open again.
        "ledger" => None,
        _ => route.retention,
    };
    // Each is stated, so that the cluster's defaults cannot weaken it.
    let mut settings = vec![
        ("cleanup.policy", "delete".into()),
        ("retention.ms", retention.map_or("-1".into(), |retention| retention.as_millis().to_string())),
        ("retention.bytes", "-1".into()),
        ("min.insync.replicas", if replicas >= 3 { "2" } else { "1" }.into()),
        ("unclean.leader.election.enable", "false".into()),
        (
            "message.timestamp.type",
            if matches!(role, "staging" | "replays") { "LogAppendTime" } else { "CreateTime" }.into(),
        ),
    ];
    if matches!(role, "sink" | "dead" | "replays") {
        // Staging's limit is on compressed bytes, perhaps by a better codec than ours. A broker takes requests of 100 MiB.
        settings.push(("max.message.bytes", (4 * config.limits.max_bytes).clamp(64 << 20, 96 << 20).to_string()));
    }
    if role == "sink" && config.routes.iter().all(|other| other.staging != name) {
        settings.push(("message.timestamp.after.max.ms", i64::MAX.to_string()));
    }
    let partitions = match role {
        "ledger" => 1,
        // A waiting producer reads one partition, so more of them mean fewer verdicts of others to pass over.
        "verdicts" if !route.is_built_in() => (4 * partitions).min(partitions.max(64)),
        _ => partitions,
    };
    NewTopic { name: name.into(), partitions, replicas, settings }
}

/// A topic that the gate writes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    pub layout: TopicLayout,
    pub settings: TopicSettings,
}

/// A route's topics as last seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Topology {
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
}

impl Topology {
    /// Also adds to the sink any partitions that staging has gained. A topic that has gone is not created again: that
    /// would hide its loss.
    pub fn survey(admin: &Admin, config: &Config, route: &Route) -> Result<Self, BusError> {
        let layout = |topic: &str| {
            admin
                .layout(topic)?
                .filter(|layout| layout.partitions() > 0)
                .ok_or_else(|| BusError(format!("the topic {topic} does not exist")))
        };
        let destination =
            |topic: &str| Ok::<_, BusError>(Destination { layout: layout(topic)?, settings: admin.settings(topic)? });
        let staging_partitions = layout(&route.staging)?.partitions();
        let staging_retention = admin.settings(&route.staging)?.retention;
        if route.observes {
            return Ok(Self { staging_partitions, staging_retention, outlets: None });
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
        let outlets =
            Outlets { sink, dead: destination(&route.dead)?, verdicts: destination(&route.verdicts)?, sink_too_narrow };
        Ok(Self { staging_partitions, staging_retention, outlets: Some(outlets) })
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
        match self.sink.layout.led.get(partition as usize) {
            None => {
                Some(self.sink_too_narrow.clone().unwrap_or(format!("{} has no partition {partition} yet", route.sink)))
            }
            Some(false) => Some(format!("{}/{partition} has no leader", route.sink)),
            Some(true) => {
                (!self.dead.layout.led[dead as usize]).then(|| format!("{}/{dead} has no leader", route.dead))
            }
        }
    }

    /// The size of a batch that all three destinations take.
    pub fn batch_bytes(&self) -> usize {
        self.sink.settings.batch_bytes().min(self.dead.settings.batch_bytes()).min(self.verdicts.settings.batch_bytes())
    }
}

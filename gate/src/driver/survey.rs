//! Reading a route's topology from the cluster.

use dropgate_bus::{Admin, BusError, TopicLayout, recovery_advice};
use dropgate_config::{Config, Route};
use dropgate_records::TopicIds;

use crate::core::{Destination, Destinations, Topology};

pub(super) fn missing_topic(route: &Route, topic: &str) -> BusError {
    let error = BusError::MissingTopic { topic: topic.into() };
    if route.observes { error } else { error.advise(format!(". {}", recovery_advice(route, topic))) }
}

/// Also adds to the sink any partitions that staging has gained. A topic that has gone is not created again, since that
/// would hide its loss.
pub(super) fn survey(admin: &Admin, config: &Config, route: &Route) -> Result<Topology, BusError> {
    let layout = |topic: &str| -> Result<TopicLayout, BusError> {
        admin.layout(topic)?.filter(|layout| layout.partitions() > 0).ok_or_else(|| missing_topic(route, topic))
    };
    let destination =
        |topic: &str| Ok::<_, BusError>(Destination { layout: layout(topic)?, settings: admin.settings(topic)? });
    let staging_partitions = layout(&route.staging)?.partitions();
    let staging_retention = admin.settings(&route.staging)?.retention;
    if route.observes {
        let ids = TopicIds { staging: admin.ids(&[&route.staging])?[0], ..TopicIds::default() };
        return Ok(Topology { ids, staging_partitions, staging_retention, destinations: None });
    }
    if let Some(replays) = &route.replays
        && layout(replays).is_ok_and(|layout| layout.partitions() < staging_partitions)
    {
        // A replay keeps its partition. If this fails, the replay that needs the partition says so.
        let _ = admin.grow(replays, staging_partitions);
    }
    let sink = destination(&route.sink)?;
    let is_too_narrow = sink.layout.partitions() < staging_partitions;
    let sink_too_narrow = is_too_narrow.then(|| grow_sink(admin, config, &route.sink, staging_partitions));
    let destinations = Destinations {
        sink,
        verdicts: destination(&route.verdicts)?,
        dead: destination(&route.dead)?,
        sink_too_narrow,
    };
    let found = admin.ids(&[&route.staging, &route.sink, &route.dead, &route.ledger])?;
    let ids = TopicIds { staging: found[0], sink: found[1], dead: found[2], ledger: found[3] };
    Ok(Topology { ids, staging_partitions, staging_retention, destinations: Some(destinations) })
}

/// Gives the cause to show for the partitions that wait meanwhile.
fn grow_sink(admin: &Admin, config: &Config, sink: &str, partitions: usize) -> String {
    match admin.grow(sink, partitions) {
        Ok(()) => format!("{sink} is getting more partitions"),
        Err(error) => format!(
            "{error}; run: kafka-topics.sh --bootstrap-server {} --alter --topic {sink} --partitions {partitions}",
            config.brokers()
        ),
    }
}

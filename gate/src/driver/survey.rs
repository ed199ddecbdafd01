//! Reading a route's topology from the cluster.

use dropgate_bus::{Admin, BusError, TopicLayout, TopicPlan, TopicSettings, recovery_advice};
use dropgate_config::{Config, Route, TopicRole};
use dropgate_records::{KeyBatch, TopicIds};

use crate::core::{Destination, Destinations, KeysTopic, Topology};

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
        keys: keys_topic(admin, config, route)?,
        sink_too_narrow,
    };
    let found = admin.ids(&[&route.staging, &route.sink, &route.dead, &route.ledger])?;
    let ids = TopicIds { staging: found[0], sink: found[1], dead: found[2], ledger: found[3] };
    Ok(Topology { ids, staging_partitions, staging_retention, destinations: Some(destinations) })
}

/// `None` if the gate may not use the topic. One that is missing is created, since the gates can go on without what it held.
fn keys_topic(admin: &Admin, config: &Config, route: &Route) -> Result<Option<KeysTopic>, BusError> {
    let name = route.keys.as_str();
    let find = || {
        if let Some(layout) = admin.layout(name)? {
            return Ok(layout);
        }
        admin.create(&[TopicPlan { config, route, role: TopicRole::Keys, name }.new_topic(admin)?])?;
        tracing::warn!(topic = name, "created the keys topic; only the gates that are running know the earlier keys");
        admin.layout(name)?.ok_or_else(|| BusError::MissingTopic { topic: name.into() })
    };
    let layout = match find() {
        Err(BusError::TopicDenied { .. }) => return Ok(None),
        found => found?,
    };
    Ok(Some(KeysTopic {
        id: admin.ids(&[name])?[0],
        has_leader: layout.has_leader.get(KeyBatch::LOG_PARTITION as usize) == Some(&true),
        max_value_bytes: admin.settings(name)?.batch_bytes().saturating_sub(TopicSettings::RECORD_OVERHEAD).max(1),
    }))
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

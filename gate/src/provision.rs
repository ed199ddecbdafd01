//! The start-up check of the topics, which creates those that are missing.

use std::time::{Duration, Instant};

use dropgate_bus::{Admin, Config, NewTopic, Route, hazards};

use crate::GateError;
use crate::error::Fault;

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

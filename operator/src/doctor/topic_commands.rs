//! The commands that create a config's topics, for a cluster on which the gate may not.

use std::collections::BTreeSet;

use dropgate_bus::{Admin, BusError, NewTopic, TopicPlan};
use dropgate_config::Config;
use serde::Serialize;

/// Kafka has it from 3.6. Without it, a sink refuses only records whose timestamps lie far ahead.
const RECENT_SETTING: &str = "message.timestamp.after.max.ms";

#[derive(Debug, Serialize)]
pub struct TopicCommand {
    pub route: String,
    pub topic: String,
    pub command: String,
}

/// One for each topic that does not exist, or that this login may not see.
pub fn topic_commands(config: &Config) -> Result<Vec<TopicCommand>, BusError> {
    let admin = Admin::connect(config)?;
    let mut commands = Vec::new();
    let mut seen = BTreeSet::new();
    for route in config.routes.iter().filter(|route| !route.observes) {
        for (role, name) in route.topics().into_iter().filter(|(_, name)| seen.insert(*name)) {
            match admin.layout(name) {
                Ok(Some(_)) => continue,
                Ok(None) | Err(BusError::TopicDenied { .. }) => {}
                Err(cause) => return Err(cause),
            }
            let mut wanted = TopicPlan { config, route, role, name }.new_topic(&admin)?;
            let topic = match admin.allowed_form(&wanted) {
                Ok(allowed) => allowed,
                // The cluster's limits are not known then, or an administrator may be free of them.
                Err(BusError::TopicDenied { .. } | BusError::AgainstPolicy { .. }) => {
                    wanted.settings.retain(|(key, _)| *key != RECENT_SETTING);
                    wanted
                }
                Err(cause) => return Err(cause),
            };
            commands.push(TopicCommand {
                route: route.name.clone(),
                topic: name.into(),
                command: command(config, &topic),
            });
        }
    }
    Ok(commands)
}

fn command(config: &Config, topic: &NewTopic) -> String {
    let start = ["kafka-topics.sh", "--bootstrap-server", config.brokers(), "--command-config", "admin.properties"];
    let mut words = Vec::from(start.map(String::from));
    words.extend(["--create", "--if-not-exists", "--topic", &topic.name].map(String::from));
    words.extend(["--partitions".into(), topic.partitions.to_string()]);
    if topic.replicas > 0 {
        words.extend(["--replication-factor".into(), topic.replicas.to_string()]);
    }
    for (key, value) in &topic.settings {
        words.extend(["--config".into(), format!("{key}={value}")]);
    }
    shell_words::join(words)
}

//! The settings that a route's topics are created with, and how those of existing topics follow the config.

use std::time::Duration;

use crate::{Admin, BusError, NewTopic, TopicSettings};
use dropgate_config::TopicRole;
use dropgate_config::{Config, Route};

const VERDICT_RETENTION: Duration = Duration::from_secs(24 * 3600);
/// Every door reads the whole contracts topic, and compaction removes heartbeats only from closed segments.
const HEARTBEAT_SEGMENT: Duration = Duration::from_mins(10);
/// Room beside the datum for a key, headers and the batch's own fields.
const RECORD_MARGIN: usize = 256 << 10;
/// Room for the headers that the gate adds to a staged record.
const HEADER_MARGIN: usize = 64 << 10;

/// Every topic that the gate creates states these, so that the cluster's defaults cannot weaken it.
const STATED: [&str; 6] = [
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    "min.insync.replicas",
    "unclean.leader.election.enable",
    "message.timestamp.type",
];
/// Managed clusters forbid these, so a topic of the gate's may lack them.
const OFTEN_FORBIDDEN: [&str; 2] = ["min.insync.replicas", "unclean.leader.election.enable"];

pub struct TopicPlan<'a> {
    pub config: &'a Config,
    pub route: &'a Route,
    pub role: TopicRole,
    pub name: &'a str,
}

/// A setting that is not as the config says.
#[derive(Debug, PartialEq, Eq)]
pub struct Drift {
    pub key: &'static str,
    pub actual: String,
    pub wanted: String,
    /// Whether the gate changes it at its start. It never makes a change that would delete records.
    pub is_corrected: bool,
}

impl TopicPlan<'_> {
    fn retention(&self) -> Option<Duration> {
        match self.role {
            TopicRole::Verdicts => Some(VERDICT_RETENTION),
            TopicRole::Keys => Some(self.route.key_retention()),
            TopicRole::Contracts | TopicRole::Stages => None,
            // The ledger has these letters as replayed, so they must wait for a stage however long it is away.
            TopicRole::Requeued => None,
            // A letter that outlived its entry would be open again.
            TopicRole::Ledger => None,
            _ => self.route.retention,
        }
    }

    fn max_bytes(&self) -> Option<usize> {
        let datum = self.config.limits.max_bytes;
        match self.role {
            TopicRole::Staging => Some((datum + RECORD_MARGIN).max(TopicSettings::default().max_bytes)),
            // Staging's limit is on compressed bytes, perhaps by a better codec than ours. A broker takes requests of 100 MiB.
            TopicRole::Sink | TopicRole::Dead | TopicRole::Replays | TopicRole::Failed | TopicRole::Requeued => {
                Some((4 * datum).clamp(64 << 20, 96 << 20))
            }
            TopicRole::Contracts => Some(16 << 20),
            _ => None,
        }
    }

    /// The request that creates it, to match the route's topics that exist.
    pub fn new_topic(&self, admin: &Admin) -> Result<NewTopic, BusError> {
        let Self { config, route, role, name } = *self;
        let visible = |topic| match admin.layout(topic) {
            Err(BusError::TopicDenied { .. }) => Ok(None),
            found => found,
        };
        let existing = visible(&route.staging)?.or(visible(&route.sink)?);
        let partitions = existing.map_or(route.partitions, |layout| layout.partitions() as i32);
        let replicas = admin.broker_count(&route.staging)?.clamp(1, 3) as i32;
        let values = [
            if role.has_heartbeats() { "compact" } else { "delete" }.into(),
            millis(self.retention()),
            "-1".into(),
            if replicas >= 3 { "2" } else { "1" }.into(),
            "false".into(),
            if role.is_input() || role.has_heartbeats() { "LogAppendTime" } else { "CreateTime" }.into(),
        ];
        let mut settings = Vec::from_iter(STATED.into_iter().zip(values));
        if let Some(bytes) = self.max_bytes() {
            settings.push(("max.message.bytes", bytes.to_string()));
        }
        if role.has_heartbeats() {
            settings.push(("segment.ms", HEARTBEAT_SEGMENT.as_millis().to_string()));
        }
        if role == TopicRole::Sink && config.routes.iter().all(|other| other.staging != name) {
            settings.push(("message.timestamp.after.max.ms", i64::MAX.to_string()));
        }
        let partitions = match role {
            // A waiting producer reads one partition, so more of them mean fewer verdicts of others to pass over.
            TopicRole::Verdicts if !route.is_built_in() => (4 * partitions).min(partitions.max(64)),
            _ => role.fixed_partitions().unwrap_or(partitions),
        };
        let size_margin = if role == TopicRole::Staging { HEADER_MARGIN } else { 0 };
        Ok(NewTopic { name: name.into(), partitions, replicas, settings, size_margin })
    }

    /// `last_retention` is the route's `retention` as its gates last ran.
    pub fn drifts(&self, actual: &TopicSettings, last_retention: Option<Duration>) -> Vec<Drift> {
        let is_gates_own = STATED.iter().all(|key| actual.overridden.contains(*key) || OFTEN_FORBIDDEN.contains(key));
        let is_ledger = self.role == TopicRole::Ledger;
        let wanted = self.retention();
        let mut drifts = Vec::new();
        // With no `retention` in the config, one that somebody gave the topic by hand stays.
        let config_decides = wanted.is_some() || actual.retention == last_retention;
        if self.role != TopicRole::Verdicts && (is_ledger || config_decides) && actual.retention != wanted {
            let is_too_low = actual.retention.unwrap_or(Duration::MAX) < wanted.unwrap_or(Duration::MAX);
            drifts.push(Drift {
                key: "retention.ms",
                actual: millis(actual.retention),
                wanted: millis(wanted),
                is_corrected: is_too_low && (is_gates_own || is_ledger),
            });
        }
        let raise = |key, actual, wanted| Drift { key, actual, wanted, is_corrected: true };
        if is_ledger && let Some(bytes) = actual.retention_bytes {
            drifts.push(raise("retention.bytes", bytes.to_string(), "-1".into()));
        }
        // A cluster may cap the size below what the gate asks for, and still leave room for every record.
        let needed = self.config.limits.max_bytes + RECORD_MARGIN + HEADER_MARGIN;
        if is_gates_own && let Some(bytes) = self.max_bytes().filter(|bytes| actual.max_bytes < needed.min(*bytes)) {
            drifts.push(raise("max.message.bytes", actual.max_bytes.to_string(), bytes.to_string()));
        }
        drifts
    }

    /// The shell command that makes the change.
    pub fn command(&self, Drift { key, wanted, .. }: &Drift) -> String {
        let brokers = self.config.brokers();
        format!(
            "kafka-configs.sh --bootstrap-server {brokers} --alter --topic {} --add-config {key}={wanted}",
            self.name
        )
    }
}

fn millis(retention: Option<Duration>) -> String {
    retention.map_or("-1".into(), |retention| retention.as_millis().to_string())
}

/// What to do about a topic that is missing or was replaced, on a route that has been used.
pub fn recovery_advice(route: &Route, topic: &str) -> String {
    format!(
        "If its name in the config is wrong, correct it. To go on without what it held, run: dropgate accept-topic {topic} --route {} --why TEXT",
        route.name
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Option<Duration> = Some(Duration::from_secs(60));
    const HOUR: Option<Duration> = Some(Duration::from_secs(3600));

    /// What the gate would set `retention.ms` to, and whether it does so itself.
    fn change(role: TopicRole, is_own: bool, [config, last, actual]: [Option<Duration>; 3]) -> Option<(String, bool)> {
        let project = Config::default();
        let route = Route { retention: config, ..project.routes[0].clone() };
        let overridden = STATED.iter().filter(|_| is_own).map(ToString::to_string).collect();
        let actual = TopicSettings { retention: actual, max_bytes: usize::MAX, overridden, ..TopicSettings::default() };
        let drift = TopicPlan { config: &project, route: &route, role, name: "t" }.drifts(&actual, last).pop()?;
        Some((drift.wanted, drift.is_corrected))
    }

    #[test]
    fn retention_is_lengthened_and_never_shortened() {
        assert_eq!(change(TopicRole::Sink, true, [HOUR, MINUTE, MINUTE]), Some(("3600000".into(), true)));
        assert_eq!(change(TopicRole::Sink, true, [None, MINUTE, MINUTE]), Some(("-1".into(), true)));
        assert_eq!(change(TopicRole::Sink, true, [MINUTE, HOUR, HOUR]), Some(("60000".into(), false)));
        assert_eq!(change(TopicRole::Sink, true, [HOUR, HOUR, HOUR]), None);
    }

    #[test]
    fn what_somebody_else_has_set_stays_except_on_the_ledger() {
        assert_eq!(change(TopicRole::Sink, true, [None, None, MINUTE]), None);
        assert_eq!(change(TopicRole::Staging, false, [HOUR, None, MINUTE]), Some(("3600000".into(), false)));
        assert_eq!(change(TopicRole::Ledger, false, [HOUR, None, HOUR]), Some(("-1".into(), true)));
    }
}

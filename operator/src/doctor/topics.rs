//! The checks of a route's topics. They do no I/O.

use dropgate_bus::{TopicLayout, TopicPlan, TopicSettings, unsafe_settings};
use dropgate_config::{Config, Route, TopicRole};
use dropgate_records::Refusal;

use super::check::{Check, Findings, Grade};

pub(super) struct Topic<'a> {
    pub role: TopicRole,
    pub name: &'a str,
    pub layout: TopicLayout,
    pub settings: TopicSettings,
}

fn staging<'t>(topics: &'t [Topic<'t>]) -> Option<&'t Topic<'t>> {
    topics.iter().find(|topic| topic.role == TopicRole::Staging)
}

pub(super) fn check_safety(route: &Route, topics: &[Topic<'_>], brokers: usize, findings: &mut Findings) {
    let needed = staging(topics).map_or(0, |staging| staging.layout.partitions());
    for Topic { role, name, layout, settings } in topics {
        for problem in unsafe_settings(*role, name, layout, settings) {
            findings.add(if route.observes { Grade::Warning } else { Grade::Failed }, problem);
        }
        if layout.has_leader.contains(&false) {
            findings.add(Grade::Failed, format_args!("a partition of {name} has no leader"));
        }
        if matches!(role, TopicRole::Sink | TopicRole::Replays) && layout.partitions() < needed {
            findings.add(Grade::Failed, format_args!("{name} needs {needed} partitions, as staging has"));
        }
        if brokers >= 3 && (layout.replicas < 3 || settings.min_in_sync < 2) {
            let message =
                format!("one broker's loss can lose records of {name}; give it 3 replicas and min.insync.replicas=2");
            findings.add(Grade::Warning, message);
        }
    }
}

pub(super) fn check_retention(route: &Route, topics: &[Topic<'_>]) -> Vec<Check> {
    let mut findings = Findings::new("retention", Some(route));
    for Topic { role, name, settings, .. } in topics {
        let limit = match (settings.retention, settings.retention_bytes) {
            (Some(time), _) => format!("after {}", humantime::format_duration(time)),
            (None, Some(bytes)) => format!("past {bytes} bytes a partition"),
            (None, None) => continue,
        };
        let consequence = match role {
            TopicRole::Staging | TopicRole::Replays => "judged or not",
            TopicRole::Dead => "open letters too",
            TopicRole::Sink => "read or not",
            TopicRole::Ledger => "and work on dead letters then stops; set retention.ms and retention.bytes to -1",
            _ => continue,
        };
        let grade = if *role == TopicRole::Ledger { Grade::Failed } else { Grade::Warning };
        findings.add(grade, format_args!("the {role} topic {name} deletes records {limit}, {consequence}"));
    }
    findings.or_ok("no record expires")
}

/// Finds the settings that are not as the config says. [`check_retention`] reports the ledger's.
///
/// `objection` gives the broker's words if the cluster would refuse to give a topic's setting a value.
pub(super) fn check_drift(
    config: &Config,
    route: &Route,
    topics: &[Topic<'_>],
    objection: impl Fn(&str, &str, &str) -> Option<String>,
) -> Vec<Check> {
    let mut checks = Vec::new();
    for Topic { role, name, settings, .. } in topics.iter().filter(|topic| topic.role != TopicRole::Ledger) {
        let plan = TopicPlan { config, route, role: *role, name };
        for drift in plan.drifts(settings, None) {
            let (check, setting) = if drift.key == "retention.ms" {
                ("retention", "the route's `retention`")
            } else {
                ("sizes", "`limits.max_bytes`")
            };
            let mut findings = Findings::new(check, Some(route));
            let difference =
                format!("{name} has {}={}, and the config asks for {}", drift.key, drift.actual, drift.wanted);
            match objection(name, drift.key, &drift.wanted) {
                Some(words) => findings
                    .add(Grade::Warning, format_args!("{difference}; lower {setting}, since the broker says: {words}")),
                None => {
                    let grade = if drift.is_corrected { Grade::Failed } else { Grade::Warning };
                    findings.add_with_commands(grade, difference, vec![plan.command(&drift)]);
                }
            }
            checks.extend(findings.found);
        }
    }
    checks
}

pub(super) fn check_sizes(route: &Route, topics: &[Topic<'_>]) -> Vec<Check> {
    let mut findings = Findings::new("sizes", Some(route));
    let staged = staging(topics).map_or(0, |staging| staging.settings.max_bytes);
    // The gate's headers come on top.
    let needed = staged + 2 * Refusal::MAX_BYTES;
    for Topic { role, name, settings, .. } in topics.iter().filter(|topic| topic.settings.max_bytes < needed) {
        let consequence = match role {
            TopicRole::Sink => "a valid record can be refused as unforwardable",
            TopicRole::Dead => "a letter can be truncated",
            _ => continue,
        };
        let message = format!(
            "{name} takes {} bytes and staging {staged}, so {consequence}; set its max.message.bytes to {needed} or more",
            settings.max_bytes
        );
        findings.add(Grade::Warning, message);
    }
    findings.or_ok("whatever staging takes fits the sink and the dead letters")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topic(role: TopicRole, partitions: usize) -> Topic<'static> {
        let layout = TopicLayout { has_leader: vec![true; partitions], replicas: 1 };
        Topic { role, name: "topic", layout, settings: TopicSettings::default() }
    }

    fn grades(checks: &[Check]) -> Vec<Grade> {
        checks.iter().map(|check| check.grade).collect()
    }

    #[test]
    fn retention_fails_only_for_the_ledger() {
        let route = &Config::default().routes[0];
        let mut topics = [topic(TopicRole::Sink, 1), topic(TopicRole::Ledger, 1), topic(TopicRole::Verdicts, 1)];
        assert_eq!(grades(&check_retention(route, &topics)), [Grade::Ok]);
        for topic in &mut topics {
            topic.settings.retention_bytes = Some(1000);
        }
        assert_eq!(grades(&check_retention(route, &topics)), [Grade::Warning, Grade::Failed]);
    }

    #[test]
    fn the_sink_needs_room_for_the_gates_headers() {
        let route = &Config::default().routes[0];
        let mut topics = [topic(TopicRole::Staging, 1), topic(TopicRole::Sink, 1)];
        assert_eq!(grades(&check_sizes(route, &topics)), [Grade::Warning]);
        topics[1].settings.max_bytes += 2 * Refusal::MAX_BYTES;
        assert_eq!(grades(&check_sizes(route, &topics)), [Grade::Ok]);
    }

    #[test]
    fn a_sink_with_fewer_partitions_than_staging_fails() {
        let route = &Config::default().routes[0];
        let mut findings = Findings::new("topics", None);
        check_safety(route, &[topic(TopicRole::Staging, 4), topic(TopicRole::Sink, 2)], 1, &mut findings);
        assert_eq!(grades(&findings.found), [Grade::Failed]);
        assert_eq!(findings.found[0].message, "topic needs 4 partitions, as staging has");
    }
}

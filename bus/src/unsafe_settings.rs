//! The settings with which a topic could lose a record. The gate refuses them, and `doctor` reports them.

use crate::{TopicLayout, TopicSettings};
use dropgate_config::TopicRole;
use dropgate_records::Refusal;

pub fn unsafe_settings(role: TopicRole, topic: &str, layout: &TopicLayout, settings: &TopicSettings) -> Vec<String> {
    let verdict_bytes = 2 * Refusal::MAX_BYTES;
    let checks = [
        (
            matches!(role, TopicRole::Staging | TopicRole::Replays) && settings.compacted,
            "is compacted, so a record could vanish before it is judged; set cleanup.policy=delete".into(),
        ),
        (
            role == TopicRole::Dead && settings.compacted,
            "is compacted, so one dead letter would erase another; set cleanup.policy=delete".into(),
        ),
        (
            role == TopicRole::Ledger && settings.compacted,
            "is compacted, and its entries have no keys; set cleanup.policy=delete".into(),
        ),
        (
            role == TopicRole::Verdicts && settings.max_bytes < verdict_bytes,
            format!("has no room for a verdict; set max.message.bytes to {verdict_bytes} or more"),
        ),
        (
            layout.replicas > 1 && settings.unclean_election,
            "may lose committed records; set unclean.leader.election.enable=false".into(),
        ),
    ];
    checks
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, hazard): (_, String)| format!("the {role} topic {topic} {hazard}"))
        .collect()
}

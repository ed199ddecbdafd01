//! The settings with which a topic could lose a record. The gate refuses them, and `doctor` reports them.

use dropgate_config::TopicRole;
use dropgate_records::Refusal;

use crate::{TopicLayout, TopicSettings};

const MIN_VERDICT_BYTES: usize = 2 * Refusal::MAX_BYTES;

/// One sentence for each, with the setting to change.
pub fn unsafe_settings(role: TopicRole, topic: &str, layout: &TopicLayout, settings: &TopicSettings) -> Vec<String> {
    let mut found = Vec::new();
    let mut add = |problem: &str| found.push(format!("the {role} topic {topic} {problem}"));
    let harm_of_compaction = match role {
        TopicRole::Staging | TopicRole::Replays => Some("so a record could vanish before it is judged"),
        TopicRole::Dead | TopicRole::Failed | TopicRole::Requeued => Some("so one dead letter would erase another"),
        TopicRole::Ledger | TopicRole::Keys => Some("and its entries have no keys"),
        TopicRole::Sink | TopicRole::Verdicts | TopicRole::Contracts | TopicRole::Stages => None,
    };
    if settings.compacted
        && let Some(harm) = harm_of_compaction
    {
        add(&format!("is compacted, {harm}; set cleanup.policy=delete"));
    }
    if role == TopicRole::Verdicts && settings.max_bytes < MIN_VERDICT_BYTES {
        add(&format!("has no room for a verdict; set max.message.bytes to {MIN_VERDICT_BYTES} or more"));
    }
    if role == TopicRole::Keys
        && let Some(needed) = role.fixed_partitions().filter(|needed| layout.partitions() < *needed as usize)
    {
        add(&format!("needs {needed} partitions"));
    }
    if layout.replicas > 1 && settings.unclean_election {
        add("may lose committed records; set unclean.leader.election.enable=false");
    }
    found
}

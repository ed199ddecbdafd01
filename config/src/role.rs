//! What a topic is for in its route.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicRole {
    Staging,
    Sink,
    Dead,
    Verdicts,
    Ledger,
    Replays,
    Keys,
    Contracts,
    Stages,
    Failed,
    Requeued,
}

impl TopicRole {
    /// Whether the gate reads and judges the topic's records.
    pub fn is_input(self) -> bool {
        matches!(self, Self::Staging | Self::Replays)
    }

    /// The number of partitions, if it does not follow that of staging.
    pub fn fixed_partitions(self) -> Option<i32> {
        match self {
            Self::Ledger | Self::Contracts | Self::Stages | Self::Failed | Self::Requeued => Some(1),
            Self::Keys => Some(3),
            _ => None,
        }
    }

    /// Whether the route works without the topic, if the gate's ACLs do not cover it.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Keys | Self::Contracts) || self.is_for_stages()
    }

    /// Whether only stages, readers and operators write to the topic.
    pub fn is_for_stages(self) -> bool {
        matches!(self, Self::Stages | Self::Failed | Self::Requeued)
    }

    /// Whether each key's last record is the state of something, which is written again every few seconds.
    pub fn has_heartbeats(self) -> bool {
        matches!(self, Self::Contracts | Self::Stages)
    }
}

/// The ending of the topic's default name.
impl fmt::Display for TopicRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Staging => "staging",
            Self::Sink => "sink",
            Self::Dead => "dead",
            Self::Verdicts => "verdicts",
            Self::Ledger => "ledger",
            Self::Replays => "replays",
            Self::Keys => "keys",
            Self::Contracts => "contracts",
            Self::Stages => "stages",
            Self::Failed => "failed",
            Self::Requeued => "requeued",
        })
    }
}

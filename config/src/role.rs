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
}

impl TopicRole {
    /// Whether the gate reads and judges the topic's records.
    pub fn is_input(self) -> bool {
        matches!(self, Self::Staging | Self::Replays)
    }
}

/// The role's key in a `[[route]]` table.
impl fmt::Display for TopicRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Staging => "staging",
            Self::Sink => "sink",
            Self::Dead => "dead",
            Self::Verdicts => "verdicts",
            Self::Ledger => "ledger",
            Self::Replays => "replays",
        })
    }
}

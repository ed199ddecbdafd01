//! What a worker is told once, at its start.

use std::str::FromStr;
use std::time::Duration;

use dropgate_config::Route;
use dropgate_records::Origin;

use super::budgets::SharedBudgets;

#[derive(Clone)]
pub(crate) struct WorkerSettings {
    /// One lane of a route.
    pub route: Route,
    /// The name that goes in each refusal.
    pub gate_id: String,
    pub start_from: Vec<StartFrom>,
    /// Whether this gate has just created the sink, so that nothing can have been judged before.
    pub is_new_route: bool,
    /// Whether a topic keeps its records for less time than the config says.
    pub is_retention_behind: bool,
    /// The time for which an idle session waits for records before it looks for other news.
    pub idle_wait: Duration,
    pub budgets: SharedBudgets,
}

impl WorkerSettings {
    pub const MIN_IDLE_WAIT: Duration = Duration::from_millis(50);
    pub const MAX_IDLE_WAIT: Duration = Duration::from_secs(1);
}

/// An operator's answer for the partitions where the gate cannot know where to start. It never moves any other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StartFrom {
    /// After the last record that the sink or the dead letters hold, or else that was observed, or at the first that exists.
    Resume,
    Earliest,
    Latest,
    /// One partition's offset. It overrides the other answers.
    At(Origin),
}

impl FromStr for StartFrom {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "resume" => Self::Resume,
            "earliest" => Self::Earliest,
            "latest" => Self::Latest,
            _ => Self::At(text.parse().map_err(|_| "give `resume`, `earliest`, `latest`, or TOPIC/PARTITION/OFFSET")?),
        })
    }
}

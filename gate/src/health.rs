use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Health {
    pub ready: bool,
    pub stopping: bool,
    pub gate: String,
    pub contracts: ContractsHealth,
    /// The registry's last failure. It holds no partition by itself, since known schemas need no registry.
    pub registry_problem: Option<String>,
    pub routes: Vec<RouteHealth>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ContractsHealth {
    pub hash: String,
    /// The reason why the contracts on disk are not the ones in use.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RouteHealth {
    pub route: String,
    pub observes: bool,
    /// Whether records flow on all of this gate's partitions.
    pub ready: bool,
    #[serde(flatten)]
    pub staging: LaneHealth,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replays: Option<LaneHealth>,
    /// `None` for a route that remembers no keyed drops: it only observes, or may not use its keys topic.
    pub keys: Option<KeysHealth>,
}

/// A route's memory of keyed drops.
#[derive(Clone, Debug, Serialize)]
pub struct KeysHealth {
    pub remembered: usize,
    /// The number of keys that `max_keys` has evicted within their window.
    pub evicted: u64,
}

/// One topic that the gate reads.
#[derive(Clone, Debug, Default, Serialize)]
pub struct LaneHealth {
    pub topic: String,
    /// The fault that stops all of its partitions.
    pub problem: Option<String>,
    /// The partitions that this gate reads, each with the number of offsets that are not yet judged.
    pub lag: BTreeMap<i32, i64>,
    /// The same for all gates together. `None` while that is not known.
    #[serde(skip)]
    pub total_lag: Option<i64>,
    /// Those of its partitions that a fault of the system holds, each with the cause.
    pub held: BTreeMap<i32, String>,
    /// The age of the oldest record that waits for any gate.
    pub lag_seconds: f64,
    pub retention_seconds: Option<u64>,
}

impl RouteHealth {
    pub fn lanes(&self) -> impl Iterator<Item = &LaneHealth> {
        std::iter::once(&self.staging).chain(&self.replays)
    }
}

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Health {
    pub ready: bool,
    pub stopping: bool,
    pub gate: String,
    pub routes: Vec<RouteHealth>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RouteHealth {
    pub route: String,
    /// Whether records flow on all of this gate's partitions.
    pub ready: bool,
    /// What stops the whole route.
    pub problem: Option<String>,
    /// The staging partitions that this gate reads, each with the offsets that it has yet to commit.
    pub lag: BTreeMap<i32, i64>,
    /// Those of them that a fault of the system holds, each with the cause.
    pub held: BTreeMap<i32, String>,
}

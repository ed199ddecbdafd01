use std::collections::{BTreeMap, BTreeSet};

/// A worker's part of the gate's health.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct WorkerStatus {
    /// The fault that stops all of its partitions.
    pub problem: Option<String>,
    /// By assigned partition: the number of offsets that are not yet judged.
    pub lag: BTreeMap<i32, i64>,
    /// The partitions whose end no fetch has shown yet, so that their lag is not known.
    pub unfetched: BTreeSet<i32>,
    /// By partition: the fault that holds it.
    pub held: BTreeMap<i32, String>,
}

impl WorkerStatus {
    pub fn with_problem(problem: impl Into<String>) -> Self {
        Self { problem: Some(problem.into()), ..Self::default() }
    }
}

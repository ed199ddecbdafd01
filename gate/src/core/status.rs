use std::collections::BTreeMap;

/// A worker's part of the gate's health.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct WorkerStatus {
    /// The fault that stops all of its partitions.
    pub problem: Option<String>,
    /// By assigned partition: the number of offsets that are not yet judged.
    pub lag: BTreeMap<i32, i64>,
    /// By partition: the fault that holds it.
    pub held: BTreeMap<i32, String>,
}

impl WorkerStatus {
    pub fn with_problem(problem: impl Into<String>) -> Self {
        Self { problem: Some(problem.into()), ..Self::default() }
    }
}

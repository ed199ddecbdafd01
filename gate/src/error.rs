use std::collections::BTreeMap;

use dropgate_bus::BusError;

/// Why a gate, or one of its routes, stopped by itself. Each of these needs a person.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GateError {
    #[error("{}", .0.join("\n"))]
    UnsafeTopics(Vec<String>),
    #[error("the gate will not guess where to start:\n  {}\nSay where with --start-from: `resume` (after the last record that was forwarded, or else observed), `earliest`, `latest`, or TOPIC/PARTITION/OFFSET.", Vec::from_iter(.0.values().cloned()).join("\n  "))]
    NeedsStart(BTreeMap<i32, String>),
    #[error("{0}")]
    Internal(String),
}

/// What ends a step of the gate's work.
pub(crate) enum Fault {
    /// The gate tries again.
    Passing(BusError),
    Fatal(GateError),
}

impl From<BusError> for Fault {
    fn from(error: BusError) -> Self {
        Self::Passing(error)
    }
}

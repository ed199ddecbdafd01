//! What a stage's dead letter has beside a gate's.

use serde::{Deserialize, Serialize};

use crate::Origin;

/// The stage or reader that has set a drop aside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedIn {
    pub name: String,
    /// Its consumer group.
    pub group: String,
    /// The drop's position in the sink.
    pub input: Origin,
    /// The number of attempts that have failed.
    pub attempts: u32,
}

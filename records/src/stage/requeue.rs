//! What the replay of a stage's dead letter adds to it.

use serde::{Deserialize, Serialize};

use super::FailedIn;
use crate::{Origin, RecordView, header};

/// The value of `dropgate.requeue`: the group that a replayed letter is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requeue {
    pub v: u32,
    pub group: String,
    /// The drop's position in the sink. The member that has that partition takes it.
    pub input: Origin,
}

impl Requeue {
    pub fn for_letter(failed_in: &FailedIn) -> Self {
        Self { v: 1, group: failed_in.group.clone(), input: failed_in.input.clone() }
    }

    pub fn of(record: &impl RecordView) -> Option<Self> {
        serde_json::from_slice(record.header(header::REQUEUE)?).ok()
    }

    pub fn to_header(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it is plain data")
    }
}

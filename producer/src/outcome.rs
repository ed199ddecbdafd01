//! What became of a drop.

use dropgate_schemas::{Refused, Violation};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[must_use = "the drop may not have been accepted"]
pub enum Outcome {
    /// In the sink. `warnings` names the warn-mode rules that it broke.
    Accepted { origin: String, warnings: Vec<String> },
    /// With an origin if the gate refused it: it is then a dead letter.
    Refused { by: RefusedBy, origin: Option<String>, violations: Vec<Violation> },
    /// Staged, with no verdict yet. Waiting again may bring one.
    Pending {
        origin: String,
        #[serde(skip)]
        retry_safe: bool,
    },
    /// Surely not staged.
    Unavailable { cause: String },
    /// The broker has not answered, so it may or may not be staged.
    Unknown {
        cause: String,
        #[serde(skip)]
        retry_safe: bool,
    },
    /// The wait was called off. The drop may still arrive.
    Cancelled {
        #[serde(skip)]
        retry_safe: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RefusedBy {
    Door,
    Gate,
}

impl Outcome {
    /// Whether no later news can change it.
    pub fn is_final(&self) -> bool {
        !matches!(self, Self::Pending { .. } | Self::Unknown { .. })
    }

    /// Whether publishing the same drop again can help, and cannot put it before a reader twice.
    ///
    /// For a drop that may be staged, that takes an idempotency key or a stamp of the caller's.
    pub fn retry_safe(&self) -> bool {
        match self {
            Self::Accepted { .. } | Self::Refused { .. } => false,
            Self::Unavailable { .. } => true,
            Self::Pending { retry_safe, .. } | Self::Unknown { retry_safe, .. } | Self::Cancelled { retry_safe } => {
                *retry_safe
            }
        }
    }

    pub(crate) fn refused_at_door(violations: Vec<Violation>) -> Self {
        Self::Refused { by: RefusedBy::Door, origin: None, violations }
    }
}

impl From<Refused> for Outcome {
    fn from(refused: Refused) -> Self {
        Self::refused_at_door(refused.violations)
    }
}

/// An outcome as JSON.
#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub outcome: Outcome,
    pub retry_safe: bool,
    pub drop_id: Option<String>,
}

impl Report {
    pub fn new(outcome: Outcome, drop_id: Option<&str>) -> Self {
        Self { retry_safe: outcome.retry_safe(), outcome, drop_id: drop_id.map(Into::into) }
    }
}

//! The outcome of a publish.

use dropgate_schemas::{Refused, Violation};
use serde::Serialize;

/// The cause given for a drop that has no delivery report yet.
pub(crate) const NO_ANSWER: &str = "the broker has not answered";

/// The latest that is known about a drop.
///
/// ```
/// use dropgate_producer::Outcome;
///
/// let outcome = Outcome::Unavailable { cause: "no broker took it".into() };
/// assert!(outcome.is_final());
/// assert!(outcome.retry_safe());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[must_use = "the drop may not have been accepted"]
pub enum Outcome {
    /// The drop is in the sink.
    Accepted {
        /// Its place in staging, as `topic/partition/offset`. For a duplicate, that of the drop which came first.
        origin: String,
        /// The warn-mode rules that it broke.
        warnings: Vec<String>,
        /// True if the gate had accepted this drop before, and has not forwarded it again.
        duplicate: bool,
    },
    /// The drop is wrong.
    Refused {
        /// The side that refused it.
        by: RefusedBy,
        /// The id of its dead letter, if the gate refused it.
        origin: Option<String>,
        /// All that is wrong with it.
        violations: Vec<Violation>,
    },
    /// The drop is staged, with no verdict yet. Waiting again may bring one.
    Pending {
        /// Its place in staging.
        origin: String,
        /// See [`Outcome::retry_safe`].
        #[serde(skip)]
        retry_safe: bool,
    },
    /// The drop is surely not staged.
    Unavailable {
        /// The failure, in the Kafka client's words.
        cause: String,
    },
    /// The broker has not answered, so the drop may or may not be staged.
    Unknown {
        /// The failure, in the Kafka client's words.
        cause: String,
        /// See [`Outcome::retry_safe`].
        #[serde(skip)]
        retry_safe: bool,
    },
    /// The wait was cancelled. The drop may still arrive.
    Cancelled {
        /// See [`Outcome::retry_safe`].
        #[serde(skip)]
        retry_safe: bool,
    },
}

/// The side that refused a drop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RefusedBy {
    /// The drop never reached staging.
    Door,
    /// The drop is a dead letter.
    Gate,
}

impl Outcome {
    /// True if the outcome can no longer change.
    pub fn is_final(&self) -> bool {
        !matches!(self, Self::Pending { .. } | Self::Unknown { .. })
    }

    /// True if publishing the same drop again can help, and cannot put it before a reader twice.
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

/// An outcome in the JSON form that `dropgate send` and the HTTP door give.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The outcome, whose fields stand beside the other two in JSON.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// See [`Outcome::retry_safe`].
    pub retry_safe: bool,
    /// The `drop_id` in the drop's stamp.
    pub drop_id: Option<String>,
}

impl Report {
    /// The report of an outcome, for the drop with this id.
    pub fn new(outcome: Outcome, drop_id: Option<&str>) -> Self {
        Self { retry_safe: outcome.retry_safe(), outcome, drop_id: drop_id.map(Into::into) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_report_has_retry_safe_once_beside_the_outcomes_fields() {
        let report = Report::new(Outcome::Pending { origin: "staging/0/7".into(), retry_safe: true }, Some("id"));
        let expected = json!({"outcome": "pending", "origin": "staging/0/7", "retry_safe": true, "drop_id": "id"});
        assert_eq!(serde_json::to_string(&report).unwrap(), expected.to_string());
    }
}

//! What a delivery report means for a drop.

use dropgate_bus::Delivery;
use dropgate_schemas::{Code, Violation};

use crate::outcome::Outcome;

/// The facts about a drop and its topic that its outcome needs.
pub(crate) struct DeliveryContext {
    pub retry_safe: bool,
    pub record_bytes: usize,
    /// Staging's `max.message.bytes`, if it is known.
    pub max_bytes: Option<usize>,
    pub absence_hint: &'static str,
}

impl DeliveryContext {
    pub fn outcome(&self, delivery: Delivery) -> Outcome {
        let retry_safe = self.retry_safe;
        match delivery {
            Delivery::Stored(origin) => Outcome::Pending { origin: origin.to_string(), retry_safe },
            Delivery::Failed(cause) => Outcome::Unavailable { cause: cause + self.absence_hint },
            Delivery::Unknown(cause) => Outcome::Unknown { cause, retry_safe },
            Delivery::TooLarge => Outcome::refused_at_door(vec![self.too_large()]),
        }
    }

    fn too_large(&self) -> Violation {
        let limit = self.max_bytes.map(|limit| format!(", {limit},")).unwrap_or_default();
        let size = self.record_bytes;
        let message = format!(
            "needs to fit the staging topic's max.message.bytes{limit} when compressed; uncompressed it has {size} bytes"
        );
        Violation::new(Code::LimitExceeded, "", message)
    }
}

/// The cause that a flush gives for a drop with this outcome. `None` if the drop is staged.
pub(crate) fn failure_cause(outcome: &Outcome) -> Option<String> {
    match outcome {
        Outcome::Unavailable { cause } | Outcome::Unknown { cause, .. } => Some(cause.clone()),
        Outcome::Refused { violations, .. } => violations.first().map(Violation::to_string),
        Outcome::Accepted { .. } | Outcome::Pending { .. } | Outcome::Cancelled { .. } => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::RefusedBy;

    const CONTEXT: DeliveryContext =
        DeliveryContext { retry_safe: false, record_bytes: 8000, max_bytes: Some(4000), absence_hint: "; a hint" };

    #[test]
    fn a_stored_drop_is_pending_and_no_failure() {
        let outcome = CONTEXT.outcome(Delivery::Stored("staging/0/7".parse().unwrap()));
        assert_eq!(outcome, Outcome::Pending { origin: "staging/0/7".into(), retry_safe: false });
        assert_eq!(failure_cause(&outcome), None);
    }

    #[test]
    fn without_a_key_only_a_drop_that_surely_failed_is_safe_to_retry() {
        let failed = CONTEXT.outcome(Delivery::Failed("timed out".into()));
        assert!(failed.retry_safe());
        assert_eq!(failure_cause(&failed).unwrap(), "timed out; a hint");
        let unknown = CONTEXT.outcome(Delivery::Unknown("timed out".into()));
        assert!(!unknown.retry_safe());
        assert_eq!(failure_cause(&unknown).unwrap(), "timed out");
    }

    #[test]
    fn a_drop_that_is_too_large_is_refused_by_the_door_with_both_sizes() {
        let outcome = CONTEXT.outcome(Delivery::TooLarge);
        assert!(matches!(outcome, Outcome::Refused { by: RefusedBy::Door, origin: None, .. }));
        let cause = failure_cause(&outcome).unwrap();
        assert!(cause.contains("max.message.bytes, 4000, when compressed; uncompressed it has 8000 bytes"), "{cause}");
    }
}

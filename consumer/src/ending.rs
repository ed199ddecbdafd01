//! The ways in which a question can end.

use dropgate_producer::{Outcome, RefusedBy, Violation};

/// The result of waiting for a reply.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "the request may not have been answered"]
pub enum Ending<Reply> {
    /// The first reply that names the request.
    Answered(Reply),
    /// The request was refused, so nobody will answer it.
    Refused {
        /// The side that refused it.
        by: RefusedBy,
        /// The id of its dead letter, if the gate refused it.
        origin: Option<String>,
        /// All that is wrong with it.
        violations: Vec<Violation>,
    },
    /// No reply has come. Waiting again may bring one, unless the request is [`Outcome::Unavailable`].
    TimedOut {
        /// The request's own outcome.
        request: Outcome,
    },
    /// The wait was cancelled. The request may still arrive.
    Cancelled,
}

impl<Reply> Ending<Reply> {
    /// The ending of a question that has no reply so far.
    pub(crate) fn unanswered(request: Outcome) -> Self {
        match request {
            Outcome::Refused { by, origin, violations } => Self::Refused { by, origin, violations },
            request => Self::TimedOut { request },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unanswered_question_is_refused_if_its_request_was_and_else_timed_out() {
        let refused = Outcome::Refused { by: RefusedBy::Gate, origin: None, violations: Vec::new() };
        assert!(matches!(Ending::<()>::unanswered(refused), Ending::Refused { by: RefusedBy::Gate, .. }));
        let request = Outcome::Unavailable { cause: "timed out".into() };
        assert_eq!(Ending::<()>::unanswered(request.clone()), Ending::TimedOut { request });
    }
}

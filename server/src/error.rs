//! The ways in which a request to the door, to MCP or to the console fails as a whole, and their HTTP statuses.

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use dropgate_bus::ProjectError;
use dropgate_operator::{AdminError, FixError};
use dropgate_producer::OpenError;
use dropgate_records::Origin;
use dropgate_runner::ListError;
use dropgate_schemas::NoSuchContract;
use serde_json::json;

use crate::probe::ProbeError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{}", .0.body_text())]
    Query(#[from] QueryRejection),
    #[error("{}", .0.body_text())]
    Json(#[from] JsonRejection),
    #[error("{name}: {cause}")]
    InvalidParameter { name: &'static str, cause: String },
    #[error("the request's thread failed")]
    ThreadFailed,

    #[error("the body must be at most {max_bytes} bytes ({setting}); nothing was sent")]
    BodyTooLarge { max_bytes: usize, setting: &'static str },
    #[error("the body was cut short; nothing was sent")]
    BodyCutShort,
    #[error("the body came too slowly; nothing was sent")]
    BodyTooSlow,

    #[error("there is no such path; see /v1/openapi.json")]
    UnknownDoorPath,
    #[error(transparent)]
    UnknownContract(NoSuchContract),
    #[error(transparent)]
    NoDoor(OpenError),
    #[error("this gate has no such receipt; each gate keeps its own, for 10 minutes")]
    UnknownReceipt,
    #[error("`wait` must be a duration of at most 5m, such as 30s")]
    InvalidWait,
    #[error("Idempotency-Key must be printable ASCII between double quotes, or UTF-8 without them")]
    InvalidIdempotencyKey,
    #[error("a request may have only one Idempotency-Key")]
    SeveralIdempotencyKeys,
    #[error("Content-Type must be application/json for one drop, or application/jsonl for one a line")]
    UnsupportedContentType,
    #[error("the body must be UTF-8, and not compressed")]
    BodyNotUtf8,
    #[error("this token may publish only as the agent `{bound}`")]
    OtherAgent { bound: String },
    #[error("the body holds no drop")]
    NoDrops,
    #[error("the body must hold at most {max} drops; nothing was sent")]
    TooManyDrops { max: usize },

    #[error("apart from a tool's arguments, a message must be at most {max_bytes} bytes")]
    EnvelopeTooLarge { max_bytes: usize },
    #[error("there is no tool `{name}` now; its contract may have been retired, so list the tools again")]
    NoPublishTool { name: String },
    #[error("there is no parameter `{name}`; there are: {known}")]
    UnknownParameter { name: String, known: String },
    #[error("the search was stopped before its end; narrow it with `since`, or use the command line")]
    SearchStopped,
    #[error(transparent)]
    NoHealth(#[from] ProbeError),

    #[error(transparent)]
    UnknownRoute(ProjectError),
    #[error(transparent)]
    Admin(#[from] AdminError),
    #[error(transparent)]
    Runs(#[from] ListError),
    #[error("name one letter by its id")]
    NeedsOneId,
    #[error("this letter has been purged")]
    LetterPurged,
    #[error("a change needs the ids of its letters, or `counted` from its dry run")]
    ChangeWithoutLetters,
    #[error(
        "another operator's replay or discard is under way on this gate. Nothing was changed; try again when it has ended"
    )]
    ChangeUnderWay,
    #[error(
        "another operator began to change this route's letters, so this has stopped. Nothing is doubled, and it is safe to try again"
    )]
    Fenced,
    #[error(
        "the fix gives {letter} the same drop_id as another letter; choose “Send as a new drop”. Nothing of this batch was sent"
    )]
    DuplicateDropId { letter: Origin },
    #[error("give a run, a drop, a field of the stamp or an id")]
    EmptyTrace,
    #[error("the patch {0}")]
    InvalidPatch(FixError),
    #[error("the record {0}")]
    InvalidRecord(FixError),
    #[error("a record mends one letter, and goes without a patch")]
    MisusedRecord,
}

impl ApiError {
    fn status(&self) -> StatusCode {
        match self {
            Self::Json(rejection) => rejection.status(),
            Self::Query(_)
            | Self::InvalidParameter { .. }
            | Self::UnknownParameter { .. }
            | Self::BodyCutShort
            | Self::InvalidWait
            | Self::InvalidIdempotencyKey
            | Self::SeveralIdempotencyKeys
            | Self::BodyNotUtf8
            | Self::NoDrops
            | Self::UnknownRoute(_)
            | Self::Admin(AdminError::Request(_))
            | Self::NeedsOneId
            | Self::DuplicateDropId { .. }
            | Self::EmptyTrace
            | Self::ChangeWithoutLetters
            | Self::InvalidPatch(_)
            | Self::InvalidRecord(_)
            | Self::MisusedRecord => StatusCode::BAD_REQUEST,
            Self::UnknownDoorPath
            | Self::UnknownContract(_)
            | Self::NoDoor(_)
            | Self::NoPublishTool { .. }
            | Self::UnknownReceipt
            | Self::LetterPurged => StatusCode::NOT_FOUND,
            Self::OtherAgent { .. } => StatusCode::FORBIDDEN,
            Self::BodyTooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::ChangeUnderWay | Self::Fenced | Self::Admin(AdminError::Fenced) => StatusCode::CONFLICT,
            Self::BodyTooLarge { .. } | Self::TooManyDrops { .. } | Self::EnvelopeTooLarge { .. } => {
                StatusCode::PAYLOAD_TOO_LARGE
            }
            Self::UnsupportedContentType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::ThreadFailed => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Admin(_) | Self::Runs(_) | Self::SearchStopped | Self::NoHealth(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status(), Json(json!({"error": self.to_string()}))).into_response()
    }
}

#[cfg(test)]
mod tests {
    use dropgate_operator::{LedgerError, RequestError};

    use super::*;

    #[test]
    fn only_a_wrong_request_is_the_callers_fault() {
        let status = |error: AdminError| ApiError::from(error).status();
        assert_eq!(status(RequestError::InvalidReason { max_bytes: 1 }.into()), StatusCode::BAD_REQUEST);
        assert_eq!(status(AdminError::Fenced), StatusCode::CONFLICT);
        let missing = LedgerError::Missing { topic: "ledger".into(), advice: String::new() };
        assert_eq!(status(missing.into()), StatusCode::SERVICE_UNAVAILABLE);
    }
}

//! The registry's responses, with Confluent's content type and error codes.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use dropgate_schemas::Violation;
use serde_json::{Value, json};

/// A successful response.
pub(super) struct Reply(pub Value);

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let Self(body) = self;
        ([(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json")], body.to_string()).into_response()
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RestError {
    #[error("not found")]
    UnknownPath,
    #[error("subject not found; it is named after a route's staging topic or sink, like drops.staging-value")]
    UnknownSubject,
    #[error("version not found")]
    UnknownVersion,
    /// It has the schema's difference from the nearest contract, if there is one.
    #[error("{}", describe(.0.as_deref()))]
    UnknownSchema(Option<Box<Violation>>),
    /// The same, for an attempt to register it.
    #[error("{}", describe(.0.as_deref()))]
    CannotRegister(Option<Box<Violation>>),
    #[error(
        "this key's schema is neither a primitive type nor a contract; add it to the contracts with \"stamped\": false, \
        and run `dropgate schemas lock`"
    )]
    UnknownKey,
    #[error("the subject has no compatibility level of its own")]
    NoSubjectConfig,
    #[error("the request is not valid: {0}")]
    InvalidRequest(serde_json::Error),
    #[error("this registry takes only self-contained Avro schemas")]
    UnsupportedSchema,
    #[error("the schema cannot be read: {cause}")]
    InvalidSchema { cause: String },
    #[error("a version is a number, or `latest`")]
    InvalidVersion,
    #[error("this registry is read-only: it serves the contracts in registry.lock")]
    ReadOnly,
}

fn describe(difference: Option<&Violation>) -> String {
    difference.map_or("schema not found".into(), ToString::to_string)
}

impl RestError {
    /// Confluent's error code, which starts with its HTTP status.
    fn code(&self) -> u16 {
        match self {
            Self::UnknownPath => 404,
            Self::UnknownSubject => 40401,
            Self::UnknownVersion => 40402,
            Self::UnknownSchema(_) | Self::UnknownKey => 40403,
            Self::NoSubjectConfig => 40408,
            Self::CannotRegister(_)
            | Self::InvalidRequest(_)
            | Self::UnsupportedSchema
            | Self::InvalidSchema { .. } => 42201,
            Self::InvalidVersion => 42202,
            Self::ReadOnly => 42205,
        }
    }
}

impl IntoResponse for RestError {
    fn into_response(self) -> Response {
        let code = self.code();
        let status = if code / 100 == 422 { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::NOT_FOUND };
        (status, Reply(json!({"error_code": code, "message": self.to_string()}))).into_response()
    }
}

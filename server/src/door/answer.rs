//! The door's responses, with an outcome for each drop.

use axum::Json;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use dropgate_producer::{Outcome, Receipt, Report};
use serde::Serialize;

use uuid::Uuid;

use super::receipts::Receipts;

pub(super) const JSON_LINES: &str = "application/jsonl";

#[derive(Serialize)]
pub(crate) struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    #[serde(flatten)]
    pub report: Report,
    /// The id to wait on again, for an outcome that may still change.
    #[serde(skip_serializing_if = "Option::is_none")]
    receipt: Option<Uuid>,
}

impl Answer {
    pub(super) fn of(receipt: &Receipt, receipts: &Receipts) -> Self {
        let report = receipt.report();
        Self { line: None, receipt: (!report.outcome.is_final()).then(|| receipts.keep(receipt)), report }
    }

    pub fn unavailable(cause: &str) -> Self {
        Self { line: None, report: Report::new(Outcome::Unavailable { cause: cause.into() }, None), receipt: None }
    }

    pub fn on_line(self, line: Option<usize>) -> Self {
        Self { line, ..self }
    }

    /// The response to a request with one drop.
    pub fn into_single_response(self) -> Response {
        let status = match self.report.outcome {
            Outcome::Accepted { .. } => StatusCode::OK,
            Outcome::Pending { .. } => StatusCode::ACCEPTED,
            Outcome::Refused { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            Outcome::Unavailable { .. } => StatusCode::SERVICE_UNAVAILABLE,
            // Clients and proxies repeat a request that got 503, which is safe only for a drop that never left.
            Outcome::Unknown { .. } | Outcome::Cancelled { .. } => StatusCode::GATEWAY_TIMEOUT,
        };
        (status, Json(self)).into_response()
    }
}

/// The response to a request with JSON Lines. 200 says that every drop was accepted.
pub(super) fn lines_response(answers: impl Iterator<Item = Answer>) -> Response {
    let mut status = StatusCode::OK;
    let mut body = Vec::new();
    for answer in answers {
        if !matches!(answer.report.outcome, Outcome::Accepted { .. }) {
            status = StatusCode::MULTI_STATUS;
        }
        serde_json::to_writer(&mut body, &answer).expect("an answer has only strings for keys");
        body.push(b'\n');
    }
    (status, [(CONTENT_TYPE, JSON_LINES)], body).into_response()
}

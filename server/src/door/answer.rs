//! What the door says: an outcome for each drop, or what is wrong with the request.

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
pub(super) struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    #[serde(flatten)]
    report: Report,
    /// For an outcome that may still change.
    #[serde(skip_serializing_if = "Option::is_none")]
    receipt: Option<Uuid>,
}

impl Answer {
    pub fn of(receipt: &Receipt, kept: &Receipts) -> Self {
        let report = receipt.report();
        Self { line: None, receipt: (!report.outcome.is_final()).then(|| kept.keep(receipt)), report }
    }

    pub fn unavailable(cause: &str) -> Self {
        Self { line: None, report: Report::new(Outcome::Unavailable { cause: cause.into() }, None), receipt: None }
    }

    pub fn on_line(self, line: Option<usize>) -> Self {
        Self { line, ..self }
    }

    pub fn alone(self) -> Response {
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

/// 200 says that every drop was accepted.
pub(super) fn lines(answers: impl Iterator<Item = Answer>) -> Response {
    let (mut status, mut body) = (StatusCode::OK, Vec::new());
    for answer in answers {
        if !matches!(answer.report.outcome, Outcome::Accepted { .. }) {
            status = StatusCode::MULTI_STATUS;
        }
        serde_json::to_writer(&mut body, &answer).expect("an answer has only strings for keys");
        body.push(b'\n');
    }
    (status, [(CONTENT_TYPE, JSON_LINES)], body).into_response()
}

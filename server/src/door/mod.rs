//! The HTTP door, for agents with no Kafka client.

mod answer;
mod idempotency_key;
mod openapi;
mod receipts;
mod request;
mod service;
mod versions;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use axum::routing::{any, get, post};
use axum::{Extension, Json, Router};
use dropgate_config::Holder;
use serde::Deserialize;

use crate::error::ApiError;
use crate::http::Caller;
use crate::threads::blocking;
pub(crate) use answer::Answer;
pub(crate) use request::{Format, Parameters, parse_wait};
pub(crate) use service::{HttpDoor, Sent};
pub(crate) use versions::resolve as resolve_version;

type Shared = State<Arc<HttpDoor>>;

pub(crate) fn routes(door: Arc<HttpDoor>) -> Router {
    Router::new()
        .route("/v1/drops/{contract}", post(publish))
        .route("/v1/receipts/{receipt}", get(wait_again))
        .route("/v1/openapi.json", get(async |State(door): Shared| Json(openapi::document(&door.project()))))
        .route("/v1/{*rest}", any(async || ApiError::UnknownDoorPath))
        .with_state(door)
}

async fn publish(
    State(door): Shared,
    Path(contract): Path<String>,
    parameters: Result<Query<Parameters>, QueryRejection>,
    Extension(caller): Extension<Arc<Caller>>,
    Extension(holder): Extension<Holder>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, ApiError> {
    let Query(parameters) = parameters?;
    let wait = parse_wait(parameters.wait.as_deref())?;
    let format = Format::of(headers.get(CONTENT_TYPE))?;
    let parameters = parameters.with_headers(&headers)?.bound_to(holder.bound_agent())?;
    let sender = door.clone();
    let sent = blocking(move || sender.send(&contract, &parameters, format, &body)).await?;
    door.await_verdicts(&sent, wait, caller.until_displaced()).await;
    let mut answers = sent.iter().map(|sent| door.answer(sent));
    Ok(match format {
        Format::Json if let Some(answer) = answers.next() => answer.into_single_response(),
        _ => answer::lines_response(answers),
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WaitParameters {
    wait: Option<String>,
}

async fn wait_again(
    State(door): Shared,
    Path(id): Path<String>,
    parameters: Result<Query<WaitParameters>, QueryRejection>,
    Extension(caller): Extension<Arc<Caller>>,
) -> Result<Response, ApiError> {
    let wait = parse_wait(parameters?.wait.as_deref())?;
    let sent = door.sent_earlier(&id)?;
    door.await_verdicts(std::slice::from_ref(&sent), wait, caller.until_displaced()).await;
    Ok(door.answer(&sent).into_single_response())
}

//! The HTTP door, for agents with no Kafka client.

mod answer;
mod openapi;
mod publish;
mod receipts;

use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::{any, get, post};
use axum::{Extension, Json, Router};
use dropgate_gate::Monitor;
use dropgate_producer::{AnyDoor, Client, DEFAULT_WAIT, Receipt};
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::timeout_at;

use crate::error::{ApiError, blocking};
use crate::http::Caller;
use answer::Answer;
use publish::{Format, Parameters};
use receipts::Receipts;

const MAX_WAIT: Duration = Duration::from_secs(300);

/// However short the wait, so that a caller who wants no verdict is told `pending` rather than `unknown`.
const BROKER_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct HttpDoor {
    monitor: Monitor,
    client: Client,
    /// By contract and route. Each opens when it is first used, and again after a reload.
    doors: Mutex<HashMap<(String, Option<String>), AnyDoor>>,
    receipts: Receipts,
    stopping: watch::Receiver<bool>,
}

type Shared = State<Arc<HttpDoor>>;

impl HttpDoor {
    pub fn new(monitor: Monitor, stopping: watch::Receiver<bool>) -> Arc<Self> {
        Arc::new(Self {
            client: Client::new(monitor.project()),
            doors: Mutex::default(),
            receipts: Receipts::default(),
            monitor,
            stopping,
        })
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/v1/drops/{contract}", post(publish))
            .route("/v1/receipts/{receipt}", get(wait_again))
            .route(
                "/v1/openapi.json",
                get(async |State(door): Shared| Json(openapi::document(&door.monitor.project()))),
            )
            .route(
                "/v1/{*rest}",
                any(async || ApiError(StatusCode::NOT_FOUND, "there is no such path; see /v1/openapi.json".into())),
            )
            .with_state(self.clone())
    }

    /// Gives the broker until `deadline` to take the drops that are still on their way.
    pub fn drain(&self, deadline: Instant) {
        for door in self.doors.lock().values() {
            door.flush().wait(deadline.saturating_duration_since(Instant::now()));
        }
    }

    /// Waits for the verdicts, but not past `wait`, and not once the gate stops or needs the connection.
    async fn settle(&self, receipts: impl Iterator<Item = &Receipt> + Clone, wait: Duration, caller: &Caller) {
        let (all, mut stopping, began) = (receipts.clone(), self.stopping.clone(), tokio::time::Instant::now());
        let settled = async move {
            for receipt in all {
                timeout_at(began + wait.max(BROKER_TIMEOUT), receipt.answered()).await.unwrap_or_default();
                timeout_at(began + wait, receipt.settled()).await.map(drop).unwrap_or_default();
            }
        };
        tokio::select! {
            biased;
            () = settled => {}
            _ = stopping.wait_for(|stopping| *stopping) => receipts.for_each(Receipt::cancel),
            () = caller.until_displaced() => {}
        }
    }
}

fn parse_wait(text: Option<&str>) -> Result<Duration, ApiError> {
    let wait = text.map_or(Some(DEFAULT_WAIT), |text| humantime::parse_duration(text).ok());
    wait.filter(|wait| *wait <= MAX_WAIT)
        .ok_or_else(|| ApiError::bad_request("`wait` must be a duration of at most 5m, such as 30s"))
}

async fn publish(
    State(door): Shared,
    Path(contract): Path<String>,
    parameters: Result<Query<Parameters>, QueryRejection>,
    Extension(caller): Extension<Arc<Caller>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, ApiError> {
    let Query(parameters) = parameters?;
    let (wait, format) = (parse_wait(parameters.wait.as_deref())?, Format::of(headers.get(CONTENT_TYPE))?);
    let parameters = parameters.with_headers(&headers)?;
    let sender = door.clone();
    let sent = blocking(move || publish::send(&sender, &contract, &parameters, format, &body));
    let sent = sent.await?;
    door.settle(sent.iter().filter_map(|(_, receipt)| receipt.as_ref().ok()), wait, &caller).await;
    let mut answers = sent.iter().map(|(line, receipt)| match receipt {
        Ok(receipt) => Answer::of(receipt, &door.receipts).on_line(*line),
        Err(cause) => Answer::unavailable(cause).on_line(*line),
    });
    Ok(match format {
        Format::Json if let Some(answer) = answers.next() => answer.alone(),
        _ => answer::lines(answers),
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Waiting {
    wait: Option<String>,
}

async fn wait_again(
    State(door): Shared,
    Path(id): Path<String>,
    waiting: Result<Query<Waiting>, QueryRejection>,
    Extension(caller): Extension<Arc<Caller>>,
) -> Result<Response, ApiError> {
    let wait = parse_wait(waiting?.wait.as_deref())?;
    let unknown = || {
        ApiError(StatusCode::NOT_FOUND, "this gate has no such receipt; each gate keeps its own, for 10 minutes".into())
    };
    let receipt = door.receipts.get(&id).ok_or_else(unknown)?;
    door.settle(std::iter::once(&receipt), wait, &caller).await;
    Ok(Answer::of(&receipt, &door.receipts).alone())
}

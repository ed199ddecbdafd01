//! From a request's body to drops on their way.

use std::borrow::Cow;
use std::collections::HashMap;

use axum::http::{HeaderMap, HeaderValue, StatusCode};
use dropgate_producer::{AnyDoor, Draft, OpenError, Receipt, Run, Sending};
use dropgate_schemas::{Contracts, Json, JsonRecords, Limits};
use serde::Deserialize;

use super::HttpDoor;
use super::answer::JSON_LINES;
use crate::error::ApiError;

const MAX_LINES: usize = 10_000;

/// A misspelt `idempotency_key` would make a retry unsafe unseen, so an unknown name is an error.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Parameters {
    agent: Option<String>,
    run_id: Option<String>,
    attempt: Option<i32>,
    idempotency_key: Option<String>,
    key: Option<String>,
    route: Option<String>,
    pub wait: Option<String>,
}

impl Parameters {
    pub fn with_headers(mut self, headers: &HeaderMap) -> Result<Self, ApiError> {
        let header =
            headers.get("idempotency-key").map(|key| str::from_utf8(key.as_bytes()).map(Into::into)).transpose();
        self.idempotency_key =
            self.idempotency_key.or(header.map_err(|_| ApiError::bad_request("Idempotency-Key must be UTF-8"))?);
        if self.idempotency_key.is_some() && self.run_id.is_none() {
            return Err(ApiError::bad_request("an idempotency key counts within one run, so it needs `run_id`"));
        }
        Ok(self)
    }

    fn run(&self) -> Run {
        let fresh = Run { attempt: self.attempt, ..Run::fresh(self.agent.as_deref().unwrap_or("http")) };
        Run { run_id: self.run_id.clone().unwrap_or(fresh.run_id), ..fresh }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    Lines,
}

impl Format {
    /// A browser sends neither type to another site without asking it first.
    pub fn of(content_type: Option<&HeaderValue>) -> Result<Self, ApiError> {
        let essence = content_type.and_then(|value| value.to_str().ok()?.split(';').next());
        match essence.unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "application/json" => Ok(Self::Json),
            JSON_LINES | "application/x-ndjson" | "application/jsonlines" => Ok(Self::Lines),
            _ => Err(ApiError(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("Content-Type must be application/json for one drop, or {JSON_LINES} for one a line"),
            )),
        }
    }
}

/// A drop's line if the body has lines, and its receipt or why the door is not available.
type Sent = (Option<usize>, Result<Receipt, String>);

/// A drop's text, after the number of the line on which it starts.
type Line<'a> = (usize, Cow<'a, [u8]>);

/// May block.
pub(super) fn send(
    http: &HttpDoor,
    contract: &str,
    parameters: &Parameters,
    format: Format,
    body: &[u8],
) -> Result<Vec<Sent>, ApiError> {
    let limits = &http.client.project.config.limits;
    str::from_utf8(body).map_err(|_| ApiError::bad_request("the body must be UTF-8, and not compressed"))?;
    let texts = if format == Format::Json { vec![(1, body.into())] } else { split(body, limits)? };
    let (door, run, mut occurrences) =
        (open(http, contract, parameters.route.as_deref())?, parameters.run(), HashMap::new());
    let sent = texts.iter().map(|(line, text)| {
        // By its text rather than its place, so that a retry of only some lines gives them their own ids again.
        let key = parameters.idempotency_key.as_ref().map(|key| match format {
            Format::Lines if !key.is_empty() => {
                let occurrence = occurrences.entry(text).and_modify(|count| *count += 1).or_insert(1);
                format!("{key}\n{occurrence}\n{}", String::from_utf8_lossy(text))
            }
            _ => key.clone(),
        });
        let sending = Sending {
            key: parameters.key.as_deref().map(str::as_bytes),
            idempotency_key: key.as_deref(),
            ..Sending::default()
        };
        let draft = Json::parse_from_line(text, *line, limits)
            .map_or_else(|error| Draft::Unreadable(error.into()), Draft::Json);
        let receipt = door.as_ref().map(|door| door.depart(&run, draft, sending).finish().receipt());
        ((format == Format::Lines).then_some(*line), receipt.map_err(String::clone))
    });
    Ok(sent.collect())
}

fn split(body: &[u8], limits: &Limits) -> Result<Vec<Line<'static>>, ApiError> {
    let (mut records, mut texts) = (JsonRecords::new(body, limits), Vec::new());
    while let Ok(Some((line, text))) = records.next_record() {
        if texts.len() == MAX_LINES {
            return Err(ApiError(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body must hold at most {MAX_LINES} drops; nothing was sent"),
            ));
        }
        texts.push((line, text.to_vec().into()));
    }
    if texts.is_empty() { Err(ApiError::bad_request("the body holds no drop")) } else { Ok(texts) }
}

/// The door, or the fault of the system that keeps it shut.
fn open(http: &HttpDoor, name: &str, route: Option<&str>) -> Result<Result<AnyDoor, String>, ApiError> {
    let (doors, key) = (|| http.doors.lock(), (name.to_owned(), route.map(Into::into)));
    let client = http.client.with_project(http.monitor.project());
    let is_current =
        |door: &&AnyDoor| client.project.contracts.iter().any(|own| std::sync::Arc::ptr_eq(own, door.contract()));
    if let Some(door) = doors().get(&key).filter(is_current) {
        return Ok(Ok(door.clone()));
    }
    let not_found = |why: String| ApiError(StatusCode::NOT_FOUND, why);
    let users: Contracts =
        client.project.contracts.iter().filter(|contract| !contract.is_built_in()).cloned().collect();
    match AnyDoor::open(&client.on_route(route), users.find(name).map_err(|error| not_found(error.to_string()))?) {
        Ok(door) => Ok(Ok(doors().entry(key).insert_entry(door).get().clone())),
        Err(OpenError::Bus(cause)) => Ok(Err(cause.to_string())),
        Err(error) => Err(not_found(error.to_string())),
    }
}

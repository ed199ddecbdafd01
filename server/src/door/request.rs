//! The parameters and the body of a request to publish. It does no I/O.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue};
use dropgate_producer::{DEFAULT_WAIT, Draft, Run};
use dropgate_schemas::{Code, Contract, Json, JsonRecords, Limits, Violation};
use serde::Deserialize;
use serde_json::{Map, Value};
use uuid::Uuid;

use super::answer::JSON_LINES;
use super::idempotency_key;
use crate::error::ApiError;

const MAX_DROPS: usize = 10_000;
const MAX_WAIT: Duration = Duration::from_secs(300);
/// The UUID namespace of the run ids that come from a key. Changing it would duplicate the retries that span an upgrade.
const KEYED_RUN_NAMESPACE: Uuid = uuid::uuid!("b3c7e0a4-52d9-4f16-9e8b-7a41d06c35f2");

/// The query. An unknown name is an error, since a misspelt `idempotency_key` would silently make retries unsafe.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parameters {
    pub agent: Option<String>,
    pub run_id: Option<String>,
    pub attempt: Option<i32>,
    pub idempotency_key: Option<String>,
    pub key: Option<String>,
    pub route: Option<String>,
    pub wait: Option<String>,
    /// Whether the drops are answers to a strict schema.
    #[serde(default)]
    pub strict: bool,
    #[serde(skip)]
    pub traceparent: Option<String>,
    /// The stamp's other fields.
    #[serde(skip)]
    pub stamp: Map<String, Value>,
    /// The agent that the caller's token is bound to.
    #[serde(skip)]
    pub bound_agent: Option<String>,
}

impl Parameters {
    /// Takes the trace context from its header, and the idempotency key too unless the query has one.
    pub fn with_headers(mut self, headers: &HeaderMap) -> Result<Self, ApiError> {
        let in_header = idempotency_key::from_headers(headers)?;
        self.idempotency_key = self.idempotency_key.or(in_header);
        self.traceparent = headers.get("traceparent").and_then(|value| Some(value.to_str().ok()?.into()));
        Ok(self)
    }

    /// Makes the agent that of the caller's token, if that has one. Fails if the request names another.
    pub fn bound_to(self, agent: Option<String>) -> Result<Self, ApiError> {
        let Some(bound) = agent else { return Ok(self) };
        let is_other = self.agent.as_ref().is_some_and(|named| *named != bound)
            || self.stamp.get("agent").is_some_and(|named| *named != *bound);
        if is_other {
            return Err(ApiError::OtherAgent { bound });
        }
        Ok(Self { agent: Some(bound.clone()), bound_agent: Some(bound), ..self })
    }

    /// Refuses a drop whose own stamp is of another agent than the caller's token.
    pub(super) fn check_agent<'d>(&self, contract: &Contract, draft: Draft<'d>) -> Draft<'d> {
        let has_agent = contract.stamp().is_some_and(|(_, stamp)| stamp.position("agent").is_some());
        if let (Some(bound), Draft::Json(drop)) = (&self.bound_agent, &draft)
            && has_agent
            && let Some(stamp) = drop.get("stamp")
            && !matches!(stamp.get("agent"), Some(Json::String(agent)) if agent == bound)
        {
            let message = format!("needs to be `{bound}`, the agent of the request's token");
            return Draft::Unreadable(Violation::new(Code::InvalidValue, "/stamp/agent", message));
        }
        draft
    }

    /// Without a `run_id` the request is a run of its own, which its retries share if it has an idempotency key.
    pub fn run(&self) -> Run {
        let run = Run {
            attempt: self.attempt,
            stamp: self.stamp.clone(),
            ..Run::fresh(self.agent.as_deref().unwrap_or("http"))
        };
        match (&self.run_id, &self.idempotency_key) {
            (Some(run_id), _) => run.id(run_id),
            (None, Some(key)) => run.id(&Uuid::new_v5(&KEYED_RUN_NAMESPACE, key.as_bytes()).to_string()),
            (None, None) => run,
        }
    }

    /// The idempotency key of each drop.
    ///
    /// A line's key comes from its text rather than its place, so that a retry of only some lines has the same keys.
    pub(super) fn idempotency_keys(
        &self,
        format: Format,
        drops: &[DropText<'_>],
    ) -> impl Iterator<Item = Option<String>> {
        let mut occurrences = HashMap::<&[u8], usize>::new();
        drops.iter().map(move |drop| {
            let key = self.idempotency_key.as_ref()?;
            if format == Format::Json || key.is_empty() {
                return Some(key.clone());
            }
            let occurrence = occurrences.entry(&drop.text).or_default();
            *occurrence += 1;
            Some(format!("{key}\n{occurrence}\n{}", String::from_utf8_lossy(&drop.text)))
        })
    }
}

pub(crate) fn parse_wait(text: Option<&str>) -> Result<Duration, ApiError> {
    let wait = text.map_or(Some(DEFAULT_WAIT), |text| humantime::parse_duration(text).ok());
    wait.filter(|wait| *wait <= MAX_WAIT).ok_or(ApiError::InvalidWait)
}

/// One drop of a body.
#[derive(Debug)]
pub(super) struct DropText<'a> {
    /// The number of the line on which it starts.
    pub line: usize,
    pub text: Cow<'a, [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Lines,
}

impl Format {
    /// Only types are taken that a browser does not send to another site without asking it first.
    pub fn of(content_type: Option<&HeaderValue>) -> Result<Self, ApiError> {
        let media_type = content_type.and_then(|value| value.to_str().ok()?.split(';').next());
        match media_type.unwrap_or("").trim().to_ascii_lowercase().as_str() {
            "application/json" => Ok(Self::Json),
            JSON_LINES | "application/x-ndjson" | "application/jsonlines" => Ok(Self::Lines),
            _ => Err(ApiError::UnsupportedContentType),
        }
    }

    pub(super) fn split<'a>(self, body: &'a [u8], limits: &Limits) -> Result<Vec<DropText<'a>>, ApiError> {
        str::from_utf8(body).map_err(|_| ApiError::BodyNotUtf8)?;
        if self == Self::Json {
            return Ok(vec![DropText { line: 1, text: body.into() }]);
        }
        let mut records = JsonRecords::new(body, limits);
        let mut drops = Vec::new();
        while let Ok(Some((line, text))) = records.next_record() {
            if drops.len() == MAX_DROPS {
                return Err(ApiError::TooManyDrops { max: MAX_DROPS });
            }
            drops.push(DropText { line, text: text.to_vec().into() });
        }
        if drops.is_empty() { Err(ApiError::NoDrops) } else { Ok(drops) }
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn split(body: &[u8]) -> Result<Vec<DropText<'_>>, ApiError> {
        Format::Lines.split(body, &Limits::default())
    }

    #[test]
    fn a_line_keeps_its_key_when_it_is_sent_again_alone_and_equal_lines_differ() {
        let parameters = Parameters { idempotency_key: Some("key".into()), ..Parameters::default() };
        let keys = |body: &[u8]| Vec::from_iter(parameters.idempotency_keys(Format::Lines, &split(body).unwrap()));
        let all = keys(b"[1]\n[2]\n[2]\n");
        assert_eq!(keys(b"[2]\n")[0], all[1]);
        assert_ne!(all[1], all[2]);
    }

    #[test]
    fn an_idempotency_key_without_a_run_has_one_of_its_own_and_the_querys_wins() {
        let headers = HeaderMap::from_iter([("idempotency-key".parse().unwrap(), HeaderValue::from_static("header"))]);
        let run_id = |headers| Parameters::default().with_headers(headers).unwrap().run().run_id;
        assert_eq!(run_id(&headers), "3dc17c77-c650-50d5-b1a4-5a3e9712eea4");
        let no_headers = HeaderMap::new();
        assert_ne!(run_id(&no_headers), run_id(&no_headers));
        let query =
            Parameters { run_id: Some("run".into()), idempotency_key: Some("query".into()), ..Parameters::default() };
        assert_eq!(query.with_headers(&headers).unwrap().idempotency_key.unwrap(), "query");
    }

    #[test]
    fn a_body_needs_text_with_a_bounded_number_of_drops() {
        assert_eq!(split(b"{}\n\n{}").unwrap()[1].line, 3);
        assert_matches!(split(b"\n"), Err(ApiError::NoDrops));
        assert_matches!(split(b"\x1f\x8b"), Err(ApiError::BodyNotUtf8));
        assert_matches!(split(&b"{}\n".repeat(MAX_DROPS + 1)), Err(ApiError::TooManyDrops { .. }));
    }

    #[test]
    fn the_types_of_a_plain_form_are_refused() {
        let format = |name| Format::of(Some(&HeaderValue::from_static(name))).ok();
        assert_eq!(format("Application/JSON; charset=utf-8"), Some(Format::Json));
        assert_eq!(format("application/x-ndjson"), Some(Format::Lines));
        assert_eq!(format("text/plain;application/json"), None);
    }

    #[test]
    fn a_wait_is_at_most_five_minutes() {
        assert_eq!(parse_wait(Some("5m")).unwrap(), MAX_WAIT);
        assert_matches!(parse_wait(Some("301s")), Err(ApiError::InvalidWait));
    }
}

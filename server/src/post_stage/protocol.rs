//! The JSON that a stage posts to its handler, and what the answers mean. It does no I/O.

use std::time::Duration;

use dropgate_consumer::stage::{AnyTask, Failure};
use dropgate_schemas::{Code, Contract, Judge, Violation};
use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct RequestBody<'a> {
    stage: &'a str,
    contract: String,
    attempt: u32,
    violations: &'a [Violation],
    origin: Option<&'a str>,
    /// `None` also for a key that is not text.
    key: Option<&'a str>,
    /// These two are in the JSON form. The stamp is null for a contract without one.
    stamp: Option<&'a RawValue>,
    body: &'a RawValue,
}

/// An unknown name is an error, since a misspelt `outputs` would silently publish nothing.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Answer<'a> {
    #[serde(borrow)]
    pub outputs: Vec<AnsweredOutput<'a>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AnsweredOutput<'a> {
    pub contract: String,
    #[serde(borrow)]
    pub body: &'a RawValue,
    pub key: Option<String>,
    pub route: Option<String>,
    pub traceparent: Option<String>,
}

#[derive(Debug)]
pub(super) enum Meaning<'a> {
    Done(Answer<'a>),
    RetryLater(Duration),
}

pub(super) fn request_body(
    stage: &str,
    contract: &Contract,
    task: &AnyTask,
    judge: &mut Judge,
) -> Result<Vec<u8>, Failure> {
    let unreadable = |reason: String| Failure::new(Code::Unreadable, reason);
    let place = &task.selected().place;
    let datum = task.selected().datum.as_ref().map_err(|cause| unreadable(cause.to_string()))?;
    let drop = judge.decode(&contract.schema, datum).map_err(|found| unreadable(found[0].to_string()))?;
    let (stamp, body) = (contract.stamp_json(drop), contract.body_json(drop));
    let raw = |text| serde_json::from_slice::<&RawValue>(text).map_err(|error| unreadable(error.to_string()));
    let body = RequestBody {
        stage,
        contract: contract.to_string(),
        attempt: task.attempt(),
        violations: task.violations(),
        origin: place.origin.as_deref(),
        key: place.key.as_deref().and_then(|key| str::from_utf8(key).ok()),
        stamp: contract.stamp().map(|_| raw(&stamp)).transpose()?,
        body: raw(&body)?,
    };
    Ok(serde_json::to_vec(&body).expect("it is plain data"))
}

pub(super) fn meaning<'a>(
    status: StatusCode,
    retry_after: Option<&str>,
    body: &'a [u8],
) -> Result<Meaning<'a>, Failure> {
    match status.as_u16() {
        200 => serde_json::from_slice(body).map(Meaning::Done).map_err(|error| {
            Failure::of_error(
                r#"the handler's answer is not {"outputs": [{"contract": …, "body": …}]}"#,
                error.to_string(),
            )
        }),
        204 => Ok(Meaning::Done(Answer::default())),
        429 | 503 => {
            let wait = retry_after.and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok());
            Ok(Meaning::RetryLater(wait.unwrap_or(DEFAULT_RETRY_AFTER)))
        }
        code => {
            let failure = Failure::of_error(
                format!("the handler answered with HTTP {code}"),
                String::from_utf8_lossy(body).into(),
            );
            Err(Failure { is_transient: matches!(code, 502 | 504), ..failure })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meaning_of<'a>(status: u16, retry_after: Option<&str>, body: &'a str) -> Result<Meaning<'a>, Failure> {
        meaning(StatusCode::from_u16(status).unwrap(), retry_after, body.as_bytes())
    }

    #[test]
    fn only_an_answer_in_the_stated_form_finishes_a_drop() {
        let outputs = r#"{"outputs": [{"contract": "a", "body": {"n": 9007199254740993}}]}"#;
        let Ok(Meaning::Done(answer)) = meaning_of(200, None, outputs) else { panic!() };
        assert_eq!(answer.outputs[0].body.get(), r#"{"n": 9007199254740993}"#);
        assert!(matches!(meaning_of(204, None, ""), Ok(Meaning::Done(_))));
        for (status, body) in [
            (200, ""),
            (200, "{}"),
            (200, "<html>"),
            (200, r#"{"outputs": [], "output": 1}"#),
            (202, outputs),
            (301, ""),
        ] {
            assert!(meaning_of(status, None, body).is_err(), "{status} {body}");
        }
    }

    #[test]
    fn a_busy_handler_is_asked_again_and_an_errors_text_stays_out_of_the_message() {
        for (retry_after, millis) in [(Some("2.5"), 2500), (Some("-1"), 1000), (Some("tomorrow"), 1000), (None, 1000)] {
            let Ok(Meaning::RetryLater(wait)) = meaning_of(503, retry_after, "") else { panic!() };
            assert_eq!(wait.as_millis(), millis);
        }
        let failure = meaning_of(500, None, "secret").unwrap_err();
        assert!(!failure.is_transient && meaning_of(502, None, "").unwrap_err().is_transient);
        assert_eq!((&*failure.message, &*failure.error), ("the handler answered with HTTP 500", "secret"));
    }
}

//! Requests to a registry: its login, its addresses, and repeats.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use dropgate_config::{RegistryLogin, RegistrySettings};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request};

use super::{RegistryError, RequestFailure, retry};
use crate::clock::now_millis;
use crate::login::{LoginError, Token, request_token};

const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";

/// A request that failed. `status` is 0 where no answer came.
pub(super) struct Failed {
    pub status: u16,
    pub code: i64,
    /// Whether the same request may well succeed in a moment.
    is_transient: bool,
    retry_after: Option<Duration>,
    pub error: RegistryError,
}

impl From<Failed> for RegistryError {
    fn from(failed: Failed) -> Self {
        failed.error
    }
}

struct Node {
    url: String,
    agent: ureq::Agent,
}

pub(super) struct Transport {
    nodes: Vec<Node>,
    /// The index of the node that requests go to first.
    current: AtomicUsize,
    login: Option<Box<RegistryLogin>>,
    headers: Vec<(&'static str, String)>,
    token: Mutex<Option<Token>>,
}

impl Transport {
    pub fn new(RegistrySettings { urls, login, headers, tls }: &RegistrySettings) -> Self {
        let node = |url: &String| Node { url: url.clone(), agent: crate::http::agent(url, tls.clone()) };
        Self {
            nodes: urls.iter().map(node).collect(),
            current: AtomicUsize::default(),
            login: login.clone().map(Box::new),
            headers: headers.clone(),
            token: Mutex::default(),
        }
    }

    pub fn url(&self) -> &str {
        &self.nodes[self.current.load(Ordering::Relaxed)].url
    }

    /// Every request here may be repeated: registering a schema twice gives the same id.
    pub fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<Value>) -> Result<T, Failed> {
        let mut retries = 0;
        loop {
            let failed = match self.call_any_node(&method, path, body.as_ref()) {
                // The token may have been revoked.
                Err(Failed { status: 401, .. }) if retries == 0 && self.token.lock().take().is_some() => {
                    retries += 1;
                    continue;
                }
                Err(failed) if failed.is_transient => failed,
                outcome => return outcome,
            };
            std::thread::sleep(retry::pause(retries, failed.retry_after).ok_or(failed)?);
            retries += 1;
        }
    }

    /// Goes on to the next node while one is away or busy.
    fn call_any_node<T: DeserializeOwned>(
        &self,
        method: &Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T, Failed> {
        let first = self.current.load(Ordering::Relaxed);
        let mut outcome = self.call_once(&self.nodes[first], method, path, body);
        for index in (first + 1..self.nodes.len()).chain(0..first) {
            if !outcome.as_ref().is_err_and(|failed| failed.status == 0 || failed.is_transient) {
                break;
            }
            self.current.store(index, Ordering::Relaxed);
            outcome = self.call_once(&self.nodes[index], method, path, body);
        }
        outcome
    }

    fn authorization(&self) -> Result<Option<String>, LoginError> {
        let client = match self.login.as_deref() {
            None => return Ok(None),
            Some(RegistryLogin::Fixed { authorization }) => return Ok(Some(authorization.clone())),
            Some(RegistryLogin::OAuth(client)) => client,
        };
        let mut token = self.token.lock();
        if token.as_ref().is_none_or(|token| token.renew_at <= now_millis()) {
            match request_token(client) {
                Ok(fresh) => *token = Some(fresh),
                Err(cause) if token.as_ref().is_none_or(|token| token.expires_at <= now_millis()) => return Err(cause),
                Err(cause) => tracing::debug!(%cause, "going on with the registry's earlier token"),
            }
        }
        Ok(token.as_ref().map(|token| format!("Bearer {}", token.value)))
    }

    fn call_once<T: DeserializeOwned>(
        &self,
        node: &Node,
        method: &Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T, Failed> {
        let fail = |status, code, failure| Failed {
            status,
            code,
            is_transient: retry::is_transient(status),
            retry_after: None,
            error: RegistryError::Request { url: node.url.clone(), request: format!("{method} {path}"), failure },
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", node.url))
            .header("accept", format!("{CONTENT_TYPE}, application/json"));
        let authorization =
            self.authorization().map_err(|cause| fail(0, 0, RequestFailure::NoToken(cause.to_string())))?;
        let request = authorization.iter().fold(request, |request, secret| request.header("authorization", secret));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let exchange = || -> Result<_, ureq::Error> {
            let mut response = match body {
                Some(body) => node.agent.run(request.header("content-type", CONTENT_TYPE).body(body.to_string())?)?,
                None => node.agent.run(request.body(())?)?,
            };
            let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
            Ok((response.status().as_u16(), retry_after.map(Duration::from_secs), response.body_mut().read_to_vec()?))
        };
        let (status, retry_after, answer) = exchange().map_err(|error| Failed {
            is_transient: was_cut_off(&error),
            ..fail(0, 0, RequestFailure::NoAnswer(error.to_string()))
        })?;
        if (200..300).contains(&status) {
            return serde_json::from_slice(&answer)
                .map_err(|error| fail(status, 0, RequestFailure::Malformed(error.to_string())));
        }
        if status == 401 {
            return Err(fail(status, 0, RequestFailure::Unauthorized));
        }
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let message: String = answer["message"].as_str().unwrap_or("no message").chars().take(300).collect();
        let code = answer["error_code"].as_i64().unwrap_or(0);
        Err(Failed { retry_after, ..fail(status, code, RequestFailure::Status { status, message }) })
    }
}

/// Whether the other side closed the connection, as a load balancer does to one that has been idle.
fn was_cut_off(error: &ureq::Error) -> bool {
    let kinds = [ErrorKind::ConnectionReset, ErrorKind::BrokenPipe, ErrorKind::UnexpectedEof];
    matches!(error, ureq::Error::Io(cause) if kinds.contains(&cause.kind()))
}

//! The stage for other languages: it posts each drop to a handler, and commits the outputs in the answer.

mod protocol;

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use dropgate_consumer::stage::{AnyStage, AnyTask, Failure, OutputOptions, StageOptions, TaskEnding, signals};
use dropgate_consumer::{PublishError, StageCounts, StageError};
use dropgate_producer::{Client, Draft};
use dropgate_schemas::{Code, Contract, Json, Judge, Limits};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::header::{CONTENT_TYPE, RETRY_AFTER};
use hyper::{Request, Uri};
use hyper_util::client::legacy::Client as HttpClient;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;

use self::protocol::{Answer, AnsweredOutput, Meaning};

const MAX_ANSWER_BYTES: usize = 256 << 20;
/// Less than the 5 s after which Node closes a connection, since a request that meets a closing one looks like a crash.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const RECONNECT_WAIT: Duration = Duration::from_secs(1);

/// The address of a handler. Drops go there unmasked and in plain text, so it should be on the same host.
#[derive(Clone, Debug)]
pub struct HandlerUrl(Uri);

impl FromStr for HandlerUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uri = text.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("http") && uri.host().is_some());
        uri.map(Self).ok_or("write it as http://127.0.0.1:8080/PATH")
    }
}

struct Poster {
    name: String,
    url: Uri,
    http: HttpClient<HttpConnector, Full<Bytes>>,
    client: Client,
    contract: Arc<Contract>,
    judge: Mutex<Judge>,
}

/// Runs until SIGTERM or SIGINT. `contract` is one of the client's folder.
pub fn run_post_stage(
    client: &Client,
    contract: &Arc<Contract>,
    name: &str,
    HandlerUrl(url): HandlerUrl,
    options: StageOptions,
) -> Result<StageCounts, StageError> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a process can make a runtime");
    runtime.block_on(async {
        let stop_requests = signals();
        let stage = AnyStage::start(client, contract, name, options)?;
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let http = HttpClient::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(connector);
        let judge = Judge::new(Limits::CEILING).into();
        let poster = Arc::new(Poster {
            name: name.into(),
            url,
            http,
            client: client.clone(),
            contract: contract.clone(),
            judge,
        });
        stage.run_on_tokio(|task| poster.clone().handle(task), stop_requests).await
    })
}

impl Poster {
    async fn handle(self: Arc<Self>, task: Arc<AnyTask>) -> TaskEnding {
        let ending = self.post(&task).await.unwrap_or_else(TaskEnding::Failed);
        if let TaskEnding::Failed(Failure { message, .. }) = &ending {
            tracing::warn!(origin = task.selected().place.origin, attempt = task.attempt(), "{message}");
        }
        ending
    }

    async fn post(&self, task: &AnyTask) -> Result<TaskEnding, Failure> {
        let body = protocol::request_body(&self.name, &self.contract, task, &mut self.judge.lock())?;
        let mut request = Request::post(&self.url).header(CONTENT_TYPE, "application/json");
        if let Some(traceparent) = &task.selected().place.traceparent {
            request = request.header("traceparent", traceparent);
        }
        let request = request
            .body(body.into())
            .map_err(|error| Failure::of_error("the drop cannot be posted", error.to_string()))?;
        let crashed = |error: String| Failure {
            error,
            ..Failure::new(Code::HandlerCrashed, "the handler closed the connection without an answer")
        };
        let (head, body) = match self.http.request(request).await {
            Ok(response) => response.into_parts(),
            Err(error) if error.is_connect() => {
                tracing::warn!(url = %self.url, "cannot reach the handler; the stage will try again");
                return Ok(TaskEnding::RetryLater(RECONNECT_WAIT));
            }
            Err(error) => return Err(crashed(error.to_string())),
        };
        let body = match Limited::new(body, MAX_ANSWER_BYTES).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => {
                return Err(Failure::new(
                    Code::HandlerFailed,
                    format!("the handler's answer has more than {} MiB", MAX_ANSWER_BYTES >> 20),
                ));
            }
            Err(error) => return Err(crashed(error.to_string())),
        };
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        match protocol::meaning(head.status, retry_after, &body)? {
            Meaning::RetryLater(wait) => Ok(TaskEnding::RetryLater(wait)),
            Meaning::Done(Answer { outputs }) => {
                outputs.iter().try_for_each(|output| self.publish(task, output))?;
                Ok(TaskEnding::Returned)
            }
        }
    }

    fn publish(&self, task: &AnyTask, output: &AnsweredOutput<'_>) -> Result<(), Failure> {
        let project = &self.client.project;
        let unusable = |cause: String| Failure::of_error("an output has no contract or route here", cause);
        let contract = project.contracts.find(&output.contract).map_err(|cause| unusable(cause.to_string()))?;
        let body = Json::parse(output.body.get().as_bytes(), &project.config.limits);
        let draft = body.map_or_else(|error| Draft::Unreadable(error.into()), Draft::Json);
        let options = OutputOptions {
            route: output.route.as_deref(),
            key: output.key.as_deref().map(str::as_bytes),
            traceparent: output.traceparent.as_deref(),
        };
        task.publish(contract, draft, options).map_err(|error| match error {
            PublishError::Refused(refused) => Failure::of_refusal(refused.violations.clone(), refused.to_string()),
            error => unusable(error.to_string()),
        })
    }
}

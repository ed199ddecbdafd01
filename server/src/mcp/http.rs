//! `/mcp`. It keeps no sessions, so any gate can answer any request, and each request shows its token.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::rejection::QueryRejection;
use axum::extract::{self, State};
use axum::http::Request;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};
use dropgate_config::Holder;
use dropgate_gate::Monitor;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::sync::watch;

use super::arguments::{self, SplitMessage};
use super::handler::Handler;
use super::operator::OperatorTools;
use super::options::McpOptions;
use crate::access::Guard;
use crate::api::Query;
use crate::door::{HttpDoor, Parameters};
use crate::error::ApiError;
use crate::http::Caller;
use crate::threads::blocking;

struct Endpoint {
    door: Arc<HttpDoor>,
    operator: Arc<OperatorTools>,
    operators: Guard,
}

/// The routes belong behind the producers' guard. `operators` says who gets the operator's tools too.
pub(crate) fn routes(
    door: Arc<HttpDoor>,
    monitor: Monitor,
    operators: Guard,
    stopping: watch::Receiver<bool>,
) -> Router {
    let operator = Arc::new(OperatorTools::new(door.clone(), Some(monitor), stopping));
    let endpoint = Arc::new(Endpoint { door, operator, operators });
    Router::new().route("/mcp", post(serve)).route("/mcp/", post(serve)).with_state(endpoint)
}

async fn serve(
    State(endpoint): State<Arc<Endpoint>>,
    pairs: Result<extract::Query<Vec<(String, String)>>, QueryRejection>,
    Extension(caller): Extension<Arc<Caller>>,
    Extension(holder): Extension<Holder>,
    mut head: Parts,
    body: Bytes,
) -> Result<Response, ApiError> {
    let extract::Query(pairs) = pairs?;
    let mut options = McpOptions::from_query(&Query { pairs })?;
    let bound_agent = holder.bound_agent();
    options.agent = Parameters { agent: options.agent, ..Parameters::default() }.bound_to(bound_agent.clone())?.agent;
    options.check_names(&endpoint.door.project())?;
    let is_operator = match endpoint.operators.check(&head.method, &head.headers) {
        // Where no token is set, an agent that only publishes should see the tools that it will have in production.
        Ok(_) => endpoint.operators.needs_token() || options.has_operator_tools,
        Err(denial) if options.has_operator_tools => return Ok(denial.into_response()),
        Err(_) => false,
    };
    let SplitMessage { envelope, arguments } = blocking(move || arguments::split(&body)).await?;
    if let Some(arguments) = arguments {
        head.extensions.insert(arguments);
    }
    let handler = Handler {
        door: endpoint.door.clone(),
        options: options.into(),
        operator: is_operator.then(|| endpoint.operator.clone()),
        caller: Some(caller),
        bound_agent,
        tool_changes: None,
    };
    // The guard has checked Host and Origin, by rules that also allow a gate with a token its public name.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let service =
        StreamableHttpService::new(move || Ok(handler.clone()), Arc::new(NeverSessionManager::default()), config);
    Ok(service.handle(Request::from_parts(head, Body::from(envelope))).await.into_response())
}

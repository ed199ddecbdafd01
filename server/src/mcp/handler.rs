//! One client's MCP server, whatever its transport.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::request::Parts;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::arguments::Arguments;
use super::operator::{OperatorTool, OperatorTools};
use super::options::McpOptions;
use super::publish::{self, WAIT_TOOL, WaitArguments};
use super::results::bounded_text;
use super::{catalog, names};
use crate::door::{Format, HttpDoor, Sent};
use crate::error::ApiError;
use crate::http::Caller;
use crate::threads::blocking;

const INSTRUCTIONS: &str = "Dropgate checks records against contracts before other agents read them. Each publish_ tool \
    takes one record of one contract. Leave out the stamp (who, which run, when), which is added for you. If a record is \
    refused, mend what its violations name, and call the tool again.";
const TOOLS_PER_PAGE: usize = 200;
/// The time for which a client may keep the list of tools.
const LIST_TTL: Duration = Duration::from_secs(10);
/// The limit on the arguments of a tool that does not publish.
const MAX_PLAIN_ARGUMENT_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Handler {
    pub door: Arc<HttpDoor>,
    pub options: Arc<McpOptions>,
    /// `None` for a client that may only publish.
    pub operator: Option<Arc<OperatorTools>>,
    /// The HTTP connection, which may be needed for another caller.
    pub caller: Option<Arc<Caller>>,
    /// The agent that the caller's token is bound to.
    pub bound_agent: Option<String>,
    /// Changes whenever the tools do. `None` if the transport keeps no stream open to say so.
    pub tool_changes: Option<watch::Receiver<()>>,
}

impl Handler {
    /// The cursor is the name of the last tool on the page before.
    fn list(&self, cursor: Option<&str>) -> ListToolsResult {
        let mut targets = catalog::list(&self.door.project(), &self.options);
        targets.retain(|target| cursor.is_none_or(|last| target.tool.as_str() > last));
        let next_cursor = (targets.len() > TOOLS_PER_PAGE).then(|| targets[TOOLS_PER_PAGE - 1].tool.clone());
        let mut tools = Vec::from_iter(targets.into_iter().take(TOOLS_PER_PAGE).map(publish::tool));
        if cursor.is_none() {
            tools.push(publish::wait_tool());
            if self.operator.is_some() {
                tools.extend(OperatorTool::ALL.map(OperatorTool::definition));
            }
        }
        // The list depends on the token, so no shared cache may keep it.
        ListToolsResult { next_cursor, ..ListToolsResult::with_all_items(tools) }
            .with_ttl_ms(LIST_TTL.as_millis() as u64)
            .with_cache_scope(CacheScope::Private)
    }

    async fn publish(&self, tool: &str, drop: Bytes, meta: &JsonObject) -> Result<CallToolResult, ApiError> {
        let mut parameters = publish::parameters(&self.options, meta)?.bound_to(self.bound_agent.clone())?;
        let Self { door, options, .. } = self.clone();
        let name = tool.to_owned();
        let mut sent = blocking(move || {
            let target = catalog::find(&door.project(), &options, &name).ok_or(ApiError::NoPublishTool { name })?;
            parameters.route = Some(target.route);
            door.send(&target.contract.to_string(), &parameters, Format::Json, &drop)
        })
        .await?;
        Ok(self.await_outcome(sent.swap_remove(0)).await)
    }

    async fn wait_again(&self, arguments: &[u8]) -> Result<CallToolResult, ApiError> {
        let WaitArguments { receipt } = parse(arguments)?;
        Ok(self.await_outcome(self.door.sent_earlier(&receipt)?).await)
    }

    async fn await_outcome(&self, sent: Sent) -> CallToolResult {
        let displaced = async {
            match &self.caller {
                Some(caller) => caller.until_displaced().await,
                None => pending().await,
            }
        };
        self.door.await_verdicts(std::slice::from_ref(&sent), self.options.wait, displaced).await;
        publish::result(&self.door.answer(&sent))
    }

    /// `None` for a tool that this client does not have.
    async fn call(&self, name: &str, arguments: Bytes, meta: &JsonObject) -> Option<Result<CallToolResult, ApiError>> {
        if name.starts_with(names::PREFIX) {
            return Some(self.publish(name, arguments, meta).await);
        }
        if name == WAIT_TOOL {
            return Some(self.wait_again(&arguments).await);
        }
        let operator = self.operator.as_ref()?;
        let tool = OperatorTool::named(name)?;
        let content = async { operator.call(tool, parse(&arguments)?, self.options.route.as_deref()).await };
        Some(content.await.map(CallToolResult::structured))
    }

    fn follow_tool_changes(&self) -> Option<watch::Receiver<()>> {
        let mut changes = self.tool_changes.clone()?;
        changes.mark_unchanged();
        Some(changes)
    }
}

fn parse<T: DeserializeOwned>(arguments: &[u8]) -> Result<T, ApiError> {
    let invalid = |cause| ApiError::InvalidParameter { name: "arguments", cause };
    if arguments.len() > MAX_PLAIN_ARGUMENT_BYTES {
        return Err(invalid(format!("must be at most {MAX_PLAIN_ARGUMENT_BYTES} bytes")));
    }
    serde_json::from_slice(arguments).map_err(|cause| invalid(cause.to_string()))
}

/// The text that the transport has taken out of the message.
fn take_arguments(
    request: &CallToolRequestParams,
    context: &mut RequestContext<RoleServer>,
) -> Result<Bytes, ErrorData> {
    let over_http = context.extensions.remove::<Parts>().and_then(|mut parts| parts.extensions.remove());
    match over_http.or_else(|| context.extensions.remove()) {
        Some(Arguments(text)) => Ok(text),
        None if request.arguments.is_none() => Ok(Bytes::from_static(b"{}")),
        None => Err(ErrorData::invalid_params("the call has a repeated member", None)),
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        if let Some(tools) = &mut capabilities.tools {
            tools.list_changed = Some(self.tool_changes.is_some());
        }
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("dropgate", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let handler = self.clone();
        let cursor = request.and_then(|request| request.cursor);
        let listed = blocking(move || Ok(handler.list(cursor.as_deref()))).await;
        listed.map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = take_arguments(&request, &mut context)?;
        let result = tokio::select! {
            biased;
            result = self.call(&request.name, arguments, &context.meta) => result,
            () = context.ct.cancelled() => {
                return Err(ErrorData::internal_error("the call was cancelled; a record may still arrive", None));
            }
        };
        match result {
            Some(Ok(result)) => Ok(result.into()),
            Some(Err(error)) => {
                Ok(CallToolResult::error(vec![ContentBlock::text(bounded_text(error.to_string()))]).into())
            }
            None => Err(ErrorData::invalid_params(bounded_text(format!("there is no tool `{}`", request.name)), None)),
        }
    }

    /// A client that began with `initialize` is told of changes without asking.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Some(mut changes) = self.follow_tool_changes() else { return };
        tokio::spawn(async move {
            while changes.changed().await.is_ok() && context.peer.notify_tool_list_changed().await.is_ok() {}
        });
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        // The SDK keeps only what `get_info` offers.
        self.tool_changes.is_some().then(|| requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let Some(mut changes) = self.follow_tool_changes() else { return Ok(()) };
        let notify = async {
            while changes.changed().await.is_ok() && context.sink().notify_tool_list_changed().await.is_ok() {}
        };
        tokio::select! {
            () = notify => {}
            () = context.cancelled() => {}
        }
        Ok(())
    }
}

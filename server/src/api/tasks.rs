//! The progress of another request, and stopping it.

use std::sync::Arc;

use dropgate_config::Holder;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::request::Request;
use crate::error::ApiError;
use crate::tasks::Task;

/// The task that the parameter `of` names.
fn other_task(request: &Request) -> Arc<Task> {
    request.state.tasks.named(request.query.first("of").unwrap_or_default())
}

pub(super) fn progress(request: &Request) -> Result<Value, ApiError> {
    Ok(json!(other_task(request).progress()))
}

pub(super) fn stop(request: &Request, _: IgnoredAny, _: Holder) -> Result<Value, ApiError> {
    other_task(request).stop();
    Ok(json!({}))
}

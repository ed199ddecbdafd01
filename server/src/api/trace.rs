//! The tree of some drops, across all routes.

use dropgate_operator::trace::{Trace, TraceQuery};
use serde_json::{Value, json};

use super::request::Request;
use crate::error::ApiError;

/// A page cannot lay out many more.
const MAX_NODES: usize = 2000;

pub(super) fn get(request: &Request) -> Result<Value, ApiError> {
    let query = &request.query;
    let mut stamp = query.stamp_ids();
    stamp.extend(query.parse_all("stamp", |text| {
        let (field, value) = text.split_once('=').ok_or("write it as document_id=doc-7")?;
        Ok::<_, &str>((field.trim().into(), value.trim().into()))
    })?);
    let id = query.all("id")?.pop();
    if stamp.is_empty() && id.is_none() {
        return Err(ApiError::EmptyTrace);
    }
    let wanted = TraceQuery { stamp, id, since: query.time("since")?, limit: MAX_NODES };
    let Trace { nodes, is_cut } = request.admin()?.trace(&wanted)?;
    Ok(json!({"nodes": nodes, "is_cut": is_cut}))
}

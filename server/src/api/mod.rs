//! The API of the console's page. It is private to the page, and may change with it.

mod changes;
mod contracts;
mod fleet;
mod letters;
mod overview;
mod query;
mod request;
mod runs;
mod tasks;
mod trace;

use std::sync::Arc;

use axum::extract::State;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Json, Router, extract};
use dropgate_config::Holder;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::ApiError;
use crate::state::AppState;
use crate::tasks::StopOnDrop;
use crate::threads::blocking;
pub(crate) use query::Query;
use request::Request;

type Pairs = Result<extract::Query<Vec<(String, String)>>, QueryRejection>;

pub(crate) fn routes(state: Arc<AppState>) -> Router {
    Router::new()
        .route("/api/overview", blocking_get(overview::get))
        .route("/api/fleet", blocking_get(fleet::get))
        .route("/api/letters", blocking_get(letters::page))
        .route("/api/letter", blocking_get(letters::one))
        .route("/api/fix", blocking_get(letters::fix))
        .route("/api/trace", blocking_get(trace::get))
        .route("/api/contracts", blocking_get(contracts::list))
        .route("/api/contract", blocking_get(contracts::one))
        .route("/api/runs", blocking_get(runs::get))
        .route("/api/progress", blocking_get(tasks::progress))
        .route("/api/stop", blocking_post(tasks::stop))
        .route("/api/check", blocking_post(contracts::check))
        .route("/api/replay", blocking_post(changes::replay))
        .route("/api/discard", blocking_post(changes::discard))
        .route("/api/reopen", blocking_post(changes::reopen))
        .with_state(state)
}

/// A read, which stops if its caller goes away.
fn blocking_get(handler: fn(&Request) -> Result<Value, ApiError>) -> MethodRouter<Arc<AppState>> {
    get(async move |State(state): State<Arc<AppState>>, pairs: Pairs| {
        let request = Request::new(state, pairs?.0);
        let _stop = StopOnDrop(request.task.clone());
        blocking(move || handler(&request).map(Json)).await
    })
}

fn blocking_post<Body: DeserializeOwned + Send + 'static>(
    handler: fn(&Request, Body, Holder) -> Result<Value, ApiError>,
) -> MethodRouter<Arc<AppState>> {
    post(
        async move |State(state): State<Arc<AppState>>,
                    pairs: Pairs,
                    Extension(holder): Extension<Holder>,
                    body: Result<Json<Body>, JsonRejection>| {
            let request = Request::new(state, pairs?.0);
            let Json(body) = body?;
            blocking(move || handler(&request, body, holder).map(Json)).await
        },
    )
}

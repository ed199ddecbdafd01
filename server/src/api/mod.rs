//! The API of the console's page. It is private to the page, and may change with it.

mod changes;
mod contracts;
mod letters;
mod overview;
mod query;
mod runs;

use std::sync::Arc;

use axum::extract::State;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Json, Router, extract};
use dropgate_config::Holder;
use serde_json::Value;

use crate::error::ApiError;
use crate::state::AppState;
use crate::threads::blocking;
use changes::Change;
pub(crate) use query::Query;

type Pairs = Result<extract::Query<Vec<(String, String)>>, QueryRejection>;

pub(crate) fn routes(state: Arc<AppState>) -> Router {
    Router::new()
        .route("/api/overview", blocking_get(overview::get))
        .route("/api/letters", blocking_get(letters::page))
        .route("/api/letter", blocking_get(letters::one))
        .route("/api/contracts", blocking_get(contracts::get))
        .route("/api/runs", blocking_get(runs::get))
        .route("/api/replay", blocking_post(changes::replay))
        .route("/api/discard", blocking_post(changes::discard))
        .with_state(state)
}

fn blocking_get(handler: fn(&AppState, &Query) -> Result<Value, ApiError>) -> MethodRouter<Arc<AppState>> {
    get(async move |State(state): State<Arc<AppState>>, pairs: Pairs| {
        let extract::Query(pairs) = pairs?;
        blocking(move || handler(&state, &Query { pairs }).map(Json)).await
    })
}

fn blocking_post(
    handler: fn(&AppState, &Query, Change, Holder) -> Result<Value, ApiError>,
) -> MethodRouter<Arc<AppState>> {
    post(
        async move |State(state): State<Arc<AppState>>,
                    pairs: Pairs,
                    Extension(holder): Extension<Holder>,
                    change: Result<Json<Change>, JsonRejection>| {
            let extract::Query(pairs) = pairs?;
            let Json(change) = change?;
            blocking(move || handler(&state, &Query { pairs }, change, holder).map(Json)).await
        },
    )
}

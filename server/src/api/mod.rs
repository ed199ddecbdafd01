//! What the page asks. It is the page's own, and may change with it.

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
use axum::{Json, Router};
use serde_json::Value;

use crate::error::{ApiError, blocking};
use crate::state::AppState;
use changes::Change;
use query::Query;

type Answer = Result<Value, ApiError>;
type Pairs = Result<axum::extract::Query<Vec<(String, String)>>, QueryRejection>;

pub(crate) fn routes(state: Arc<AppState>) -> Router {
    Router::new()
        .route("/api/overview", looking(overview::get))
        .route("/api/letters", looking(letters::page))
        .route("/api/letter", looking(letters::one))
        .route("/api/contracts", looking(contracts::get))
        .route("/api/runs", looking(runs::get))
        .route("/api/replay", changing(changes::replay))
        .route("/api/discard", changing(changes::discard))
        .with_state(state)
}

fn looking(answer: fn(&AppState, &Query) -> Answer) -> MethodRouter<Arc<AppState>> {
    get(async move |State(state): State<Arc<AppState>>, pairs: Pairs| {
        blocking(move || answer(&state, &Query(pairs?.0)).map(Json)).await
    })
}

fn changing(answer: fn(&AppState, &Query, Change) -> Answer) -> MethodRouter<Arc<AppState>> {
    post(async move |State(state): State<Arc<AppState>>, pairs: Pairs, change: Result<Json<Change>, JsonRejection>| {
        blocking(move || answer(&state, &Query(pairs?.0), change?.0).map(Json)).await
    })
}

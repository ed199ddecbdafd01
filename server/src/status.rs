//! Metrics and health checks.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use dropgate_gate::Kind;

use crate::stage_metrics;
use crate::state::AppState;

pub(crate) fn routes(state: Arc<AppState>) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .with_state(state)
}

async fn metrics(State(state): State<Arc<AppState>>) -> impl IntoResponse {
    let mut metrics = state.monitor.metrics();
    let letters = state.surveys.letters_of_all();
    for route in &state.monitor.project().config.routes {
        if let Some(counts) = &letters[&*route.name].value {
            let help = "Letters that are not replayed, discarded or superseded, as counted after the last scrape.";
            let of_gates = counts.count(|kind| kind.stage.is_none());
            metrics.add("open_dead_letters", help, &[("route", &route.name)], Kind::Gauge(of_gates as f64));
        }
    }
    stage_metrics::add(&mut metrics, &state.surveys.consumers(), &letters);
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics.text())
}

/// A restart would not help a gate that waits for Kafka or a registry, so those leave it alive.
async fn alive(State(state): State<Arc<AppState>>) -> impl IntoResponse {
    Json(state.monitor.health())
}

async fn ready(State(state): State<Arc<AppState>>) -> impl IntoResponse {
    let health = state.monitor.health();
    (if health.ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(health))
}

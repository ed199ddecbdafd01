//! Metrics and health checks.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use dropgate_gate::Monitor;

const INDEX: &str = "Dropgate\n\n/metrics   Prometheus metrics\n/healthz   200 while the gate runs\n/readyz    200 while records flow\n/registry  the built-in schema registry, unless another is configured\n/v1/drops  the HTTP door; see /v1/openapi.json\n";

pub(crate) fn routes(monitor: Monitor) -> Router {
    Router::new()
        .route("/", get(INDEX))
        .route("/metrics", get(metrics))
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .with_state(monitor)
}

async fn metrics(State(monitor): State<Monitor>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], monitor.metrics())
}

/// A restart would not help a gate that waits for Kafka or a registry, so those leave it alive.
async fn alive(State(monitor): State<Monitor>) -> impl IntoResponse {
    Json(monitor.health())
}

async fn ready(State(monitor): State<Monitor>) -> impl IntoResponse {
    let health = monitor.health();
    (if health.ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(health))
}

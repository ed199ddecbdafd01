//! Metrics and health checks.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use dropgate_gate::Kind;

use crate::office::AppState;

pub(crate) fn routes(office: Arc<AppState>) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .with_state(office)
}

async fn metrics(State(office): State<Arc<AppState>>) -> impl IntoResponse {
    let mut metrics = office.monitor.metrics();
    for route in office.monitor.project().config.routes.iter().filter(|route| !route.observes) {
        if let Ok(Some(census)) = office.census(&route.name) {
            let help = "Letters that are neither replayed nor discarded, as counted after the last scrape.";
            metrics.add(
                "open_dead_letters",
                help,
                &[("route", &route.name)],
                Kind::Gauge(census.open_letters() as f64),
            );
        }
    }
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics.text())
}

/// A restart would not help a gate that waits for Kafka or a registry, so those leave it alive.
async fn alive(State(office): State<Arc<AppState>>) -> impl IntoResponse {
    Json(office.monitor.health())
}

async fn ready(State(office): State<Arc<AppState>>) -> impl IntoResponse {
    let health = office.monitor.health();
    (if health.ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(health))
}

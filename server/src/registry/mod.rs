//! The built-in registry: Confluent's REST API over `registry.lock`, read-only.
//!
//! A subject lists the contracts of the route whose staging topic or sink it is named after. Each record's full name
//! is a subject too, and so is `TOPIC-NAME`, for the other two naming strategies. A schema's version there is its id.

mod catalogue;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use catalogue::{Catalogue, Source};
use dropgate_gate::Monitor;
use dropgate_schemas::Locked;
use serde_json::{Value, json};

struct Reply(StatusCode, Value);

type Answer = Result<Reply, Reply>;

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        (self.0, [(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json")], self.1.to_string()).into_response()
    }
}

fn ok(body: Value) -> Answer {
    Ok(Reply(StatusCode::OK, body))
}

/// Confluent's codes start with their HTTP status.
fn error(code: u16, message: impl Into<String>) -> Reply {
    let status = StatusCode::from_u16(if code > 999 { code / 100 } else { code }).unwrap_or_default();
    Reply(status, json!({"error_code": code, "message": message.into()}))
}

type Shared = State<Arc<Catalogue>>;

pub(crate) fn routes(monitor: Monitor) -> Router {
    Router::new()
        .route("/", get(async || ok(json!({}))))
        .route("/schemas/types", get(async || ok(json!(["AVRO"]))))
        .route("/schemas/ids/{id}", get(async |state: Shared, Path(id): Path<String>| ok(describe(state.by_id(&id)?))))
        .route(
            "/schemas/guids/{guid}",
            get(async |state: Shared, Path(guid): Path<String>| ok(describe(state.by_id(&guid)?))),
        )
        .route(
            "/schemas/ids/{id}/schema",
            get(async |state: Shared, Path(id): Path<String>| ok(state.by_id(&id)?.schema.plain_avro())),
        )
        .route("/schemas/ids/{id}/versions", get(versions_of_id))
        .route(
            "/subjects",
            get(async |state: Shared| ok(state.subjects.iter().map(|subject| subject.name.as_str()).collect())),
        )
        .route(
            "/subjects/{subject}",
            post(async |state: Shared, Path(subject): Path<String>, body: Bytes| {
                state.identify(&subject, &body, 40403)
            }),
        )
        .route("/subjects/{subject}/versions", get(versions).post(register))
        .route("/subjects/{subject}/versions/{version}", get(version))
        .route("/config", get(compatibility))
        .route("/config/{subject}", get(compatibility))
        .route("/mode", get(async || ok(json!({"mode": "READONLY"}))))
        .method_not_allowed_fallback(async || {
            error(42205, "this registry is read-only: it serves the contracts in registry.lock")
        })
        // Stock serializers first ask for a topic's associations, and take only a 404 for "none".
        .fallback(async || error(404, "not found"))
        .with_state(Source::new(monitor))
}

fn describe(locked: &Locked) -> Value {
    json!({"id": locked.id, "guid": locked.guid, "schemaType": "AVRO", "schema": locked.schema.plain_avro().to_string()})
}

fn describe_in(subject: &str, locked: &Locked) -> Answer {
    let mut description = describe(locked);
    (description["subject"], description["version"]) = (subject.into(), locked.id.into());
    ok(description)
}

async fn compatibility() -> Answer {
    ok(json!({"compatibilityLevel": "NONE"}))
}

async fn register(state: Shared, Path(subject): Path<String>, body: Bytes) -> Answer {
    state.identify(&subject, &body, 42201)
}

async fn versions(state: Shared, Path(subject): Path<String>) -> Answer {
    ok(state.entries(state.subject(&subject)?).iter().map(|locked| locked.id).collect())
}

async fn versions_of_id(state: Shared, Path(id): Path<String>) -> Answer {
    let id = state.by_id(&id)?.id;
    let holding = state.subjects.iter().filter(|subject| state.entries(subject).iter().any(|locked| locked.id == id));
    ok(holding.map(|subject| json!({"subject": subject.name, "version": id})).collect())
}

async fn version(state: Shared, Path((name, version)): Path<(String, String)>) -> Answer {
    let subject = state.subject(&name)?;
    let found = if matches!(version.as_str(), "latest" | "-1") {
        subject
            .contracts
            .iter()
            .filter(|contract| !contract.retired)
            .filter_map(|contract| state.lock.verify(contract).ok())
            .max_by_key(|locked| locked.id)
    } else {
        let id: u32 = version.parse().map_err(|_| error(42202, "a version is a number, or `latest`"))?;
        state.entries(subject).into_iter().find(|locked| locked.id == id)
    };
    describe_in(&name, found.ok_or_else(|| error(40402, "version not found"))?)
}

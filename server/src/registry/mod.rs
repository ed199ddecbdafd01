//! The built-in registry: Confluent's REST API over `registry.lock`, read-only.
//!
//! A subject lists the contracts of the route whose staging topic or sink it is named after. Each record's full name
//! is a subject too, and so is `TOPIC-NAME`, for the other two naming strategies.
//! A subject numbers its versions from 1, in the lock's order.

mod catalogue;
mod response;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{FromRef, Path, State};
use axum::routing::{get, post};
use dropgate_gate::Monitor;
use dropgate_schemas::Locked;
use parking_lot::Mutex;
use serde_json::{Value, json};

use catalogue::{Catalogue, Version};
use response::{Reply, RestError};

/// The source of each request's catalogue. It builds a new one after a reload of the contracts.
#[derive(Clone)]
struct CatalogueCache {
    monitor: Monitor,
    last: Arc<Mutex<Arc<Catalogue>>>,
}

impl FromRef<CatalogueCache> for Arc<Catalogue> {
    fn from_ref(cache: &CatalogueCache) -> Self {
        let mut last = cache.last.lock();
        let project = cache.monitor.project();
        if !Arc::ptr_eq(&last.project, &project) {
            *last = Catalogue::new(project).into();
        }
        last.clone()
    }
}

type Shared = State<Arc<Catalogue>>;

pub(crate) fn routes(monitor: Monitor) -> Router {
    let last = Arc::new(Mutex::new(Catalogue::new(monitor.project()).into()));
    Router::new()
        .route("/", get(async || Reply(json!({}))))
        .route("/schemas/types", get(async || Reply(json!(["AVRO"]))))
        .route("/schemas/ids/{id}", get(by_id))
        .route("/schemas/guids/{guid}", get(by_id))
        .route("/schemas/ids/{id}/schema", get(bare_schema))
        .route("/schemas/ids/{id}/versions", get(versions_of_id))
        .route("/subjects", get(async |catalogue: Shared| Reply(catalogue.subjects().collect())))
        .route("/subjects/{subject}", post(look_up))
        .route("/subjects/{subject}/versions", get(versions).post(register))
        .route("/subjects/{subject}/versions/{version}", get(version))
        .route("/config", get(compatibility))
        .route("/config/{subject}", get(compatibility))
        .route("/mode", get(async || Reply(json!({"mode": "READONLY"}))))
        .method_not_allowed_fallback(async || RestError::ReadOnly)
        // Stock serializers first ask for a topic's associations, and take only a 404 for "none".
        .fallback(async || RestError::UnknownPath)
        .with_state(CatalogueCache { monitor, last })
}

fn describe(locked: &Locked) -> Value {
    let schema = locked.schema.plain_avro().to_string();
    json!({"id": locked.id, "guid": locked.guid, "schemaType": "AVRO", "schema": schema})
}

fn describe_in(subject: &str, version: Version<'_>) -> Reply {
    let mut description = describe(version.locked);
    description["subject"] = subject.into();
    description["version"] = version.number.into();
    Reply(description)
}

async fn compatibility() -> Reply {
    Reply(json!({"compatibilityLevel": "NONE"}))
}

async fn by_id(catalogue: Shared, Path(id): Path<String>) -> Result<Reply, RestError> {
    Ok(Reply(describe(catalogue.by_id(&id)?)))
}

async fn bare_schema(catalogue: Shared, Path(id): Path<String>) -> Result<Reply, RestError> {
    Ok(Reply(catalogue.by_id(&id)?.schema.plain_avro()))
}

async fn look_up(catalogue: Shared, Path(subject): Path<String>, body: Bytes) -> Result<Reply, RestError> {
    Ok(describe_in(&subject, catalogue.identify(&subject, &body)?))
}

/// Succeeds only for a schema that is locked already.
async fn register(catalogue: Shared, subject: Path<String>, body: Bytes) -> Result<Reply, RestError> {
    look_up(catalogue, subject, body).await.map_err(|error| match error {
        RestError::UnknownSchema(difference) => RestError::CannotRegister(difference),
        other => other,
    })
}

async fn versions(catalogue: Shared, Path(subject): Path<String>) -> Result<Reply, RestError> {
    Ok(Reply(catalogue.versions(&subject)?.iter().map(|version| version.number).collect()))
}

async fn versions_of_id(catalogue: Shared, Path(id): Path<String>) -> Result<Reply, RestError> {
    let id = catalogue.by_id(&id)?.id;
    let mut found = Vec::new();
    for subject in catalogue.subjects() {
        if let Some(version) = catalogue.versions(subject)?.iter().find(|version| version.locked.id == id) {
            found.push(json!({"subject": subject, "version": version.number}));
        }
    }
    Ok(Reply(found.into()))
}

async fn version(catalogue: Shared, Path((subject, version)): Path<(String, String)>) -> Result<Reply, RestError> {
    Ok(describe_in(&subject, catalogue.version(&subject, &version)?))
}

//! The built-in registry: Confluent's REST API over `registry.lock`, read-only.
//!
//! A subject lists the contracts of the route whose staging topic or sink it is named after. Each record's full name
//! is a subject too, and so is `TOPIC-NAME`, for the other two naming strategies.
//! A subject numbers its versions from 1, in the lock's order.

mod catalogue;
mod keys;
mod response;

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{FromRef, Path, Query, State};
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
type Parameters = Query<HashMap<String, String>>;

pub(crate) fn routes(monitor: Monitor) -> Router {
    let last = Arc::new(Mutex::new(Catalogue::new(monitor.project()).into()));
    Router::new()
        .route("/", get(async || Reply(json!({}))))
        .route("/contexts", get(async || Reply(json!(["."]))))
        .route("/schemas", get(schemas))
        .route("/schemas/types", get(async || Reply(json!(["AVRO"]))))
        .route("/schemas/ids/{id}", get(by_id))
        .route("/schemas/guids/{guid}", get(by_id))
        .route("/schemas/ids/{id}/schema", get(bare_schema))
        .route("/schemas/ids/{id}/versions", get(versions_of_id))
        .route("/schemas/ids/{id}/subjects", get(subjects_of_id))
        .route("/subjects", get(async |catalogue: Shared| Reply(catalogue.subjects().collect())))
        .route("/subjects/{subject}", post(look_up))
        .route("/subjects/{subject}/versions", get(versions).post(register))
        .route("/subjects/{subject}/versions/{version}", get(version))
        .route("/subjects/{subject}/versions/{version}/schema", get(bare_version))
        .route("/subjects/{subject}/versions/{version}/referencedby", get(referrers))
        .route("/compatibility/subjects/{subject}/versions", post(check_compatibility))
        .route("/compatibility/subjects/{subject}/versions/{version}", post(check_compatibility))
        .route("/config", get(compatibility))
        // KafkaJS sets a level after it registers. The answer tells the level that stays in force.
        .route("/config/{subject}", get(subject_compatibility).put(async || Reply(json!({"compatibility": "NONE"}))))
        .route("/mode", get(mode))
        .route("/mode/{subject}", get(mode))
        .method_not_allowed_fallback(async || RestError::ReadOnly)
        // Stock serializers first ask for a topic's associations, and take only a 404 for "none".
        .fallback(async || RestError::UnknownPath)
        .with_state(CatalogueCache { monitor, last })
}

fn describe(locked: &Locked) -> Value {
    let schema = locked.schema.plain_avro().to_string();
    json!({"id": locked.id, "guid": locked.guid, "schemaType": "AVRO", "schema": schema})
}

fn describe_in(subject: &str, version: Version<'_>) -> Value {
    let mut description = describe(version.locked);
    description["subject"] = subject.into();
    description["version"] = version.number.into();
    description
}

/// Python's client capitalises its booleans.
fn is_set(parameters: &Parameters, name: &str) -> bool {
    parameters.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

async fn mode() -> Reply {
    Reply(json!({"mode": "READONLY"}))
}

/// KafkaJS refuses to register under a subject whose own level is not the one that it wants.
async fn subject_compatibility(parameters: Parameters) -> Result<Reply, RestError> {
    if is_set(&parameters, "defaultToGlobal") { Ok(compatibility().await) } else { Err(RestError::NoSubjectConfig) }
}

/// A schema is compatible if registering it would succeed.
async fn check_compatibility(
    catalogue: Shared,
    Path(path): Path<HashMap<String, String>>,
    body: Bytes,
) -> Result<Reply, RestError> {
    match catalogue.identify(&path["subject"], &body) {
        Ok(_) => Ok(Reply(json!({"is_compatible": true, "messages": []}))),
        Err(cause @ (RestError::UnknownSchema(_) | RestError::UnknownKey)) => {
            Ok(Reply(json!({"is_compatible": false, "messages": [cause.to_string()]})))
        }
        Err(other) => Err(other),
    }
}

async fn schemas(catalogue: Shared, parameters: Parameters) -> Reply {
    let prefix = parameters.get("subjectPrefix").map_or("", String::as_str);
    // A negative limit means none.
    let number = |name| parameters.get(name).and_then(|text| text.parse::<usize>().ok());
    let is_latest = |subject, number| catalogue.version(subject, "latest").is_ok_and(|latest| latest.number == number);
    let wanted = catalogue.all_versions().filter(|(subject, version)| {
        subject.starts_with(prefix) && (!is_set(&parameters, "latestOnly") || is_latest(subject, version.number))
    });
    let page = wanted.skip(number("offset").unwrap_or(0)).take(number("limit").unwrap_or(usize::MAX));
    Reply(page.map(|(subject, version)| describe_in(subject, version)).collect())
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
    Ok(Reply(describe_in(&subject, catalogue.identify(&subject, &body)?)))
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
    let found = catalogue.versions_of(&id)?;
    Ok(Reply(found.iter().map(|(subject, version)| json!({"subject": subject, "version": version.number})).collect()))
}

async fn subjects_of_id(catalogue: Shared, Path(id): Path<String>) -> Result<Reply, RestError> {
    Ok(Reply(catalogue.versions_of(&id)?.iter().map(|(subject, _)| *subject).collect()))
}

async fn version(catalogue: Shared, Path((subject, version)): Path<(String, String)>) -> Result<Reply, RestError> {
    Ok(Reply(describe_in(&subject, catalogue.version(&subject, &version)?)))
}

async fn bare_version(catalogue: Shared, Path((subject, version)): Path<(String, String)>) -> Result<Reply, RestError> {
    Ok(Reply(catalogue.version(&subject, &version)?.locked.schema.plain_avro()))
}

/// Every schema here is self-contained.
async fn referrers(catalogue: Shared, Path((subject, version)): Path<(String, String)>) -> Result<Reply, RestError> {
    catalogue.version(&subject, &version).map(|_| Reply(json!([])))
}

//! A client for any Confluent-compatible registry.

use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use dropgate_schemas::{Schema, SchemaId};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::http::{Method, Request, Uri};

use super::{RegistryError, RequestFailure, retry};
use dropgate_config::RegistrySettings;
use dropgate_records::Lookup;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REFERENCES: usize = 256;
const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";

const SUBJECT_NOT_FOUND: i64 = 40401;
const SCHEMA_NOT_FOUND: i64 = 40403;

#[derive(Deserialize)]
struct Registered {
    id: Option<u32>,
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
struct Reference {
    subject: String,
    version: i64,
}

struct Version {
    number: i64,
    id: Option<u32>,
    schema: Lookup,
}

/// A request that failed. `status` is 0 where no answer came.
struct Failed {
    status: u16,
    code: i64,
    /// Whether the same request may well succeed in a moment.
    is_transient: bool,
    retry_after: Option<Duration>,
    error: RegistryError,
}

impl From<Failed> for RegistryError {
    fn from(failed: Failed) -> Self {
        failed.error
    }
}

pub struct RegistryClient {
    url: String,
    authorization: Option<String>,
    agent: ureq::Agent,
    /// The paths of the first schema that the registry was seen to have, and of the last. Either may be deleted.
    known: Mutex<Vec<String>>,
    /// By subject: the path of the last schema that resolved for it.
    last_resolved: Mutex<HashMap<String, String>>,
}

impl Version {
    fn id_if_shaped(&self, schema: &Schema) -> Option<u32> {
        self.id.filter(|_| matches!(&self.schema, Lookup::Avro(found) if found.shape() == schema.shape()))
    }
}

fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

impl RegistryClient {
    pub fn new(RegistrySettings { url, authorization, tls }: &RegistrySettings) -> Self {
        // A proxy from the environment cannot reach this machine's loopback, where `dev` serves its registry.
        let is_local =
            url.parse::<Uri>().is_ok_and(|uri| matches!(uri.host(), Some("localhost" | "127.0.0.1" | "[::1]")));
        let settings = ureq::Agent::config_builder().proxy(ureq::Proxy::try_from_env().filter(|_| !is_local));
        let agent =
            settings.tls_config(tls.clone()).timeout_global(Some(TIMEOUT)).http_status_as_error(false).build().into();
        Self {
            url: url.into(),
            authorization: authorization.clone(),
            agent,
            known: Mutex::default(),
            last_resolved: Mutex::default(),
        }
    }

    /// Every request here may be repeated: registering a schema twice gives the same id.
    fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<Value>) -> Result<T, Failed> {
        let mut retries = 0;
        loop {
            let failed = match self.call_once(&method, path, body.as_ref()) {
                Err(failed) if failed.is_transient => failed,
                outcome => return outcome,
            };
            std::thread::sleep(retry::pause(retries, failed.retry_after).ok_or(failed)?);
            retries += 1;
        }
    }

    fn call_once<T: DeserializeOwned>(&self, method: &Method, path: &str, body: Option<&Value>) -> Result<T, Failed> {
        let fail = |status, code, failure| Failed {
            status,
            code,
            is_transient: retry::is_transient(status),
            retry_after: None,
            error: RegistryError::Request { url: self.url.clone(), request: format!("{method} {path}"), failure },
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("accept", format!("{CONTENT_TYPE}, application/json"));
        let request =
            self.authorization.iter().fold(request, |request, secret| request.header("authorization", secret));
        let exchange = || -> Result<_, ureq::Error> {
            let mut response = match body {
                Some(body) => self.agent.run(request.header("content-type", CONTENT_TYPE).body(body.to_string())?)?,
                None => self.agent.run(request.body(())?)?,
            };
            let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
            Ok((response.status().as_u16(), retry_after.map(Duration::from_secs), response.body_mut().read_to_vec()?))
        };
        let (status, retry_after, answer) = exchange().map_err(|error| Failed {
            is_transient: was_cut_off(&error),
            ..fail(0, 0, RequestFailure::NoAnswer(error.to_string()))
        })?;
        if (200..300).contains(&status) {
            return serde_json::from_slice(&answer)
                .map_err(|error| fail(status, 0, RequestFailure::Malformed(error.to_string())));
        }
        if status == 401 {
            return Err(fail(status, 0, RequestFailure::Unauthorized));
        }
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let message: String = answer["message"].as_str().unwrap_or("no message").chars().take(300).collect();
        let code = answer["error_code"].as_i64().unwrap_or(0);
        Err(Failed { retry_after, ..fail(status, code, RequestFailure::Status { status, message }) })
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failed> {
        self.call(Method::GET, path, None)
    }

    pub(super) fn look_up(&self, id: SchemaId, subject: &str) -> Result<Lookup, RegistryError> {
        let path = match id {
            // Ids are signed in every registry, and some answer a larger one with an error of their own.
            SchemaId::Id(id) if i32::try_from(id).is_err() => return Ok(Lookup::Unknown),
            SchemaId::Id(id) => id_path(id, subject),
            SchemaId::Guid(guid) => format!("/schemas/guids/{guid}"),
        };
        let mut answer = self.get(&path);
        // With ACLs, Redpanda answers 403 for an id that does not exist.
        if let Err(Failed { status: 403, error, .. }) = &answer {
            self.prove_subject_readable(subject).map_err(|cause| RegistryError::SubjectUnreadable {
                refusal: error.clone().into(),
                subject: subject.into(),
                cause: cause.error.into(),
            })?;
            // The permission may have come back between the first answer and the proof.
            answer = self.get(&path);
        }
        match answer {
            Ok(registered) => {
                self.last_resolved.lock().insert(subject.into(), path.clone());
                self.remember(path);
                self.parse(registered)
            }
            Err(Failed { status: 403, .. }) => Ok(Lookup::Unknown),
            // Apicurio 3 says "subject not found" for an id whose versions are deleted.
            Err(Failed { status: 404, code, .. })
                if matches!(code, SCHEMA_NOT_FOUND | SUBJECT_NOT_FOUND) || matches!(id, SchemaId::Guid(_)) =>
            {
                self.prove_readable(subject).map(|()| Lookup::Unknown)
            }
            Err(failed) => Err(failed.into()),
        }
    }

    /// Permissions go by subject, so only a schema of this one shows that a 403 is not for want of one.
    fn prove_subject_readable(&self, subject: &str) -> Result<(), Failed> {
        let last = self.last_resolved.lock().get(subject).cloned();
        if last.is_some_and(|path| self.get::<Registered>(&path).is_ok()) {
            return Ok(());
        }
        self.get::<Registered>(&self.path_of_latest(subject)?).map(drop)
    }

    /// The path at which the subject's latest schema resolves by its id.
    fn path_of_latest(&self, subject: &str) -> Result<String, Failed> {
        let latest: Registered = self.get(&format!("/subjects/{}/versions/latest", escape(subject)))?;
        Ok(id_path(latest.id.unwrap_or_default(), subject))
    }

    /// A registry that lost its data, or that hides it from us, says "not found" too. So a known id must still resolve.
    pub(super) fn prove_readable(&self, subject: &str) -> Result<(), RegistryError> {
        let mut paths = self.known.lock().clone();
        if paths.is_empty() {
            let subjects: Vec<String> = self.get("/subjects")?;
            let subject = subjects.iter().find(|found| *found == subject).or(subjects.first());
            let subject = subject.ok_or_else(|| RegistryError::Empty { url: self.url.clone() })?;
            paths.push(self.path_of_latest(subject)?);
        }
        let resolve = |path: &String| self.get::<Registered>(path).map(|_| self.remember(path.clone()));
        match (resolve(&paths[0]), paths.get(1)) {
            (Err(Failed { status: 403 | 404, .. }), Some(last)) => resolve(last),
            (outcome, _) => outcome,
        }
        .map_err(|failed| RegistryError::KnownSchemaLost(failed.error.into()))
    }

    fn remember(&self, path: String) {
        let mut known = self.known.lock();
        if !known.contains(&path) {
            known.truncate(1);
            known.push(path);
        }
    }

    fn parse(&self, registered: Registered) -> Result<Lookup, RegistryError> {
        if let Some(kind) = registered.kind.filter(|kind| kind != "AVRO") {
            return Ok(Lookup::Unusable(format!("the schema is {kind}, and contracts are Avro")));
        }
        let mut pending = registered.references.unwrap_or_default();
        let mut seen = HashSet::new();
        let mut references = Vec::new();
        while let Some(reference) = pending.pop() {
            if seen.len() == MAX_REFERENCES {
                return Ok(Lookup::Unusable(format!("the schema has more than {MAX_REFERENCES} references")));
            }
            if seen.insert(reference.clone()) {
                let found: Registered = self.get(&format!(
                    "/subjects/{}/versions/{}?deleted=true",
                    escape(&reference.subject),
                    reference.version
                ))?;
                pending.extend(found.references.unwrap_or_default());
                references.push(found.schema);
            }
        }
        Ok(match Schema::parse(&registered.schema, &references) {
            Ok(schema) => Lookup::Avro(Arc::new(schema)),
            Err(error) => Lookup::Unusable(format!("the schema cannot be read: {error}")),
        })
    }

    /// The schemas under a subject, newest first, fetched as they are asked for.
    fn versions(&self, subject: &str) -> Result<impl Iterator<Item = Result<Version, RegistryError>>, RegistryError> {
        let path = format!("/subjects/{}/versions", escape(subject));
        let versions: Vec<i64> = match self.get(&path) {
            Err(Failed { code: SUBJECT_NOT_FOUND, .. }) => Vec::new(),
            listed => listed?,
        };
        Ok(versions.into_iter().rev().map(move |version| {
            let registered: Registered = self.get(&format!("{path}/{version}"))?;
            Ok(Version { number: version, id: registered.id, schema: self.parse(registered)? })
        }))
    }

    /// The schemas under a subject with their versions, oldest first.
    pub fn history(&self, subject: &str) -> Result<Vec<(i64, Lookup)>, RegistryError> {
        let mut all = self
            .versions(subject)?
            .map(|found| found.map(|found| (found.number, found.schema)))
            .collect::<Result<Vec<_>, RegistryError>>()?;
        all.reverse();
        if all.is_empty() {
            Err(RegistryError::NoSubject { url: self.url.clone(), subject: subject.into() })
        } else {
            Ok(all)
        }
    }

    /// The id of this shape under `subject`. Registries compare texts, which differ in docs and hints.
    pub(super) fn find(&self, schema: &Schema, subject: &str) -> Result<Option<u32>, RegistryError> {
        self.versions(subject)?
            .find_map(|version| version.map(|version| version.id_if_shaped(schema)).transpose())
            .transpose()
    }

    /// The same for several schemas, with one read of the subject.
    pub(super) fn find_each(&self, schemas: &[&Schema], subject: &str) -> Result<Vec<Option<u32>>, RegistryError> {
        let present: Vec<_> = self.versions(subject)?.collect::<Result<_, _>>()?;
        Ok(schemas.iter().map(|schema| present.iter().find_map(|version| version.id_if_shaped(schema))).collect())
    }

    /// Puts each schema under `subject` unless its shape is there. Gives each id, and whether it was added.
    ///
    /// Contracts that share a topic are not versions of one another, so a subject that this creates gets no
    /// compatibility check. An existing subject's setting is its owner's to change.
    pub fn register(&self, schemas: &[&Schema], subject: &str) -> Result<Vec<(u32, bool)>, RegistryError> {
        let present: Vec<_> = self.versions(subject)?.collect::<Result<_, _>>()?;
        let config = format!("/config/{}", escape(subject));
        let mut ids = Vec::new();
        for schema in schemas {
            if let Some(id) = present.iter().find_map(|version| version.id_if_shaped(schema)) {
                ids.push((id, false));
                continue;
            }
            let body = json!({"schema": schema.plain_avro().to_string()});
            let added: Added = self
                .call(Method::POST, &format!("/subjects/{}/versions", escape(subject)), Some(body))
                .map_err(|failed| match failed.status {
                    409 => RegistryError::Incompatible { cause: failed.error.into(), config_path: config.clone() },
                    _ => failed.error,
                })?;
            if present.is_empty() && ids.is_empty() {
                match self.call::<Value>(Method::PUT, &config, Some(json!({"compatibility": "NONE"}))) {
                    // Apicurio's answer where there is no check to switch off.
                    Ok(_) | Err(Failed { status: 404, .. }) => {}
                    Err(failed) => return Err(failed.into()),
                }
            }
            ids.push((added.id, true));
        }
        Ok(ids)
    }
}

#[derive(Deserialize)]
struct Added {
    id: u32,
}

/// The subject picks the context, in which ids are unique.
fn id_path(id: u32, subject: &str) -> String {
    format!("/schemas/ids/{id}?subject={}", escape(subject))
}

/// Whether the other side closed the connection, as a load balancer does to one that has been idle.
fn was_cut_off(error: &ureq::Error) -> bool {
    let kinds = [ErrorKind::ConnectionReset, ErrorKind::BrokenPipe, ErrorKind::UnexpectedEof];
    matches!(error, ureq::Error::Io(cause) if kinds.contains(&cause.kind()))
}

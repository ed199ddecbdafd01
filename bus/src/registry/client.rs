//! A client for any Confluent-compatible registry.

use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use dropgate_schemas::{Schema, SchemaId};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::http::Method;

use super::RegistryError;
use super::transport::{Failed, Transport};
use dropgate_config::RegistrySettings;
use dropgate_records::Lookup;

const MAX_REFERENCES: usize = 256;

const SUBJECT_NOT_FOUND: i64 = 40401;
const SCHEMA_NOT_FOUND: i64 = 40403;

#[derive(Deserialize)]
struct Registered {
    id: Option<u32>,
    subject: Option<String>,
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

pub struct RegistryClient {
    transport: Transport,
    /// The paths of the first schema that the registry was seen to have, and of the last. Either may be deleted.
    known: Mutex<Vec<String>>,
    /// By subject: the path of the last schema that resolved for it.
    last_resolved: Mutex<HashMap<String, String>>,
}

impl Registered {
    fn references_under(&self, asked_under: &str) -> Vec<Reference> {
        // An id that was asked for without a context may be found in any.
        let referrer = self.subject.as_deref().filter(|own| own.starts_with(":.")).unwrap_or(asked_under);
        let qualify =
            |reference: &Reference| Reference { subject: in_context_of(referrer, &reference.subject), ..*reference };
        self.references.iter().flatten().map(qualify).collect()
    }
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
    pub fn new(settings: &RegistrySettings) -> Self {
        Self { transport: Transport::new(settings), known: Mutex::default(), last_resolved: Mutex::default() }
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failed> {
        self.transport.call(Method::GET, path, None)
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
                self.parse(registered, subject)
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
            let subject = subject.ok_or_else(|| RegistryError::Empty { url: self.transport.url().into() })?;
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

    /// `asked_under` is the subject of the request, which the answer may leave out.
    fn parse(&self, registered: Registered, asked_under: &str) -> Result<Lookup, RegistryError> {
        if let Some(kind) = registered.kind.as_ref().filter(|kind| *kind != "AVRO") {
            return Ok(Lookup::Unusable(format!("the schema is {kind}, and contracts are Avro")));
        }
        let mut pending = registered.references_under(asked_under);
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
                pending.extend(found.references_under(&reference.subject));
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
            Ok(Version { number: version, id: registered.id, schema: self.parse(registered, subject)? })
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
            Err(RegistryError::NoSubject { url: self.transport.url().into(), subject: subject.into() })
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
                .transport
                .call(Method::POST, &format!("/subjects/{}/versions", escape(subject)), Some(body))
                .map_err(|failed| match failed.status {
                    409 => RegistryError::Incompatible { cause: failed.error.into(), config_path: config.clone() },
                    _ => failed.error,
                })?;
            if present.is_empty() && ids.is_empty() {
                match self.transport.call::<Value>(Method::PUT, &config, Some(json!({"compatibility": "NONE"}))) {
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

/// A reference's subject. One that names no context is in that of the schema which refers to it.
fn in_context_of(referrer: &str, subject: &str) -> String {
    match referrer.strip_prefix(":.").and_then(|rest| rest.split_once(':')) {
        Some((context, _)) if !context.is_empty() && !subject.starts_with(":.") => format!(":.{context}:{subject}"),
        _ => subject.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_stays_in_its_referrers_context_unless_it_names_one() {
        assert_eq!(in_context_of(":.eu:orders-value", "stamp"), ":.eu:stamp");
        assert_eq!(in_context_of(":.eu:orders-value", ":.:stamp"), ":.:stamp");
        assert_eq!(in_context_of("orders-value", "stamp"), "stamp");
    }
}

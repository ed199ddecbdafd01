//! The subjects of the contracts that are in use, and the locked schemas under them.

use std::collections::BTreeMap;
use std::sync::Arc;

use dropgate_bus::{Project, Registry};
use dropgate_schemas::{Contracts, Lock, Locked, Schema, SchemaId};
use serde::Deserialize;
use serde_json::Value;

use super::response::RestError;

pub(super) struct Catalogue {
    pub project: Arc<Project>,
    lock: Lock,
    subjects: BTreeMap<String, Contracts>,
}

/// The body of a request to look up or to register a schema.
#[derive(Deserialize)]
struct Submitted {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<Value>>,
}

impl Catalogue {
    pub fn new(project: Arc<Project>) -> Self {
        let lock = if let Registry::BuiltIn(lock) = &project.registry { lock.clone() } else { Lock::default() };
        let mut subjects = BTreeMap::<String, Vec<_>>::new();
        for route in &project.config.routes {
            for contract in project.contracts_of(route).iter() {
                let record = contract.schema.name();
                let mut names = vec![record.to_owned()];
                for topic in [&route.staging, &route.sink] {
                    names.extend([Registry::subject(topic), format!("{topic}-{record}")]);
                }
                for name in names {
                    subjects.entry(name).or_default().push(contract.clone());
                }
            }
        }
        let subjects = subjects.into_iter().map(|(name, contracts)| (name, contracts.into_iter().collect()));
        Self { subjects: subjects.collect(), lock, project }
    }

    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        self.subjects.keys().map(String::as_str)
    }

    /// The schema with this numeric id or GUID.
    pub fn by_id(&self, text: &str) -> Result<&Locked, RestError> {
        let id = text.parse().map(SchemaId::Id).or_else(|_| text.parse().map(SchemaId::Guid));
        id.ok().and_then(|id| self.lock.get(id)).ok_or(RestError::UnknownSchema(None))
    }

    fn contracts(&self, subject: &str) -> Result<&Contracts, RestError> {
        self.subjects.get(subject).ok_or(RestError::UnknownSubject)
    }

    /// A subject's schemas, by id.
    pub fn versions(&self, subject: &str) -> Result<Vec<&Locked>, RestError> {
        let contracts = self.contracts(subject)?.iter();
        let mut versions: Vec<&Locked> = contracts.filter_map(|contract| self.lock.verify(contract).ok()).collect();
        versions.sort_by_key(|locked| locked.id);
        versions.dedup_by_key(|locked| locked.id);
        Ok(versions)
    }

    /// One of a subject's schemas. `latest` is never a retired contract's.
    pub fn version(&self, subject: &str, version: &str) -> Result<&Locked, RestError> {
        let contracts = self.contracts(subject)?;
        let found = if matches!(version, "latest" | "-1") {
            let live = contracts.iter().filter(|contract| !contract.retired);
            live.filter_map(|contract| self.lock.verify(contract).ok()).max_by_key(|locked| locked.id)
        } else {
            let id: u32 = version.parse().map_err(|_| RestError::InvalidVersion)?;
            self.versions(subject)?.into_iter().find(|locked| locked.id == id)
        };
        found.ok_or(RestError::UnknownVersion)
    }

    /// The locked schema with the submitted shape, whatever the subject. Admitting it to a route is the gate's job.
    pub fn identify(&self, subject: &str, body: &[u8]) -> Result<&Locked, RestError> {
        let submitted: Submitted = serde_json::from_slice(body).map_err(RestError::InvalidRequest)?;
        if submitted.kind.is_some_and(|kind| kind != "AVRO")
            || submitted.references.is_some_and(|references| !references.is_empty())
        {
            return Err(RestError::UnsupportedSchema);
        }
        let schema = Schema::parse(&submitted.schema, &[])
            .map_err(|cause| RestError::InvalidSchema { cause: cause.to_string() })?;
        if let Some(locked) = self.lock.matching(&schema) {
            return Ok(locked);
        }
        let all = || self.subjects.values().flat_map(|contracts| contracts.iter().cloned()).collect();
        let candidates = self.subjects.get(subject).cloned().unwrap_or_else(all);
        Err(RestError::UnknownSchema(candidates.admit(&schema).err().map(Box::new)))
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use dropgate_config::Config;
    use serde_json::json;

    use super::*;

    fn note(field_type: &str) -> Value {
        json!({"type": "record", "name": "Note", "stamped": false, "fields": [{"name": "n", "type": field_type}]})
    }

    fn catalogue() -> Catalogue {
        let contracts = Contracts::from_files(&[("note.v1.avsc", &note("int").to_string())]).unwrap();
        let mut lock = Lock::default();
        lock.extend(&contracts).unwrap();
        Catalogue::new(Project::new(Config::default(), &contracts, Registry::BuiltIn(lock)).unwrap().into())
    }

    #[test]
    fn each_naming_strategy_finds_the_contract() {
        let catalogue = catalogue();
        for subject in ["drops.staging-value", "drops.sink-value", "Note", "drops.staging-Note"] {
            assert_eq!(catalogue.version(subject, "latest").unwrap().contract, "note");
        }
        assert_matches!(catalogue.version("other-value", "latest").err(), Some(RestError::UnknownSubject));
        assert_matches!(catalogue.version("Note", "99").err(), Some(RestError::UnknownVersion));
        assert_matches!(catalogue.version("Note", "first").err(), Some(RestError::InvalidVersion));
    }

    #[test]
    fn a_locked_shape_has_its_id_under_any_subject_and_another_gets_its_difference() {
        let catalogue = catalogue();
        let body = |field_type| json!({"schema": note(field_type).to_string()}).to_string();
        assert_eq!(catalogue.identify("other-value", body("int").as_bytes()).unwrap().contract, "note");
        assert_matches!(
            catalogue.identify("Note", body("long").as_bytes()).err(),
            Some(RestError::UnknownSchema(Some(_)))
        );
    }
}

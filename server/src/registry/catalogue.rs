//! The subjects, and the locked schemas under them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dropgate_bus::{Project, Registry};
use dropgate_schemas::{Contract, Contracts, Lock, Locked, Schema, SchemaId};
use serde::Deserialize;
use serde_json::Value;

use super::keys::KEY_SCHEMAS;
use super::response::RestError;

pub(super) struct Catalogue {
    pub project: Arc<Project>,
    lock: Lock,
    /// Each subject's schemas in the lock's order, so the first is version 1. One whose file is gone keeps its place.
    subjects: BTreeMap<String, Vec<Locked>>,
}

/// A schema with its number in one subject.
#[derive(Clone, Copy)]
pub(super) struct Version<'a> {
    pub number: usize,
    pub locked: &'a Locked,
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
        let mut subjects = BTreeMap::<String, Vec<Locked>>::new();
        for locked in lock.iter() {
            let record = locked.schema.name();
            let mut names = BTreeSet::from([record.to_owned()]);
            for route in project.config.routes.iter().filter(|route| route.lists_locked(locked)) {
                for topic in [&route.staging, &route.sink] {
                    names.extend([Registry::subject(topic), format!("{topic}-{record}")]);
                }
            }
            for name in names {
                subjects.entry(name).or_default().push(locked.clone());
            }
        }
        Self { subjects, lock, project }
    }

    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        self.subjects.keys().map(String::as_str)
    }

    /// The schema with this numeric id or GUID.
    pub fn by_id(&self, text: &str) -> Result<&Locked, RestError> {
        let id = text.parse().map(SchemaId::Id).or_else(|_| text.parse().map(SchemaId::Guid));
        let id = id.map_err(|_| RestError::UnknownSchema(None))?;
        let of_key = || KEY_SCHEMAS.iter().find(|key| [SchemaId::Id(key.id), SchemaId::Guid(key.guid)].contains(&id));
        self.lock.get(id).or_else(of_key).ok_or(RestError::UnknownSchema(None))
    }

    /// A subject's versions, oldest first.
    pub fn versions(&self, subject: &str) -> Result<Vec<Version<'_>>, RestError> {
        let schemas = self.subjects.get(subject).ok_or(RestError::UnknownSubject)?;
        Ok(schemas.iter().zip(1..).map(|(locked, number)| Version { number, locked }).collect())
    }

    /// Each subject that has the schema with this id, and its version there.
    pub fn versions_of(&self, id: &str) -> Result<Vec<(&str, Version<'_>)>, RestError> {
        let id = self.by_id(id)?.id;
        Ok(self.all_versions().filter(|(_, version)| version.locked.id == id).collect())
    }

    /// By subject, and then oldest first.
    pub fn all_versions(&self) -> impl Iterator<Item = (&str, Version<'_>)> {
        self.subjects()
            .flat_map(|subject| self.versions(subject).into_iter().flatten().map(move |version| (subject, version)))
    }

    /// One of a subject's versions. `latest` is always that of a live contract.
    pub fn version(&self, subject: &str, version: &str) -> Result<Version<'_>, RestError> {
        let mut versions = self.versions(subject)?.into_iter();
        let found = if matches!(version, "latest" | "-1") {
            versions.rfind(|version| self.contract_of(version.locked).is_some_and(|contract| !contract.retired))
        } else {
            let number: usize = version.parse().map_err(|_| RestError::InvalidVersion)?;
            versions.find(|version| version.number == number)
        };
        found.ok_or(RestError::UnknownVersion)
    }

    /// `None` if the folder no longer has it.
    fn contract_of(&self, locked: &Locked) -> Option<&Arc<Contract>> {
        self.project.contracts.iter().find(|contract| {
            contract.name == locked.contract
                && contract.version == locked.version
                && contract.schema.shape() == locked.schema.shape()
        })
    }

    /// The newest version with the submitted shape. If the subject has none, it is that under the record's name:
    /// admitting a shape to a route is the gate's job.
    pub fn identify(&self, subject: &str, body: &[u8]) -> Result<Version<'_>, RestError> {
        let submitted: Submitted = serde_json::from_slice(body).map_err(RestError::InvalidRequest)?;
        if submitted.kind.is_some_and(|kind| kind != "AVRO")
            || submitted.references.is_some_and(|references| !references.is_empty())
        {
            return Err(RestError::UnsupportedSchema);
        }
        let schema = Schema::parse(&submitted.schema, &[])
            .map_err(|cause| RestError::InvalidSchema { cause: cause.to_string() })?;
        for name in [subject, schema.name()] {
            let mut versions = self.versions(name).into_iter().flatten();
            if let Some(version) = versions.rfind(|version| version.locked.schema.shape() == schema.shape()) {
                return Ok(version);
            }
        }
        if subject.ends_with("-key") {
            let locked = KEY_SCHEMAS.iter().find(|key| key.schema.shape() == schema.shape());
            return locked.map(|locked| Version { number: 1, locked }).ok_or(RestError::UnknownKey);
        }
        let candidates: Contracts = match self.subjects.get(subject) {
            Some(schemas) => schemas.iter().filter_map(|locked| self.contract_of(locked)).cloned().collect(),
            None => self.project.contracts.clone(),
        };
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
            assert_eq!(catalogue.version(subject, "latest").unwrap().locked.contract, "note");
        }
        assert_matches!(catalogue.version("other-value", "latest").err(), Some(RestError::UnknownSubject));
        assert_matches!(catalogue.version("Note", "99").err(), Some(RestError::UnknownVersion));
        assert_matches!(catalogue.version("Note", "first").err(), Some(RestError::InvalidVersion));
    }

    #[test]
    fn versions_count_from_one_and_keep_their_numbers_as_files_come_and_go() {
        let mut lock = Lock::default();
        let mut numbered = Vec::new();
        // Each step's file replaces the one before it.
        for (name, version, field_type) in [("note", 7, "int"), ("alert", 1, "long"), ("note", 2, "string")] {
            let file = format!("{name}.v{version}.avsc");
            let contracts = Contracts::from_files(&[(&file, &note(field_type).to_string())]).unwrap();
            let id = lock.extend(&contracts).unwrap()[0].id;
            numbered.push((numbered.len() + 1, id));
            let project = Project::new(Config::default(), &contracts, Registry::BuiltIn(lock.clone())).unwrap();
            let catalogue = Catalogue::new(project.into());
            let versions = catalogue.versions("drops.sink-value").unwrap();
            assert_eq!(Vec::from_iter(versions.iter().map(|version| (version.number, version.locked.id))), numbered);
            assert_eq!(catalogue.version("drops.sink-value", "latest").unwrap().locked.id, id);
            assert_eq!(catalogue.version("dropgate.sink-value", "1").unwrap().locked.contract, "run_started");
        }
    }

    #[test]
    fn a_primitive_key_has_a_fixed_id_and_a_record_needs_a_contract() {
        let catalogue = catalogue();
        let id = |subject, schema: Value| {
            let body = json!({"schema": schema.to_string()}).to_string();
            catalogue.identify(subject, body.as_bytes()).map(|version| version.locked.id)
        };
        assert_eq!(id("drops.staging-key", json!({"type": "string"})).unwrap(), 999_001);
        assert_eq!(id("drops.sink-key", json!("long")).unwrap(), 999_002);
        assert_eq!(catalogue.by_id("999002").unwrap().schema.plain_avro(), "long");
        assert_matches!(id("drops.staging-key", note("int")), Ok(1_000_000..));
        assert_matches!(id("drops.staging-key", note("long")), Err(RestError::UnknownKey));
        assert_matches!(id("drops.staging-value", json!("string")), Err(RestError::UnknownSchema(_)));
    }

    #[test]
    fn a_locked_shape_has_its_id_under_any_subject_and_another_gets_its_difference() {
        let catalogue = catalogue();
        let body = |field_type| json!({"schema": note(field_type).to_string()}).to_string();
        assert_eq!(catalogue.identify("other-value", body("int").as_bytes()).unwrap().locked.contract, "note");
        assert_matches!(
            catalogue.identify("Note", body("long").as_bytes()).err(),
            Some(RestError::UnknownSchema(Some(_)))
        );
    }
}

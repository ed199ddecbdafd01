//! The schemas behind the ids that a reader meets.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{Lookup, Project, Record, Registry, RegistryError, header};
use dropgate_schemas::{Code, Contract, Schema, SchemaId, Violation};

/// Dead letters can hold any number of distinct ids.
pub(crate) const MAX_CACHED_IDS: usize = 10_000;

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(500);

pub(crate) enum Written {
    Contract(Arc<Contract>),
    /// A schema that matches no contract of the folder.
    Foreign(Arc<Schema>),
    /// Why there is no schema to decode with.
    Unusable(Violation),
}

impl Written {
    pub fn schema(&self) -> Result<&Schema, &Violation> {
        match self {
            Self::Contract(contract) => Ok(&contract.schema),
            Self::Foreign(schema) => Ok(schema),
            Self::Unusable(why) => Err(why),
        }
    }
}

pub(crate) struct Schemas {
    project: Arc<Project>,
    /// Its subject picks the registry's context.
    staging: String,
    /// With when the registry said that it has no such id.
    known: HashMap<SchemaId, (Written, Option<Instant>)>,
}

impl Schemas {
    pub fn new(project: Arc<Project>, staging: &str) -> Self {
        Self { project, staging: staging.into(), known: HashMap::new() }
    }

    pub fn knows(&self, id: SchemaId) -> bool {
        self.known.get(&id).is_some_and(|(_, missed)| missed.is_none_or(|at| at.elapsed() < ASK_AGAIN_AFTER))
    }

    /// If a gate has resolved the record's id, a registry node that lacks it at first gets a moment to catch up.
    pub fn get_for(&mut self, id: SchemaId, record: &Record) -> Result<&Written, RegistryError> {
        let is_remote = matches!(self.project.registry, Registry::Remote(_));
        if is_remote && !self.known.contains_key(&id) && record.header(header::ORIGIN).is_some() {
            let began = Instant::now();
            while self.is_missing(id)? && began.elapsed() < Registry::GRACE {
                std::thread::sleep(ASK_AGAIN_AFTER);
            }
        }
        self.get(id)
    }

    fn is_missing(&mut self, id: SchemaId) -> Result<bool, RegistryError> {
        self.get(id)?;
        Ok(self.known[&id].1.is_some())
    }

    /// May block for seconds on an id that it does not know yet.
    pub fn get(&mut self, id: SchemaId) -> Result<&Written, RegistryError> {
        if !self.knows(id) {
            let answer = self.project.registry.look_up(id, &self.staging)?;
            let missed = matches!(answer, Lookup::Unknown).then(Instant::now);
            let written = match answer {
                Lookup::Avro(schema) => self
                    .project
                    .contracts
                    .matching(&schema)
                    .cloned()
                    .map_or(Written::Foreign(schema), Written::Contract),
                Lookup::Unusable(why) => Written::Unusable(Violation::new(Code::SchemaNotAdmitted, "", why)),
                Lookup::Unknown => Written::Unusable(id.unknown()),
            };
            if self.known.len() == MAX_CACHED_IDS {
                self.known.clear();
            }
            self.known.insert(id, (written, missed));
        }
        Ok(&self.known[&id].0)
    }
}

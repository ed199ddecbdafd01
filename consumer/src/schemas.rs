//! The schemas behind the ids that a reader meets.

use std::collections::HashMap;
use std::sync::Arc;

use dropgate_bus::{Lookup, Project, RegistryError};
use dropgate_schemas::{Code, Contract, Schema, SchemaId, Violation};

/// Dead letters can hold any number of distinct ids.
pub(crate) const MAX_CACHED_IDS: usize = 10_000;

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
    known: HashMap<SchemaId, Written>,
}

impl Schemas {
    pub fn new(project: Arc<Project>, staging: &str) -> Self {
        Self { project, staging: staging.into(), known: HashMap::new() }
    }

    pub fn knows(&self, id: SchemaId) -> bool {
        self.known.contains_key(&id)
    }

    /// May block for seconds on an id that it does not know yet.
    pub fn get(&mut self, id: SchemaId) -> Result<&Written, RegistryError> {
        if !self.knows(id) {
            let written = match self.project.registry.look_up(id, &self.staging)? {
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
            self.known.insert(id, written);
        }
        Ok(&self.known[&id])
    }
}

//! The schemas behind the ids that a reader meets.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{Project, Registry, RegistryError};
use dropgate_records::Lookup;
use dropgate_schemas::{Code, Contract, Lock, Schema, SchemaId, Violation};

/// Dead letters can hold any number of distinct ids.
pub const MAX_CACHED_IDS: usize = 10_000;

pub const ASK_AGAIN_AFTER: Duration = Duration::from_millis(500);

pub enum Written {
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

pub struct Schemas {
    project: Arc<Project>,
    /// Its subject picks the registry's context.
    staging: String,
    /// With when the registry said that it has no such id.
    known: HashMap<SchemaId, (Written, Option<Instant>)>,
    /// The folder's lock as it was last read, which may be newer than the project's.
    reread_lock: Option<(Lock, Instant)>,
}

impl Schemas {
    pub fn new(project: Arc<Project>, staging: &str) -> Self {
        Self { project, staging: staging.into(), known: HashMap::new(), reread_lock: None }
    }

    pub fn knows(&self, id: SchemaId) -> bool {
        self.known.get(&id).is_some_and(|(_, missed)| missed.is_none_or(|at| at.elapsed() < ASK_AGAIN_AFTER))
    }

    /// Whether the last answer was that there is no such id.
    pub fn is_missing(&self, id: SchemaId) -> bool {
        self.known.get(&id).is_some_and(|(_, missed)| missed.is_some())
    }

    /// The name of the contract to which the lock gives this id. Another registry does not say.
    pub fn locked_contract(&self, id: SchemaId) -> Option<&str> {
        let Registry::BuiltIn(lock) = &self.project.registry else { return None };
        let locked = lock.get(id).or_else(|| self.reread_lock.as_ref()?.0.get(id))?;
        Some(&locked.contract)
    }

    /// Why a record that a gate has passed has no schema here, and what to do about it.
    pub fn explain_missing(&self, id: SchemaId) -> String {
        match self.project.registry {
            Registry::BuiltIn(_) => format!(
                "{} has no {id}, so it is behind the gate's. Update that file, and the reader goes on",
                self.project.config.contracts.join(dropgate_schemas::LOCK_FILE).display()
            ),
            Registry::Remote(_) => format!(
                "the registry has no {id} for this reader, though it had for the gate. Check the reader's \
                `[registry]` settings and permissions, or restore the schema"
            ),
        }
    }

    fn look_up(&mut self, id: SchemaId) -> Result<Lookup, RegistryError> {
        let answer = self.project.registry.look_up(id, &self.staging)?;
        if !matches!((&answer, &self.project.registry), (Lookup::Unknown, Registry::BuiltIn(_))) {
            return Ok(answer);
        }
        if self.reread_lock.as_ref().is_none_or(|(_, read)| read.elapsed() >= ASK_AGAIN_AFTER) {
            // A file that is being replaced may be damaged for a moment. The id then stays unknown until the next try.
            self.reread_lock = Some((Lock::read(&self.project.config.contracts).unwrap_or_default(), Instant::now()));
        }
        let locked = self.reread_lock.as_ref().and_then(|(lock, _)| lock.get(id));
        Ok(locked.map_or(Lookup::Unknown, |locked| Lookup::Avro(locked.schema.clone())))
    }

    /// May block for seconds on an id that it does not know yet.
    pub fn get(&mut self, id: SchemaId) -> Result<&Written, RegistryError> {
        if !self.knows(id) {
            let answer = self.look_up(id)?;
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
